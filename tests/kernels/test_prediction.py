"""The kernels of a rollout's step, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from pe_cli.models.history.coding import Coding, RandomFeatures, products
from pe_cli.models.history.heads import SCALE_RANGE, Logistics, Softmax
from pe_cli.models.history.terms import values_of
from pe_cli.models.layers import predict
from pe_cli.policies.perceptron import forward

quick, seeds = settings(max_examples=15), st.integers(0, 1000)


@quick
@given(seeds, st.sampled_from([0, 1, 7, 600]), st.integers(1, 20), st.integers(1, 3), st.booleans())
def test_a_network_reads_its_own_columns(seed, rows, width, outputs, has_shortcut):
    rng = np.random.default_rng(seed)
    shapes = (width + 1, 19), (20, 5), (6 + width * has_shortcut, outputs)
    weights = [rng.normal(0, 0.6, shape).astype(np.float32) for shape in shapes]
    inputs = rng.normal(size=(rows, width + seed % 3))

    found = predict(weights, inputs)

    np.testing.assert_allclose(found, forward(weights, inputs[:, :width]), atol=2e-4)


@quick
@given(seeds, st.integers(1, 40))
def test_levels_are_picked_by_their_cumulative_chances(seed, count):
    rng = np.random.default_rng(seed)
    logits, uniforms = rng.normal(0, 9, (50, count)).astype(np.float32), rng.random((50, 2))

    found = Softmax(np.ones(count)).draw(logits, uniforms)

    totals = special.softmax(logits.astype(float), axis=1).cumsum(axis=1)
    assert (found == (totals < uniforms[:, :1]).sum(axis=1)).all()


@quick
@given(seeds)
def test_a_mixtures_loss_stays_exact_far_out_in_its_tails(seed):
    rng = np.random.default_rng(seed)
    outputs, lows = rng.normal(0, 4, (30, 9)), -rng.lognormal(1, 3, (30, 1))
    edges = np.hstack([lows - 1, lows])

    losses, slopes = Logistics().loss(outputs, edges)

    logits, means, log_scales = np.split(outputs, 3, axis=1)
    spread = stats.logistic(means, np.exp(log_scales.clip(-SCALE_RANGE, SCALE_RANGE)))
    low, high = (spread.logcdf(each[:, None]) for each in edges.T)
    with np.errstate(divide="ignore"):
        masses = special.log_softmax(logits, axis=1) + high + np.log(-np.expm1(low - high))
    is_exact = (lows < means).all(axis=1)  # elsewhere this twin loses its digits
    assert losses[is_exact] == pytest.approx(-special.logsumexp(masses, axis=1)[is_exact])
    assert np.isfinite(losses).all() and np.isfinite(slopes).all()


@quick
@given(seeds, st.integers(3, 12))
def test_codes_flag_only_the_levels_that_were_logged(seed, count):
    rng = np.random.default_rng(seed)
    logged = np.column_stack([rng.normal(size=60), 2 * (np.arange(60) % count), np.arange(60) % 3])
    values = np.column_stack([rng.normal(size=40), *rng.integers(-1, 2 * count + 2, (2, 40))])
    coding = Coding.fit(logged)

    flags = (values[:, coding.flag_columns] == coding.flag_levels) - coding.flag_shares

    assert flags.shape[1] == count + 3
    assert coding(values) == pytest.approx(np.hstack([coding.numbers(values), flags]), abs=1e-6)


@quick
@given(seeds, st.integers(3, 40))
def test_bends_products_and_terms(seed, width):
    inputs = np.random.default_rng(seed).normal(0, 5, (9, width)).astype(np.float32)
    curves, terms = RandomFeatures(width, 21, seed), [(), (2,), (0, 1), (0, 1, 2)]

    bends = np.tanh(inputs @ curves.slopes + curves.shifts)
    both = np.einsum("ra,rs->ras", inputs[:, :2], inputs).reshape(9, -1)

    assert curves.bends(inputs) == pytest.approx(bends, abs=1e-5)
    assert (products(inputs[:, :2], inputs) == both).all()
    assert (values_of(terms, inputs) == [inputs[:, list(e)].prod(axis=1) for e in terms]).all()
