"""iLSTD, in time that follows the non-zeros of M's columns rather than d."""

import numpy as np

from pe_kernels.assemble import Accumulator
from pe_kernels.ilstd_matrix import Backlog, Columns, catch_up
from pe_kernels.jit import inline, kernel
from pe_kernels.layout import Matrix, Rows
from pe_kernels.matrix import column_at, extent, prefetch_weights, value_at
from pe_kernels.simd import at, prefetch
from pe_kernels.tournament import Tournament, add, mend, winner
from pe_kernels.transition import CACHED_WEIGHTS, look_ahead, next_state, prefetch_any, value_or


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
    stale: int,
) -> int:
    """μ ← μ + q δ z, and masses ← masses + q ‖z‖₁ |φ|."""
    successor, discount = next_state(rows, t)
    ratio, length = value_or(rows.ratios, t, 1.0), 0.0
    error = reward - _dot(rows.states, t, theta) + discount * _dot(rows.states, successor, theta)
    first, last = extent(left, t)
    for position in range(first, last):
        column = column_at(left, first, position)
        value = value_at(left, position)
        stale = add(mu, column, ratio * error * value, stale)
        length += abs(value)
    if masses is not None:
        first, last = extent(rows.states, t)
        for position in range(first, last):
            column = column_at(rows.states, first, position)
            value = value_at(rows.states, position)
            masses[column] += ratio * length * abs(value)
    return stale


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
    max(M_jj, (‖M e_j‖₁ + `damping` × masses[j]) / `boldness`).

    It begins at descent number `start`, and returns the one at which `columns` ran short of room,
    or −1. It changes every array after `schedule`.
    """
    step, descent, stale = start // descents, start % descents, 0
    for tick in range(start, len(order) * descents):
        if columns.used[0] + len(theta) > len(columns.rows):
            mend(mu, stale)
            return tick
        if not descent:
            look_ahead(rows, None, order, step, theta, 1)
            if len(theta) > CACHED_WEIGHTS:
                soon = at(order, min(step + 1, len(order) - 1))
                prefetch_weights(rows.states, soon, mu.values, 1)
                if masses is not None:
                    prefetch_weights(rows.states, soon, masses, 1)
            t = at(order, step)
            stale = _take_in(rows, left, t, at(rewards, t), theta, mu, masses, stale)
        if choices is None:
            mend(mu, stale)
            j = winner(mu)
        else:
            j = at(choices, tick)
        prefetch(theta, j)
        prefetch_any(masses, j)
        norm = catch_up(left, order, step, j, columns, backlog, total, touched)

        change = step_size * value_or(schedule, step, 1.0) * mu.values[j]
        if masses is not None:
            norm = max(columns.diagonal[j], (norm + damping * masses[j]) / boldness)
            change = change / norm if norm else 0.0
        theta[j] += change
        stale = 0
        for place in range(np.uint64(columns.spans[j, 0]), np.uint64(columns.spans[j, 1])):
            stale = add(mu, columns.rows[place], -change * columns.values[place], stale)
        descent += 1
        if descent == descents:
            step, descent = step + 1, 0
    return -1
