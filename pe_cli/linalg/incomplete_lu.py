"""ILU(0), to precondition a large sparse matrix."""

import numpy as np
from scipy import sparse

from pe_cli.data.matrices import Csr
from pe_kernels.sparse_solve import incomplete_lu, lu_solve, lu_solve_transposed

# ILU(0) of a singular or indefinite matrix needs a shift, in units of `scales`, to stay bounded.
SHIFTS = (0.5, 1.0, 2.0, 8.0, 64.0)
MOST_GAIN = 100.0


class IncompleteLu:
    def __init__(self, matrix: sparse.csr_array, scales: np.ndarray, order: np.ndarray) -> None:
        """`scales` is the natural size of each diagonal entry."""
        self.order = order
        # A sum drops its zeros, so the diagonal is first made one that cannot vanish.
        own = matrix.diagonal()
        permuted = _permuted(matrix + sparse.diags_array(np.abs(own) + scales), order)
        permuted.sort_indices()
        row_numbers = np.repeat(np.arange(len(order), dtype=np.int32), np.diff(permuted.indptr))
        self.diagonal = np.flatnonzero(permuted.indices == row_numbers)
        rows = Csr(permuted).for_kernels()
        for shift in SHIFTS:
            self.factor = rows._replace(values=rows.values.copy())
            self.factor.values[self.diagonal] = (own + shift * scales)[order]
            incomplete_lu(self.factor, self.diagonal, 0.1 * scales[order], np.zeros(len(order)))
            if np.abs(self.solve(scales)).max() < MOST_GAIN:
                break

    def solve(self, vector: np.ndarray, transposed: bool = False) -> np.ndarray:
        permuted, result = vector[self.order], np.empty_like(vector)
        (lu_solve_transposed if transposed else lu_solve)(self.factor, self.diagonal, permuted)
        result[self.order] = permuted
        return result


def _permuted(matrix: sparse.csr_array, order: np.ndarray) -> sparse.csr_array:
    rows = sparse.csr_array(matrix)[order]
    places = np.argsort(order).astype(rows.indices.dtype)
    return sparse.csr_array((rows.data, places[rows.indices], rows.indptr), shape=rows.shape)
