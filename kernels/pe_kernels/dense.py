"""Products with dense features in O(d) a row, on rows that are stored or made as they are needed.

Features may be in single precision. Every sum over them is in double, so a product is linear.
`scratch` is in the features' precision. It has 2 × BUNCH rows for features, with room to spare at
their ends, and BUNCH more for points.
"""

import math
from typing import Any

import numpy as np

from pe_kernels.jit import by_form, inline, inline_with, kernel
from pe_kernels.layout import BUNCH, Blocks, BumpRows, DenseRows
from pe_kernels.points import dot, fading
from pe_kernels.simd import add_squared_gap, at, load, multiply_add, store, zero_line

_SINGLE = np.float32
# Adding this leaves a number's nearest whole number in its lowest bits.
_ROUNDER = _SINGLE(1.5 * 2.0**23)
_LOG_2_HIGH, _LOG_2_LOW = _SINGLE(0.693359375), _SINGLE(math.log(2) - 0.693359375)
_TAYLOR = tuple(_SINGLE(1 / math.factorial(k)) for k in range(7, -1, -1))


@inline_with("contract")
def _single_fading(reach: np.float32) -> np.float32:
    """As `fading`, in single precision."""
    reach = min(reach, _SINGLE(80))
    rounded = _SINGLE(_ROUNDER - reach * _SINGLE(1 / math.log(2)))
    halvings = _ROUNDER - rounded
    rest, series = halvings * _LOG_2_HIGH - reach + halvings * _LOG_2_LOW, _SINGLE(0)
    for term in _TAYLOR:
        series = series * rest + term
    return series * np.int32((rounded.view(np.int32) + 127) << 23).view(np.float32)


@inline_with("contract")
def _to_bumps(squares: np.ndarray, unit: float) -> None:
    for j in range(len(squares)):
        square = squares[j]
        if isinstance(square, np.float32):
            reach = _SINGLE(unit) * np.sqrt(square)
            squares[j] = (_SINGLE(1) + reach) * _single_fading(reach)
        else:
            squares[j] = (1 + unit * np.sqrt(square)) * fading(unit * np.sqrt(square))


@inline
def _squared_distances(source: BumpRows, points: np.ndarray, out: np.ndarray) -> None:
    """From BUNCH points to every centre, written after the linear terms."""
    groups, axes, line = source.centers.shape
    zero, centers = zero_line(out), source.centers
    for group in range(groups):
        a = b = c = d = zero
        for axis in range(axes):
            others = load(centers, (group * axes + axis) * line, zero)
            a = add_squared_gap(others, at(points[0], axis), a)
            b = add_squared_gap(others, at(points[1], axis), b)
            c = add_squared_gap(others, at(points[2], axis), c)
            d = add_squared_gap(others, at(points[3], axis), d)
        place = 1 + source.trend + group * line
        store(out[0], place, a)
        store(out[1], place, b)
        store(out[2], place, c)
        store(out[3], place, d)


def _make_bumps(source: Any, first: int, stop: int, scratch: np.ndarray, slot: int) -> None:
    points, out = scratch[2 * BUNCH :], scratch[slot:]
    (groups, axes, line), zero = source.centers.shape, zero_line(scratch)
    for row in range(stop - first):
        for axis in range(axes):
            points[row, axis] = at(source.points[first + row], axis)
    _squared_distances(source, points, out)
    for row in range(stop - first):
        point, features, place = points[row], out[row], 1 + source.trend
        features[0] = 1
        for axis in range(source.trend):
            features[1 + axis] = point[axis]
        _to_bumps(features[place : place + groups * line], source.unit)
        place += source.bumps
        # Whole lines are written, and the next ones overwrite what was too much.
        for axis in range(source.trend):
            products = max(source.paired - axis, 1)
            for start in range(0, products, line):
                others = load(point, axis + start, zero)
                store(features, place + start, multiply_add(at(point, axis), others, zero))
            place += products


def _copy_rows(source: Any, first: int, stop: int, scratch: np.ndarray, slot: int) -> None:
    for row in range(first, stop):
        features = scratch[slot + row - first]
        for j in range(source.d):
            features[j] = at(source.values, row * source.d + j)


# The features of states `first` to `stop`, at most BUNCH, go to `scratch` from row `slot` on.
_make = by_form({BumpRows: _make_bumps, DenseRows: _copy_rows})


@kernel
def fill(source: BumpRows, first: int, scratch: np.ndarray, out: np.ndarray) -> None:
    """The features of len(out) states, from `first` on."""
    for start in range(0, len(out), BUNCH):
        stop = min(start + BUNCH, len(out))
        _make(source, first + start, first + stop, scratch, 0)
        for row in range(start, stop):
            features, own = scratch[row - start], out[row]
            for j in range(len(own)):
                own[j] = features[j]


@inline
def _values(
    features: np.ndarray, blocks: Blocks, row: int, state: int, weights: np.ndarray
) -> tuple[float, float]:
    """A state's value as this row's own, and as a next state. A `row` of −1 skips the first."""
    here = there = 0.0
    for block in range(len(blocks.leads)):
        taken = 0.0 if row < 0 else blocks.taken[row, block]
        if taken or blocks.onward[state, block]:
            value = dot(features[: blocks.leads[block]], weights[block])
            here, there = here + taken * value, there + blocks.onward[state, block] * value
    return here, there


@inline_with("contract")
def _add(features: np.ndarray, factor: float, out: np.ndarray) -> None:
    for j in range(len(features)):
        out[j] += factor * features[j]


@kernel
def td_sums(
    source: BumpRows | DenseRows,
    blocks: Blocks,
    successors: np.ndarray,
    ratios: np.ndarray,
    decays: np.ndarray,
    rewards: np.ndarray,
    reward_weight: float,
    gamma: float,
    weights: np.ndarray,
    runs: np.ndarray,
    cutoff: float,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add Σ φ_t e_t over each run of rows to `out`, which has a row for each block, as `weights`.

    e_t = q_t (u_t·weights − `reward_weight` r_t) + decays[t + 1] e_{t+1}, so over all rows this is
    n (Aθ − b). Going backwards, each state is made once. It starts as far past a run's end as the
    decays stay above `cutoff`, so that runs are independent.
    """
    for run in range(len(runs)):
        start, stop = runs[run, 0], runs[run, 1]
        reach, share = stop, decays[stop]
        while share > cutoff:
            reach += 1
            share *= decays[reach]
        error = there = 0.0
        for last in range(reach, start, -BUNCH):
            first = max(last - BUNCH, start)
            _make(source, first, last, scratch, 0)
            for t in range(last - 1, first - 1, -1):
                successor, features = int(successors[t]), scratch[t - first]
                if successor == t or not gamma:
                    there = 0.0
                elif successor != t + 1 or successor == reach:
                    _make(source, successor, successor + 1, scratch, BUNCH)
                    there = _values(scratch[BUNCH], blocks, -1, successor, weights)[1]
                target = reward_weight * rewards[t] + gamma * there
                here, there = _values(features, blocks, t, t, weights)
                error = ratios[t] * (here - target) + decays[t + 1] * error
                for block in range(len(blocks.leads) if t < stop else 0):
                    factor = error * blocks.taken[t, block]
                    if factor:
                        _add(features[: blocks.leads[block]], factor, out[block])
