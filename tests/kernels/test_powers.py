"""The compiled powers of two against NumPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from pe_kernels.powers import two_to


@njit
def _powers(exponents, out):
    for j in range(len(out)):
        out[j] = two_to(exponents[j])
    return out


@pytest.mark.parametrize(("precision", "tolerance"), [(np.float32, 3e-7), (np.float64, 1e-14)])
@given(seed=st.integers(0, 1000), scale=st.sampled_from([1e-6, 1.0, 100.0]))
def test_they_have_nearly_all_of_their_digits(precision, tolerance, seed, scale):
    exponents = np.append(-scale * np.random.default_rng(seed).random(50), [0, -0.5, -1])
    exponents = exponents.astype(precision)

    found = _powers(exponents, np.empty_like(exponents))

    np.testing.assert_allclose(found, np.exp2(exponents.astype(float)), rtol=tolerance)


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_what_would_underflow_is_tiny_and_positive(precision):
    exponents = np.array([-130, -1100, -1e30, -np.inf], precision)

    found = _powers(exponents, np.empty_like(exponents))

    assert ((found > 0) & (found < 1e-35)).all()
