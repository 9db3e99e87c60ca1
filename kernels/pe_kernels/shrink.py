"""Folding a running scale factor into one of the weight vectors, before it underflows.

A vector that shrinks every step is held as scale × stored. Where it shrinks fast, folds come every
few steps, and sweeping all d numbers each time would cost O(d) a step. But an entry that no
step has touched since the last fold has shrunk to nothing, so a fold visits only the touched ones.
"""

from typing import Any, NamedTuple

import numpy as np

from pe_kernels.jit import by_form, inline
from pe_kernels.layout import GROUP, CsrRows, DenseRows, KHotRows, Rows
from pe_kernels.matrix import column_at, extent
from pe_kernels.simd import at

SMALLEST_SCALE = 1e-100
# A sweep reads this many weights in the time of one random access.
SWEEP_SPEED = 32
UNKNOWN = -1


class Alive(NamedTuple):
    """Scratch space for the non-zero entries: their places in the weights, and their values."""

    places: np.ndarray
    values: np.ndarray


def scratch_for(d: int) -> Alive:
    return Alive(np.empty(d + GROUP, np.int64), np.empty(d + GROUP))


def _single(matrix: Any) -> int:
    return 1


def _grouped(matrix: Any) -> int:
    return GROUP


_group = by_form({KHotRows: _single, CsrRows: _single, DenseRows: _grouped})


@inline
def _lift(weights: np.ndarray, place: int, alive: Alive, count: int) -> int:
    """Move a non-zero entry to the list, leaving zero, so that it is listed only once."""
    if weights[place] == 0:
        return count
    alive.places[count], alive.values[count], weights[place] = place, weights[place], 0.0
    return count + 1


@inline
def _lift_row(
    matrix: Any, row: int, weights: np.ndarray, lanes: int, lane: int, alive: Alive, count: int
) -> int:
    if matrix is not None:
        first, last = extent(matrix, row)
        for position in range(first, last):
            count = _lift(weights, column_at(matrix, first, position) * lanes + lane, alive, count)
    return count


@inline
def fold(
    rows: Rows,
    traces: Any,
    recent: np.ndarray,
    weights: np.ndarray,
    lanes: int,
    lane: int,
    scale: float,
    alive: Alive,
    known: int,
) -> int:
    """Multiply one vector by `scale`, and return how many entries `alive` lists, or UNKNOWN.

    `known` is what the last fold returned, or UNKNOWN, and `recent` the rows taken since.
    """
    group, count = _group(rows.states), 0
    first, last = extent(rows.states, recent[0] if len(recent) else 0)
    if group > 1 or len(recent) * (last - first) * SWEEP_SPEED > len(weights):
        for start in range(lane * group, len(weights), lanes * group):
            for place in range(np.uint64(start), np.uint64(start + group)):
                # Subnormal numbers are many times slower to work with.
                weights[place] = 0.0 if abs(weights[place]) < 1e-190 else weights[place] * scale
        return UNKNOWN

    if known == UNKNOWN:
        for place in range(lane, len(weights), lanes):
            count = _lift(weights, place, alive, count)
    else:
        for listed in range(known):
            if weights[alive.places[listed]] == alive.values[listed]:
                weights[alive.places[listed]] = 0.0
        for t in recent:
            count = _lift_row(rows.states, t, weights, lanes, lane, alive, count)
            count = _lift_row(traces, t, weights, lanes, lane, alive, count)
            successor = int(at(rows.successors, t))
            if successor < rows.first_patch:
                count = _lift_row(rows.states, successor, weights, lanes, lane, alive, count)
            else:
                patch = successor - rows.first_patch
                count = _lift_row(rows.patches, patch, weights, lanes, lane, alive, count)
    for listed in range(count):
        alive.values[listed] *= scale
        weights[alive.places[listed]] = alive.values[listed]
    return count
