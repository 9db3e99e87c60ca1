"""ILU(0), to precondition a large sparse matrix."""

import numpy as np
from scipy import sparse

from pe_cli.data.matrices import Csr
from pe_cli.linalg.products import product
from pe_cli.linalg.sparse_factors import Band
from pe_cli.system.threads import thread_each
from pe_kernels import sparse_solve as kernels
from pe_kernels.assemble import count_columns
from pe_kernels.layout import GROUP, CsrRows

# ILU(0) of a singular or indefinite matrix needs a shift, in units of `scales`, to stay bounded.
SHIFTS = (0.3, 1.0, 2.0, 8.0, 64.0)
MOST_GAIN = 100.0
LEAST_PIVOT = 0.1
# Entries this small, in the same units, cost more to read than they save in iterations.
NEGLIGIBLE = 0.02
LEAST_SHARED_ENTRIES = 1 << 19


class IncompleteLu:
    """It works inwards from both ends of the band, so that two threads can share each solve."""

    def __init__(
        self,
        matrix: sparse.csr_array,
        scales: np.ndarray,
        band: Band,
        diagonal: np.ndarray | float = 0.0,
    ) -> None:
        """Of `matrix` with `diagonal` added. `scales` is each diagonal entry's natural size."""
        d, gains = len(scales), scales**-0.5
        first, second, middle = band.halves()
        self.order = np.concatenate([first, second, middle])
        self.gains, self.middle = gains[self.order], (d - len(middle), d)
        self.ends = [(0, len(first)), (len(first), self.middle[0])]
        if matrix.nnz < LEAST_SHARED_ENTRIES:
            self.ends = [(0, self.middle[0])]

        # Transposing twice sorts each row, more quickly than sorting does.
        turned = _transposed(Csr(matrix).for_kernels(), self.order, gains)
        ordered = self.ordered = _transposed(turned, np.arange(d), np.ones(d))
        # The factors take the place of the first copy, which is no longer needed.
        upper = _blank(np.empty(d + 1, np.int64), matrix.nnz)
        self.factors = kernels.Factors(turned, upper, np.empty(d))
        for shift in SHIFTS:
            shifts, work = shift + (diagonal / scales)[self.order], np.zeros(d)
            kernels.incomplete_lu(ordered, shifts, LEAST_PIVOT, NEGLIGIBLE, work, self.factors)
            if np.abs(self(scales)).max() < MOST_GAIN:
                break

    def __call__(self, vector: np.ndarray, transposed: bool = False) -> np.ndarray:
        return self._in_own_order(self._solved(vector, transposed) * self.gains)

    def rough_product(self, vector: np.ndarray) -> np.ndarray:
        """matrix @ self(vector), from the copy in single precision, which is quicker to read."""
        return self._in_own_order(product(self.ordered, self._solved(vector, False)) / self.gains)

    def _solved(self, vector: np.ndarray, transposed: bool) -> np.ndarray:
        factors, solved = self.factors, vector[self.order] * self.gains
        if transposed:
            kernels.lu_solve_transposed(factors, solved)
        else:
            thread_each(lambda rows: kernels.solve_lower(factors, solved, *rows), self.ends)
            kernels.solve_lower(factors, solved, *self.middle)
            kernels.solve_upper(factors, solved, *self.middle)
            thread_each(lambda rows: kernels.solve_upper(factors, solved, *rows), self.ends)
        return solved

    def _in_own_order(self, vector: np.ndarray) -> np.ndarray:
        result = np.empty_like(vector)
        result[self.order] = vector
        return result


def _blank(starts: np.ndarray, entries: int) -> CsrRows:
    size = entries + GROUP * len(starts)
    return CsrRows(starts, np.empty(size, np.uint32), np.empty(size, np.float32))


def _transposed(matrix: CsrRows, order: np.ndarray, gains: np.ndarray) -> CsrRows:
    """Two threads fill each row of the result, from its two ends."""
    counts, d = np.zeros(len(order), np.int64), len(order)
    count_columns(matrix, 0, d, counts)
    out = _blank(np.append(0, counts[order].cumsum()), int(matrix.indptr[-1]))
    firsts = np.empty_like(counts)
    firsts[order] = out.indptr[:-1]
    halves = (0, d // 2, firsts), (d - 1, d // 2 - 1, firsts + counts - 1)
    thread_each(lambda half: kernels.transpose_in_order(matrix, order, gains, *half, out), halves)
    return out
