"""iLSTD, in time that follows the non-zeros of M's columns rather than d.

Only the chosen column of M is ever read. So a step does not add z uᵀ to M: each column knows which
steps it is behind by, and catches up when it is chosen.
"""

from typing import NamedTuple

import numpy as np

from pe_kernels.assemble import Accumulator, add_row
from pe_kernels.jit import inline, kernel
from pe_kernels.layout import Matrix, Rows
from pe_kernels.matrix import column_at, extent, value_at
from pe_kernels.simd import at
from pe_kernels.tournament import Tournament, raise_bound, winner
from pe_kernels.transition import look_ahead, next_state, value_or


class Columns(NamedTuple):
    """M. Column j is `rows` and `values` from first[j] to last[j], with room up to limit[j]."""

    spans: np.ndarray  # (d, 3) int64: first, last, limit
    rows: np.ndarray  # uint32
    values: np.ndarray
    diagonal: np.ndarray
    used: np.ndarray  # (1,): how much of `rows` has been handed out


class Backlog(NamedTuple):
    """What M has yet to take in: for column j, q_t u_tj by step, from cursor[j] to end[j]."""

    spans: np.ndarray  # (d, 2) int64: cursor, end
    steps: np.ndarray  # uint32
    factors: np.ndarray


@inline
def _file_row(states: Matrix, row: int, step: int, factor: float, backlog: Backlog) -> None:
    first, last = extent(states, row)
    for position in range(first, last):
        column = column_at(states, first, position)
        value = value_at(states, position)
        if value * factor != 0:
            end = backlog.spans[column, 1]
            if not len(backlog.steps):
                backlog.spans[column, 1] = end + 1
            elif end > backlog.spans[column, 0] and backlog.steps[end - 1] == step:
                backlog.factors[end - 1] += value * factor
            else:
                backlog.steps[end], backlog.factors[end] = step, value * factor
                backlog.spans[column, 1] = end + 1


@kernel
def file_steps(rows: Rows, order: np.ndarray, backlog: Backlog) -> None:
    """Append each step's q u to `backlog`. If that has no room, only count, in its ends."""
    for step in range(len(order)):
        t = at(order, step)
        successor, discount = next_state(rows, t)
        ratio = value_or(rows.ratios, t, 1.0)
        _file_row(rows.states, t, step, ratio, backlog)
        _file_row(rows.states, successor, step, -discount * ratio, backlog)


@inline
def _catch_up(
    left: Matrix,
    order: np.ndarray,
    step: int,
    j: int,
    columns: Columns,
    backlog: Backlog,
    total: Accumulator,
    touched: np.ndarray,
) -> float:
    """Bring column j up to date with `step`, and return its 1-norm."""
    cursor, count = backlog.spans[j, 0], 0
    while cursor < backlog.spans[j, 1] and at(backlog.steps, cursor) <= step:
        t, factor = at(order, at(backlog.steps, cursor)), at(backlog.factors, cursor)
        if factor:
            count = add_row(left, t, factor, total, touched, count)
        cursor += 1
    backlog.spans[j, 0] = cursor
    columns.diagonal[j] += total.sums[j]

    first, last, norm = columns.spans[j, 0], columns.spans[j, 1], 0.0
    fresh = count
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
            columns.rows[moved + place] = columns.rows[first + place]
            columns.values[moved + place] = columns.values[first + place]
        first, last = moved, moved + last - first
        # Most columns of a large M are written once, so only those that grow get room to spare.
        columns.used[0] = first + min(2 * (last - first) + fresh, len(total.sums))
        columns.spans[j, 0], columns.spans[j, 2] = first, columns.used[0]
    for i in touched[:count]:
        if total.listed[i]:
            columns.rows[last], columns.values[last] = i, total.sums[i]
            norm += abs(total.sums[i])
            total.sums[i], total.listed[i] = 0.0, 0
            last += 1
    columns.spans[j, 1] = last
    return norm


@inline
def _dot(states: Matrix, row: int, theta: np.ndarray) -> float:
    first, last = extent(states, row)
    total = 0.0
    for position in range(first, last):
        column = column_at(states, first, position)
        value = value_at(states, position)
        total += value * theta[column]
    return total


@inline
def _take_in(
    rows: Rows,
    left: Matrix,
    t: int,
    reward: float,
    theta: np.ndarray,
    mu: Tournament,
    masses: np.ndarray | None,
) -> None:
    """μ ← μ + q δ z, and masses ← masses + q ‖z‖₁ |φ|."""
    successor, discount = next_state(rows, t)
    ratio, length = value_or(rows.ratios, t, 1.0), 0.0
    error = reward - _dot(rows.states, t, theta) + discount * _dot(rows.states, successor, theta)
    first, last = extent(left, t)
    for position in range(first, last):
        column = column_at(left, first, position)
        value = value_at(left, position)
        mu.values[column] += ratio * error * value
        raise_bound(mu, column)
        length += abs(value)
    if masses is not None:
        first, last = extent(rows.states, t)
        for position in range(first, last):
            column = column_at(rows.states, first, position)
            value = value_at(rows.states, position)
            masses[column] += ratio * length * abs(value)


@kernel
def ilstd_steps(
    rows: Rows,
    left: Matrix,
    order: np.ndarray,
    rewards: np.ndarray,
    descents: int,
    choices: np.ndarray | None,
    step_size: float,
    schedule: np.ndarray | None,
    masses: np.ndarray | None,
    damping: float,
    boldness: float,
    theta: np.ndarray,
    mu: Tournament,
    columns: Columns,
    backlog: Backlog,
    total: Accumulator,
    touched: np.ndarray,
    start: int,
) -> int:
    """For each t in `order`: M ← M + q z uᵀ and μ ← μ + q δ z, with z_t row t of `left`; then
    `descents` times: s ← α μ_j, θ_j ← θ_j + s, μ ← μ − s M e_j.

    j is the next of `choices`, or else argmax |μ_j|. With `masses`, α is divided by
    max(M_jj, (‖M e_j‖₁ + `damping` × masses[j]) / `boldness`). At the end every column catches up.

    Descents, and then those last d columns, are counted in ticks. It begins at tick `start`, and
    returns the tick at which `columns` ran short of room, or −1. It changes every array after
    `schedule`.
    """
    d, ticks = len(theta), len(order) * descents
    step, descent = start // descents, start % descents
    for tick in range(start, ticks + d):
        if columns.used[0] + d > len(columns.rows):
            return tick
        if tick >= ticks:
            j, step = tick - ticks, len(order)
            if backlog.spans[j, 0] == backlog.spans[j, 1]:
                continue
        else:
            if not descent:
                look_ahead(rows, None, order, step, theta, 1)
                t = at(order, step)
                _take_in(rows, left, t, at(rewards, t), theta, mu, masses)
            j = winner(mu) if choices is None else int(value_or(choices, tick, 0))
        norm = _catch_up(left, order, step, j, columns, backlog, total, touched)
        if tick >= ticks:
            continue

        change = step_size * value_or(schedule, step, 1.0) * mu.values[j]
        if masses is not None:
            norm = max(columns.diagonal[j], (norm + damping * masses[j]) / boldness)
            change = change / norm if norm else 0.0
        theta[j] += change
        for place in range(np.uint64(columns.spans[j, 0]), np.uint64(columns.spans[j, 1])):
            i = columns.rows[place]
            mu.values[i] -= change * columns.values[place]
            raise_bound(mu, i)
        descent += 1
        if descent == descents:
            step, descent = step + 1, 0
    return -1
