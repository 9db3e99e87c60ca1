"""Dense features, made a few rows at a time with vector instructions.

`scratch` is in the features' precision. It has 2 × BUNCH rows for features, with room to spare at
their ends, and BUNCH more for points.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pe_kernels.jit import by_form, inline, inline_with
from pe_kernels.layout import BUNCH, BellRows, BumpRows, DenseRows, ProductRows, WaveRows
from pe_kernels.powers import LOG_2, to_bumps, two_to
from pe_kernels.simd import add_squared_gap, at, load, multiply_add, store, zero_line

_SINGLE = np.float32
# Of sin(π x) / x in x², from the highest power down, for |x| up to a half.
_SINE = tuple((-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(11))[
    ::-1
]
_SINGLE_SINE = tuple(map(_SINGLE, _SINE[-6:]))


@inline_with("contract")
def _to_bells(squares: np.ndarray, rate: float, reach: float) -> None:
    precision = squares.dtype.type
    for j in range(len(squares)):
        bell = two_to(precision(-rate / LOG_2) * squares[j])
        squares[j] = bell * precision(squares[j] <= precision(reach))


@inline_with("contract")
def _to_cosines(turns: np.ndarray) -> None:
    """cos(2π t) is sin(π x), where x is a half less twice the distance to a whole number."""
    for j in range(len(turns)):
        turn = turns[j]
        if isinstance(turn, np.float32):
            near, short = _SINGLE(0.5) - _SINGLE(2) * abs(turn - np.rint(turn)), _SINGLE(0)
            for coefficient in _SINGLE_SINE:
                short = short * (near * near) + coefficient
            turns[j] = short * near
        else:
            x, series = 0.5 - 2 * abs(turn - np.rint(turn)), 0.0
            for term in _SINE:
                series = series * (x * x) + term
            turns[j] = series * x


@inline
def _add_product(lanes: Any, number: float, total: Any) -> Any:
    return multiply_add(number, lanes, total)


def _summed_over_axes(add: Callable[..., Any]) -> Callable[..., None]:
    @inline
    def sums(table: np.ndarray, points: np.ndarray, out: np.ndarray, start: int) -> None:
        """For BUNCH points and each column of the table. They go to `out` from `start` on."""
        (groups, axes, line), zero = table.shape, zero_line(out)
        for group in range(groups):
            a = b = c = d = zero
            for axis in range(axes):
                others = load(table, (group * axes + axis) * line, zero)
                a = add(others, at(points[0], axis), a)
                b = add(others, at(points[1], axis), b)
                c = add(others, at(points[2], axis), c)
                d = add(others, at(points[3], axis), d)
            place = start + group * line
            store(out[0], place, a)
            store(out[1], place, b)
            store(out[2], place, c)
            store(out[3], place, d)

    return sums


_squared_distances = _summed_over_axes(add_squared_gap)
_dot_products = _summed_over_axes(_add_product)


@inline
def _fetch(source: Any, first: int, stop: int, points: np.ndarray) -> None:
    """Copy the points of these states, in the features' precision."""
    for row in range(stop - first):
        for axis in range(source.points.shape[1]):
            points[row, axis] = at(source.points[first + row], axis)


def _make_bumps(source: Any, first: int, stop: int, scratch: np.ndarray, slot: int) -> None:
    points, out = scratch[2 * BUNCH :], scratch[slot:]
    _fetch(source, first, stop, points)
    (groups, _, line), zero = source.centers.shape, zero_line(scratch)
    _squared_distances(source.centers, points, out, 1 + source.trend)
    for row in range(stop - first):
        point, features, place = points[row], out[row], 1 + source.trend
        features[0] = 1
        for axis in range(source.trend):
            features[1 + axis] = point[axis]
        to_bumps(features[place : place + groups * line], source.unit)
        place += source.bumps
        # Whole lines are written, and the next ones overwrite what was too much.
        for axis in range(source.trend):
            products = max(source.paired - axis, 1)
            for start in range(0, products, line):
                others = load(point, axis + start, zero)
                store(features, place + start, multiply_add(at(point, axis), others, zero))
            place += products


def _make_bells(source: Any, first: int, stop: int, scratch: np.ndarray, slot: int) -> None:
    (groups, _, line), points, out = source.centers.shape, scratch[2 * BUNCH :], scratch[slot:]
    _fetch(source, first, stop, points)
    _squared_distances(source.centers, points, out, 0)
    for row in range(stop - first):
        _to_bells(out[row, : groups * line], source.rate, source.reach)
        out[row, source.bells] = 1


def _make_waves(source: Any, first: int, stop: int, scratch: np.ndarray, slot: int) -> None:
    (groups, _, line), points, out = source.turns.shape, scratch[2 * BUNCH :], scratch[slot:]
    _fetch(source, first, stop, points)
    _dot_products(source.turns, points, out, 0)
    for row in range(stop - first):
        _to_cosines(out[row, : groups * line])


def _make_products(source: Any, first: int, stop: int, scratch: np.ndarray, slot: int) -> None:
    points, out = scratch[2 * BUNCH :], scratch[slot:]
    _fetch(source, first, stop, points)
    for term in range(len(source.factors)):
        a = b = c = d = out.dtype.type(1)
        for place in range(source.factors.shape[1]):
            axis = at(source.factors[term], place)
            a, b = a * at(points[0], axis), b * at(points[1], axis)
            c, d = c * at(points[2], axis), d * at(points[3], axis)
        out[0, term], out[1, term], out[2, term], out[3, term] = a, b, c, d


def _copy_rows(source: Any, first: int, stop: int, scratch: np.ndarray, slot: int) -> None:
    for row in range(first, stop):
        features = scratch[slot + row - first]
        for j in range(source.d):
            features[j] = at(source.values, row * source.d + j)


# The features of states `first` to `stop`, at most BUNCH, go to `scratch` from row `slot` on.
make = by_form(
    {
        BumpRows: _make_bumps,
        BellRows: _make_bells,
        WaveRows: _make_waves,
        ProductRows: _make_products,
        DenseRows: _copy_rows,
    }
)
