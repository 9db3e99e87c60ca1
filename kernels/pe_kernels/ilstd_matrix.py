"""iLSTD's matrix M, of which only the chosen column is ever read.

So a step does not add z uᵀ to M: each column knows which steps it is behind by, and catches up when
it is chosen.
"""

from typing import NamedTuple

import numpy as np

from pe_kernels.assemble import Accumulator, add_row, count_row
from pe_kernels.jit import inline, kernel
from pe_kernels.layout import GROUP, Matrix, Rows
from pe_kernels.matrix import add_to, column_at, extent, prefetch_row, prefetch_weights
from pe_kernels.simd import at, prefetch
from pe_kernels.transition import CACHED_WEIGHTS, NEXT, next_state, value_or

# Past this many of a column's entries, the processor fetches ahead by itself.
FETCHED_ENTRIES = 128


class Columns(NamedTuple):
    """M. Column j is `rows` and `values` from first[j] to last[j], with room up to limit[j]."""

    spans: np.ndarray  # (d, 3) int64: first, last, limit
    rows: np.ndarray  # uint32
    values: np.ndarray
    diagonal: np.ndarray
    used: np.ndarray  # (1,): how much of `rows` has been handed out


class Backlog(NamedTuple):
    """What M has yet to take in: for column j, q_t u_tj by step, from cursors[j] to ends[j]."""

    cursors: np.ndarray  # uint32, as are the next two
    ends: np.ndarray
    steps: np.ndarray
    factors: np.ndarray


@kernel
def count_steps(rows: Rows, order: np.ndarray, counts: np.ndarray) -> None:
    """Add the room that each column needs in a backlog to `counts`."""
    for t in order:
        count_row(rows.states, t, counts)
        count_row(rows.states, at(rows.successors, t), counts)


@inline
def _file_row(states: Matrix, row: int, step: int, u: np.ndarray, backlog: Backlog) -> None:
    """Move the row's entries of `u` to the backlog. A zero is written over by the next."""
    first, last = extent(states, row)
    for position in range(first, last):
        column = column_at(states, first, position)
        end, factor = backlog.ends[column], u[column]
        backlog.steps[end], backlog.factors[end] = step, factor
        backlog.ends[column], u[column] = end + np.uint32(factor != 0), 0.0


@kernel
def file_steps(rows: Rows, order: np.ndarray, u: np.ndarray, backlog: Backlog) -> None:
    """Append each step's q u to `backlog`. `u` is (d,) zeros to work in."""
    for step in range(len(order)):
        if len(u) > CACHED_WEIGHTS:
            soon = at(rows.successors, at(order, min(step + NEXT, len(order) - 1)))
            prefetch_weights(rows.states, soon, u, 1)
            prefetch_weights(rows.states, soon, backlog.ends, 1)
        t = at(order, step)
        successor, discount = next_state(rows, t)
        ratio = value_or(rows.ratios, t, 1.0)
        add_to(rows.states, t, ratio, u)
        add_to(rows.states, successor, -discount * ratio, u)
        _file_row(rows.states, t, step, u, backlog)
        _file_row(rows.states, successor, step, u, backlog)


@inline
def catch_up(
    left: Matrix,
    order: np.ndarray,
    step: int,
    j: int,
    columns: Columns,
    backlog: Backlog,
    total: Accumulator,
    touched: np.ndarray,
) -> float:
    """Bring column j up to date with `step`, and return its 1-norm. It needs room for d more."""
    # All that is due is fetched first, so that the waits for memory overlap.
    first, last = columns.spans[j, 0], columns.spans[j, 1]
    begun = cursor = np.int64(backlog.cursors[j])
    prefetch(columns.diagonal, j)
    prefetch(backlog.steps, cursor)
    prefetch(backlog.factors, cursor)
    for place in range(first, min(last, first + FETCHED_ENTRIES), GROUP):
        prefetch(columns.values, place)
        prefetch(columns.rows, place)
    while cursor < backlog.ends[j] and at(backlog.steps, cursor) <= step:
        prefetch(backlog.factors, cursor)
        prefetch_row(left, at(order, at(backlog.steps, cursor)))
        cursor += 1
    count = 0
    for place in range(begun, cursor):
        t = at(order, at(backlog.steps, place))
        count = add_row(left, t, at(backlog.factors, place), total, touched, count)
    backlog.cursors[j] = cursor
    columns.diagonal[j] += total.sums[j]

    norm, fresh = 0.0, count
    for place in range(np.uint64(first), np.uint64(last)):
        i = columns.rows[place]
        columns.values[place] += total.sums[i]
        norm += abs(columns.values[place])
        fresh -= total.listed[i]
        total.sums[i], total.listed[i] = 0.0, 0
    if not fresh:
        return norm
    if last + fresh > columns.spans[j, 2]:
        moved = columns.used[0]
        for place in range(last - first):
            columns.rows[np.uint64(moved + place)] = at(columns.rows, first + place)
            columns.values[np.uint64(moved + place)] = at(columns.values, first + place)
        first, last = moved, moved + last - first
        # Most columns of a large M are written once, so only those that grow get room to spare.
        columns.used[0] = first + min(2 * (last - first) + fresh, len(total.sums))
        columns.spans[j, 0], columns.spans[j, 2] = first, columns.used[0]
    place, last = 0, last + fresh
    while fresh:
        i, slot = at(touched, place), np.uint64(last - fresh)
        columns.rows[slot], columns.values[slot] = i, total.sums[i]
        norm += abs(total.sums[i])
        place, fresh = place + 1, fresh - total.listed[i]
        total.sums[i], total.listed[i] = 0.0, 0
    columns.spans[j, 1] = last
    return norm


@kernel
def clear_backlog(
    left: Matrix,
    order: np.ndarray,
    columns: Columns,
    backlog: Backlog,
    total: Accumulator,
    touched: np.ndarray,
    start: int,
) -> int:
    """Catch up from column `start` on. Returns the one at which room ran short, or −1."""
    d = len(backlog.ends)
    for j in range(start, d):
        if columns.used[0] + d > len(columns.rows):
            return j
        if backlog.cursors[j] < backlog.ends[j]:
            catch_up(left, order, len(order), j, columns, backlog, total, touched)
    return -1
