"""Powers of two that vectorise. A call to the C library would stop a loop from doing so."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from pe_kernels.jit import inline_with

LOG_2 = math.log(2)


def _power_in(precision: Any, integer: Any, degree: int) -> Callable[[Any], Any]:
    """`integer` is of the same size, and a polynomial of this degree gives all of the digits."""
    bits, least = np.finfo(precision).nmant, precision(np.finfo(precision).minexp + 8)
    # Adding this leaves a number's nearest whole number in its lowest bits.
    rounder = precision(1.5 * 2.0**bits)
    near_zero = Chebyshev.interpolate(np.exp2, degree, [-0.5, 0.5]).convert(kind=Polynomial)
    terms = tuple(map(precision, near_zero.coef[::-1]))

    @inline_with("contract")
    def power(exponent: Any) -> Any:
        exponent = max(exponent, least)
        rounded, series = precision(exponent + rounder), terms[0]
        for term in terms[1:]:
            series = series * (exponent - (rounded - rounder)) + term
        # The whole number goes straight into the exponent's bits.
        shift = rounded.view(integer) << bits
        return integer(precision(series).view(integer) + shift).view(precision)

    return power


_single, _double = _power_in(np.float32, np.int32, 6), _power_in(np.float64, np.int64, 11)


@inline_with("contract")
def two_to(exponent: Any) -> Any:
    """In the exponent's own precision. It must not be positive."""
    if isinstance(exponent, np.float32):
        return _single(exponent)
    return _double(exponent)


@inline_with("contract")
def to_bumps(squares: np.ndarray, unit: float) -> None:
    """From squared distances to the Matérn 3/2 kernel, (1 + r) exp(−r) at r = unit × distance."""
    precision = squares.dtype.type
    for j in range(len(squares)):
        exponent = precision(-unit / LOG_2) * np.sqrt(squares[j])
        squares[j] = (precision(1) - precision(LOG_2) * exponent) * two_to(exponent)
