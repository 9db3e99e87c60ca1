"""Sparse products Zᵀ Q U, one row of the result at a time (Gustavson's method)."""

from typing import Any, NamedTuple

import numpy as np

from pe_kernels.jit import inline, kernel
from pe_kernels.layout import CsrRows, Matrix, Rows
from pe_kernels.matrix import add_to, column_at, extent, prefetch_row, value_at
from pe_kernels.simd import FAN, at, first_largest, prefetch
from pe_kernels.transition import next_state, value_or

# Entries ahead at which a transition is fetched.
AHEAD = 32


class Accumulator(NamedTuple):
    """A dense vector that knows its non-zeros. It is all zero between uses."""

    sums: np.ndarray  # (d,)
    listed: np.ndarray  # (d,) uint8


@inline
def count_row(matrix: Matrix, row: int, counts: np.ndarray) -> None:
    first, last = extent(matrix, row)
    for position in range(first, last):
        counts[column_at(matrix, first, position)] += 1


@kernel
def count_columns(matrix: Matrix, start: int, stop: int, counts: np.ndarray) -> None:
    """Add the number of entries of each column, in rows start to stop, to `counts`."""
    for row in range(start, stop):
        count_row(matrix, row, counts)


@kernel
def transpose(
    matrix: Matrix,
    start: int,
    stop: int,
    cursors: np.ndarray,
    row_numbers: np.ndarray,
    values: np.ndarray | None,
) -> None:
    """File rows start to stop by column. cursors[j] is where column j goes on, and is advanced."""
    for row in range(start, stop):
        first, last = extent(matrix, row)
        for position in range(first, last):
            column = column_at(matrix, first, position)
            value = value_at(matrix, position)
            place = np.uint64(cursors[column])
            cursors[column] += 1
            row_numbers[place] = row
            if values is not None:
                values[place] = value


@inline
def add_row(
    matrix: Any, row: int, factor: float, total: Accumulator, columns: np.ndarray, count: int
) -> int:
    """Add factor × a row to `total`. New columns go to `columns`, whose new length is returned.

    `columns` needs one place to spare.
    """
    if matrix is not None:
        first, last = extent(matrix, row)
        for position in range(first, last):
            column = column_at(matrix, first, position)
            value = value_at(matrix, position)
            total.sums[column] += factor * value
            # No branch: it would be mispredicted for every new column.
            columns[np.uint64(count)] = column
            count += 1 - total.listed[column]
            total.listed[column] = 1
    return count


@inline
def _prefetch_transition(rows: Rows, t: int) -> None:
    prefetch(rows.successors, t)
    prefetch_row(rows.states, t)
    prefetch_row(rows.states, min(t + 1, rows.first_patch - 1))


@kernel
def product_rows(
    rows: Rows,
    starts: np.ndarray,
    row_numbers: np.ndarray,
    values: np.ndarray | None,
    start: int,
    stop: int,
    total: Accumulator,
    out: CsrRows,
) -> int:
    """Write row i of Σ_t q_t z_t u_tᵀ, from i = start on, as the rows of `out`, columns unsorted.

    (starts, row_numbers, values) is the transpose of Z. Returns the first i that might not fit.
    """
    written, final = 0, len(row_numbers) - 1
    out.indptr[0] = 0
    for i in range(start, stop):
        if written + len(total.sums) >= len(out.values):
            return i
        begun, owed = written, 0.0
        for place in range(starts[i], starts[i + 1]):
            _prefetch_transition(rows, at(row_numbers, min(place + AHEAD, final)))
            t = at(row_numbers, place)
            factor = value_or(values, place, 1.0) * value_or(rows.ratios, t, 1.0)
            written = add_row(rows.states, t, factor + owed, total, out.indices, written)
            successor, discount = next_state(rows, t)
            owed = -discount * factor
            # A feature often stays on for several rows: then φ' is added with the next row's φ.
            if owed and (place + 1 == starts[i + 1] or at(row_numbers, place + 1) != successor):
                written = add_row(rows.states, successor, owed, total, out.indices, written)
                owed = 0.0
        for place in range(begun, written):
            column = out.indices[place]
            out.values[place] = total.sums[column]
            total.sums[column], total.listed[column] = 0.0, 0
        out.indptr[i - start + 1] = written
    return stop


@kernel
def swept_product_rows(
    rows: Rows,
    starts: np.ndarray,
    row_numbers: np.ndarray,
    values: np.ndarray | None,
    start: int,
    stop: int,
    total: Accumulator,
    out: CsrRows,
) -> int:
    """`product_rows` for few features. It lists nothing, and sweeps each row's sums for non-zeros.

    The sums need FAN places to spare.
    """
    sums, written, final = total.sums, 0, len(row_numbers) - 1
    out.indptr[0] = 0
    for i in range(start, stop):
        if written + len(sums) >= len(out.values):
            return i
        for place in range(starts[i], starts[i + 1]):
            _prefetch_transition(rows, at(row_numbers, min(place + AHEAD, final)))
            t = at(row_numbers, place)
            factor = value_or(values, place, 1.0) * value_or(rows.ratios, t, 1.0)
            successor, discount = next_state(rows, t)
            add_to(rows.states, t, factor, sums)
            if rows.gamma:
                add_to(rows.states, successor, -discount * factor, sums)
        for first in range(0, len(sums) - FAN, FAN):
            if first_largest(sums, first)[1]:
                for column in range(np.uint64(first), np.uint64(first + FAN)):
                    out.indices[np.uint64(written)] = column
                    out.values[np.uint64(written)] = sums[column]
                    written += sums[column] != 0
                    sums[column] = 0.0
        out.indptr[i - start + 1] = written
    return stop
