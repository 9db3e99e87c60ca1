"""An incomplete factorisation of a CSR matrix, to precondition Krylov methods."""

import numpy as np

from pe_kernels.jit import inline, kernel
from pe_kernels.layout import CsrRows
from pe_kernels.simd import at


@kernel
def incomplete_lu(
    matrix: CsrRows, diagonal: np.ndarray, floors: np.ndarray, work: np.ndarray
) -> None:
    """ILU(0), in place, of a matrix with sorted columns whose diagonal lies at `diagonal`.

    L has a unit diagonal, and U's diagonal is left inverted. Pivot i is kept at least floors[i],
    so that singular and indefinite matrices still give a bounded factor. `work` is (d,) scratch.
    """
    starts, columns, values = matrix.indptr, matrix.indices, matrix.values
    for i in range(len(diagonal)):
        # Fill outside the pattern lands in `work` too, and is never read.
        for place in range(starts[i], starts[i + 1]):
            work[at(columns, place)] = at(values, place)
        for place in range(starts[i], diagonal[i]):
            pivot_row = at(columns, place)
            factor = work[pivot_row] * at(values, diagonal[pivot_row])
            work[pivot_row] = factor
            for other in range(diagonal[pivot_row] + 1, starts[pivot_row + 1]):
                work[at(columns, other)] -= factor * at(values, other)
        for place in range(starts[i], starts[i + 1]):
            values[place] = work[at(columns, place)]
        values[diagonal[i]] = 1 / max(values[diagonal[i]], floors[i])


@inline
def _dot(matrix: CsrRows, first: int, last: int, vector: np.ndarray) -> float:
    """In two sums, since one would wait on each addition."""
    even = odd = 0.0
    for place in range(first, last - 1, 2):
        even += at(matrix.values, place) * vector[at(matrix.indices, place)]
        odd += at(matrix.values, place + 1) * vector[at(matrix.indices, place + 1)]
    if (last - first) & 1:
        even += at(matrix.values, last - 1) * vector[at(matrix.indices, last - 1)]
    return even + odd


@kernel
def lu_solve(factor: CsrRows, diagonal: np.ndarray, vector: np.ndarray) -> None:
    """vector ← (LU)⁻¹ vector, for the result of `incomplete_lu`."""
    starts = factor.indptr
    for i in range(len(vector)):
        vector[i] -= _dot(factor, starts[i], diagonal[i], vector)
    for i in range(len(vector) - 1, -1, -1):
        rest = _dot(factor, diagonal[i] + 1, starts[i + 1], vector)
        vector[i] = (vector[i] - rest) * at(factor.values, diagonal[i])


@kernel
def lu_solve_transposed(factor: CsrRows, diagonal: np.ndarray, vector: np.ndarray) -> None:
    """vector ← (LU)⁻ᵀ vector, for the result of `incomplete_lu`."""
    starts, columns, values = factor.indptr, factor.indices, factor.values
    for i in range(len(vector)):
        solved = vector[i] = vector[i] * at(values, diagonal[i])
        for place in range(diagonal[i] + 1, starts[i + 1]):
            vector[at(columns, place)] -= at(values, place) * solved
    for i in range(len(vector) - 1, -1, -1):
        solved = vector[i]
        for place in range(starts[i], diagonal[i]):
            vector[at(columns, place)] -= at(values, place) * solved
