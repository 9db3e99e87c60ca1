"""The compiled distances against NumPy's."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from pe_kernels.points import add_bumps, nearest_among, nearest_centers

SHAPES = st.integers(0, 1000), st.integers(1, 7), st.integers(1, 70)


@given(*SHAPES, st.sampled_from([1e-3, 0.7, 4.0]))
def test_bumps_are_the_matern_kernels(seed, axes, count, length):
    rng = np.random.default_rng(seed)
    centers, weights = rng.normal(size=(count, axes)), rng.normal(size=(3, count))
    points = np.vstack([rng.normal(size=(9, axes)), centers[:1]])
    reach = 3**0.5 / length * cdist(points, centers)
    out, counts = np.ones((10, 3)), np.array([count, 0, rng.integers(count)])

    add_bumps(points, centers.T.copy(), length, weights, counts, np.empty(count), out)

    weights *= np.arange(count) < counts[:, None]
    np.testing.assert_allclose(out, 1 + ((1 + reach) * np.exp(-reach)) @ weights.T, atol=1e-13)


@given(*SHAPES)
def test_the_first_of_the_nearest_is_found(seed, axes, count):
    rng = np.random.default_rng(seed)
    points, centers = (1.0 * rng.integers(3, size=(size, axes)) for size in (20, count))
    squares, candidates = cdist(points, centers, "sqeuclidean"), rng.integers(count, size=(20, 5))
    cells, least, picks = np.empty(20, np.int64), np.empty(20), np.empty(20, np.int64)

    nearest_centers(points, centers.T.copy(), np.empty(count), cells, least)
    nearest_among(points, centers, candidates, picks)

    assert cells.tolist() == squares.argmin(axis=1).tolist()
    assert least.tolist() == squares.min(axis=1).tolist()
    places = np.take_along_axis(squares, candidates, axis=1).argmin(axis=1)
    assert picks.tolist() == candidates[np.arange(20), places].tolist()
