"""Products with a CSR matrix, and an incomplete factorisation to precondition them.

The factors are in single precision, since reading them is most of the cost of using them. Vectors
stay double, so the preconditioner is still exactly linear.
"""

from typing import NamedTuple

import numpy as np

from pe_kernels.jit import inline, inline_with, kernel
from pe_kernels.layout import GROUP, CsrRows
from pe_kernels.simd import at


class Factors(NamedTuple):
    """(I + lower) diag(1 / inverses) (I + upper), by rows and without the diagonals."""

    lower: CsrRows
    upper: CsrRows
    inverses: np.ndarray


@inline_with("contract")
def _dot(matrix: CsrRows, row: int, vector: np.ndarray) -> float:
    """In four sums, since one would wait on each addition."""
    first, last = at(matrix.indptr, row), at(matrix.indptr, row + 1)
    columns, values, whole = matrix.indices, matrix.values, last - ((last - first) & (GROUP - 1))
    a = b = c = d = 0.0
    for start in range(first, whole, GROUP):
        for offset in range(0, GROUP, 4):
            place = start + offset
            a += at(values, place) * vector[at(columns, place)]
            b += at(values, place + 1) * vector[at(columns, place + 1)]
            c += at(values, place + 2) * vector[at(columns, place + 2)]
            d += at(values, place + 3) * vector[at(columns, place + 3)]
    for place in range(whole, last):
        a += at(values, place) * vector[at(columns, place)]
    return (a + b) + (c + d)


@kernel
def multiply(matrix: CsrRows, vector: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    """Rows start to stop of matrix @ vector."""
    for row in range(start, stop):
        out[row] = _dot(matrix, row, vector)


@kernel
def transpose_in_order(
    matrix: CsrRows,
    order: np.ndarray,
    gains: np.ndarray,
    start: int,
    stop: int,
    cursors: np.ndarray,
    out: CsrRows,
) -> None:
    """Write the transpose of the matrix, scaled on both sides by `gains`, with `order` for its rows
    and columns. That sorts each row. It takes the places from start towards stop, up or down.
    cursors[j] is where column j goes, and moves the same way."""
    way = 1 if start < stop else -1
    for place_of_row in range(start, stop, way):
        row = order[place_of_row]
        for position in range(matrix.indptr[row], matrix.indptr[row + 1]):
            column = at(matrix.indices, position)
            place = np.uint64(cursors[column])
            cursors[column] += way
            out.indices[place] = place_of_row
            out.values[place] = at(matrix.values, position) * gains[row] * gains[column]


@inline
def _end_row(factor: CsrRows, row: int, end: int) -> int:
    """Pad a long row with zeros to whole groups. A loop over the rest would be mispredicted."""
    length = end - factor.indptr[row]
    for _ in range(-length % GROUP if length > GROUP else 0):
        factor.indices[end], factor.values[end] = row, 0.0
        end += 1
    factor.indptr[row + 1] = end
    return end


@kernel
def incomplete_lu(
    matrix: CsrRows, shifts: np.ndarray, floor: float, drop: float, work: np.ndarray, out: Factors
) -> None:
    """ILU(0) of a matrix with sorted rows, plus diag(`shifts`), without entries below `drop`.

    Pivots are kept at least `floor`, so that singular and indefinite matrices still give bounded
    factors. `work` is (d,) scratch. Each factor needs room for the matrix, and GROUP more a row.
    """
    lower, upper, columns = out.lower, out.upper, matrix.indices
    below = above = lower.indptr[0] = upper.indptr[0] = 0
    for i in range(len(shifts)):
        first, last = matrix.indptr[i], matrix.indptr[i + 1]
        # Fill outside the pattern lands in `work` too, and is never read.
        work[i] = 0.0
        for place in range(first, last):
            work[at(columns, place)] = at(matrix.values, place)
        while first < last and at(columns, first) < i:
            j = at(columns, first)
            first, entry = first + 1, work[j]
            if abs(entry) >= drop:
                lower.indices[below], lower.values[below] = j, entry * out.inverses[j]
                below += 1
                for other in range(upper.indptr[j], upper.indptr[j + 1]):
                    work[at(upper.indices, other)] -= entry * at(upper.values, other)
        inverse = out.inverses[i] = 1 / max(work[i] + shifts[i], floor)
        for place in range(first, last):
            j = at(columns, place)
            upper.indices[np.uint64(above)] = j
            upper.values[np.uint64(above)] = work[j] * inverse
            above += (j != i) & (abs(work[j]) >= drop)
        below, above = _end_row(lower, i, below), _end_row(upper, i, above)


@kernel
def solve_lower(factors: Factors, vector: np.ndarray, start: int, stop: int) -> None:
    """Rows start to stop of vector ← L⁻¹ vector. The earlier rows that they need must be done."""
    for i in range(start, stop):
        vector[i] -= _dot(factors.lower, i, vector)


@kernel
def solve_upper(factors: Factors, vector: np.ndarray, start: int, stop: int) -> None:
    """Rows start to stop of vector ← (DU)⁻¹ vector. The later rows that they need must be done."""
    for i in range(stop - 1, start - 1, -1):
        vector[i] = vector[i] * factors.inverses[i] - _dot(factors.upper, i, vector)


@kernel
def lu_solve_transposed(factors: Factors, vector: np.ndarray) -> None:
    """vector ← (LDU)⁻ᵀ vector."""
    lower, upper = factors.lower, factors.upper
    for i in range(len(vector)):
        solved = vector[i]
        for place in range(upper.indptr[i], upper.indptr[i + 1]):
            vector[at(upper.indices, place)] -= at(upper.values, place) * solved
        vector[i] = solved * factors.inverses[i]
    for i in range(len(vector) - 1, -1, -1):
        solved = vector[i]
        for place in range(lower.indptr[i], lower.indptr[i + 1]):
            vector[at(lower.indices, place)] -= at(lower.values, place) * solved
