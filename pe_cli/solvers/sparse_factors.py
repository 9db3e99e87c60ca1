"""Incomplete and complete LU factors of a large sparse matrix."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from pe_cli.solvers.forms import csr_rows
from pe_kernels.sparse_solve import incomplete_lu, lu_solve, lu_solve_transposed

# A feature that meets this many times the usual number of others, such as a constant, would
# widen the band to the whole matrix. Such hubs go last.
HUB_FACTOR, LEAST_HUB_DEGREE, MOST_HUBS = 20, 1000, 256
# ILU(0) of a singular or indefinite matrix needs a shift, in units of diag(C), to stay bounded.
SHIFTS = (0.5, 1.0, 2.0, 8.0, 64.0)
MOST_GAIN = 100.0

# Takes a vector, and whether to solve with the transpose.
Solve = Callable[[np.ndarray, bool], np.ndarray]


class Band:
    """A reverse Cuthill–McKee order. ILU in it needs far fewer iterations than in tiling order."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        d = matrix.shape[0]
        marks = np.ones(matrix.nnz, bool)
        graph = sparse.csr_array((marks, matrix.indices, matrix.indptr), shape=matrix.shape)
        graph = graph + graph.T + sparse.eye_array(d, dtype=bool, format="csr")
        degrees = np.diff(graph.indptr)
        hubs = np.flatnonzero(degrees > max(LEAST_HUB_DEGREE, HUB_FACTOR * np.median(degrees)))
        hubs = hubs[np.argsort(degrees[hubs], kind="stable")][-MOST_HUBS:]
        others = np.setdiff1d(np.arange(d), hubs, assume_unique=True)
        graph = graph[others][:, others] if len(hubs) else graph
        order = reverse_cuthill_mckee(graph, symmetric_mode=True)
        self.order = np.concatenate([others[order], hubs])

        neighbours = np.argsort(order).astype(np.int32)[graph.indices]
        reach = np.maximum.accumulate(np.maximum.reduceat(neighbours, graph.indptr[:-1])[order])
        self.widths = (reach - np.arange(len(others)) + 1.0) + len(hubs)

    def cost(self, copies: int = 1) -> tuple[float, float]:
        """Flops and bytes to factor it in this order, with `copies` unknowns a feature.

        Minimum degree usually does better, but says nothing of its cost until it has finished.
        """
        return 2.0 * copies**3 * float(self.widths @ self.widths), 12.0 * copies**2 * float(
            self.widths.sum()
        )


class IncompleteLu:
    def __init__(self, matrix: sparse.csr_array, scales: np.ndarray, order: np.ndarray) -> None:
        """`scales` is diag(C)."""
        self.order = order
        # A sum drops its zeros, so the diagonal is first made one that cannot vanish.
        own = matrix.diagonal()
        permuted = _permuted(matrix + sparse.diags_array(np.abs(own) + scales), order)
        permuted.sort_indices()
        row_numbers = np.repeat(np.arange(len(order), dtype=np.int32), np.diff(permuted.indptr))
        self.diagonal = np.flatnonzero(permuted.indices == row_numbers)
        rows = csr_rows(permuted)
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


def complete_lu(matrix: sparse.csr_array) -> Solve:
    """Minimum degree on A + Aᵀ, and no pivoting, which would undo that order's sparsity."""
    options = {"SymmetricMode": True}
    factor = splu(sparse.csc_array(matrix), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
    return lambda vector, transposed: factor.solve(vector, "T" if transposed else "N")


def _permuted(matrix: sparse.csr_array, order: np.ndarray) -> sparse.csr_array:
    rows = sparse.csr_array(matrix)[order]
    places = np.argsort(order).astype(rows.indices.dtype)
    return sparse.csr_array((rows.data, places[rows.indices], rows.indptr), shape=rows.shape)
