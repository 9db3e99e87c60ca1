"""Every row's size, in a norm that weighs each feature by a gain."""

from typing import Any

import numpy as np

from pe_kernels.jit import inline, kernel
from pe_kernels.layout import Matrix, Rows
from pe_kernels.matrix import add_to, column_at, extent
from pe_kernels.transition import next_state


@inline
def _drain(matrix: Any, row: int, gains: np.ndarray, work: np.ndarray) -> float:
    """Σ gain × work² over the row's columns, which it clears, so that none counts twice."""
    first, last = extent(matrix, row)
    total = 0.0
    for position in range(first, last):
        column = column_at(matrix, first, position)
        total += gains[column] * work[column] * work[column]
        work[column] = 0.0
    return total


@kernel
def row_squares(
    rows: Rows, traces: Matrix | None, gains: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """out = (‖φ‖², ‖u‖², ‖z‖²) by row: u under gains[0], the others under gains[1].

    `work` is (d,) zeros. A next state that was patched is left out of u.
    """
    for t in range(len(rows.successors)):
        successor, discount = next_state(rows, t)
        if successor >= rows.first_patch:
            successor, discount = t, 0.0
        add_to(rows.states, t, 1.0, work)
        out[0, t] = out[2, t] = _drain(rows.states, t, gains[1], work)
        add_to(rows.states, t, 1.0, work)
        add_to(rows.states, successor, -discount, work)
        out[1, t] = _drain(rows.states, t, gains[0], work)
        out[1, t] += _drain(rows.states, successor, gains[0], work)
        if traces is not None:
            add_to(traces, t, 1.0, work)
            out[2, t] = _drain(traces, t, gains[1], work)
