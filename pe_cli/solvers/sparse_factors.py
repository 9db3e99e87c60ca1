"""Incomplete and complete LU factors of a large sparse matrix, in an order that keeps it banded."""

from itertools import pairwise

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from pe_cli.solvers.forms import csr_rows
from pe_kernels.sparse_solve import incomplete_lu, lu_solve, lu_solve_transposed

# A feature that meets this many times the usual number of others, such as a constant, would
# widen the band to the whole matrix. Such hubs go last.
HUB_FACTOR, LEAST_HUB_DEGREE, MOST_HUBS = 20, 1000, 256
LEAST_BLOCK = 48
# ILU(0) of a singular or indefinite matrix needs a shift, in units of diag(C), to stay bounded.
SHIFTS = (0.5, 1.0, 2.0, 8.0, 64.0)
MOST_GAIN = 100.0


class Band:
    """A reverse Cuthill–McKee order, cut into blocks that each touch only their neighbours."""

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
        cuts = [0, min(LEAST_BLOCK, len(others))]
        while cuts[-1] < len(others):
            cuts.append(min(max(reach[cuts[-1] - 1] + 1, cuts[-1] + LEAST_BLOCK), len(others)))
        self.cuts = np.array(cuts)

    def cost(self, copies: int = 1) -> tuple[float, float]:
        """The flops and bytes of a `BandLu` with `copies` unknowns a feature."""
        widths = copies * np.diff(self.cuts).astype(np.float64)
        border = copies**2 * len(self.order) * (len(self.order) - self.cuts[-1])
        return 3 * (widths**3).sum(), 8 * ((widths**2).sum() + 3 * widths.max() ** 2 + 3 * border)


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


class BandLu:
    """Block-tridiagonal LU on dense BLAS, with the hubs as a border.

    Beside a general sparse LU it is several times quicker on tile codings, and its time and memory
    are known before it starts.
    """

    def __init__(self, matrix: sparse.csr_array, band: Band, copies: int = 1) -> None:
        """With `copies` = 2 the matrix is 2 × 2 blocks, each with the band's pattern."""
        d = len(band.order)
        self.order = (band.order[:, None] + d * np.arange(copies)).ravel()
        matrix = _permuted(matrix, self.order)
        self.blocks = [slice(*pair) for pair in pairwise((copies * band.cuts).tolist())]
        self.below = [matrix[after][:, before] for before, after in pairwise(self.blocks)]
        self.above = [matrix[before][:, after] for before, after in pairwise(self.blocks)]
        self.factors: list[tuple[np.ndarray, np.ndarray]] = []
        for number, block in enumerate(self.blocks):
            pivot = matrix[block][:, block].toarray()
            if number:
                coupling = self.above[number - 1].toarray(order="F")
                pivot -= self.below[number - 1] @ _lu_solve(self.factors[-1], coupling, False)
            self.factors.append(linalg.lu_factor(pivot, overwrite_a=True, check_finite=False))

        self.size = size = self.blocks[-1].stop
        self.right, self.bottom = matrix[:size][:, size:], matrix[size:][:, :size]
        if size < len(self.order):
            through = self.bottom @ self._solve_band(self.right.toarray(), False)
            self.corner = linalg.lu_factor(matrix[size:][:, size:].toarray() - through)

    def solve(self, vector: np.ndarray, transposed: bool = False) -> np.ndarray:
        main, hubs = np.split(vector[self.order], [self.size])
        if len(hubs):
            right, bottom = (
                (self.bottom.T, self.right.T) if transposed else (self.right, self.bottom)
            )
            hubs = _lu_solve(
                self.corner, hubs - bottom @ self._solve_band(main, transposed), transposed
            )
            main = main - right @ hubs
        result = np.empty_like(vector)
        result[self.order] = np.concatenate([self._solve_band(main, transposed), hubs])
        return result

    def _solve_band(self, vector: np.ndarray, transposed: bool) -> np.ndarray:
        below, above = self.below, self.above
        if transposed:
            below, above = [part.T for part in self.above], [part.T for part in self.below]
        parts: list[np.ndarray] = []
        for number, block in enumerate(self.blocks):
            known = below[number - 1] @ parts[-1] if number else 0
            parts.append(_lu_solve(self.factors[number], vector[block] - known, transposed))
        for number in reversed(range(len(above))):
            parts[number] -= _lu_solve(
                self.factors[number], above[number] @ parts[number + 1], transposed
            )
        return np.concatenate(parts)


def _lu_solve(
    factors: tuple[np.ndarray, np.ndarray], right: np.ndarray, transposed: bool
) -> np.ndarray:
    return linalg.lu_solve(factors, right, int(transposed), overwrite_b=True, check_finite=False)


def _permuted(matrix: sparse.csr_array, order: np.ndarray) -> sparse.csr_array:
    rows = sparse.csr_array(matrix)[order]
    places = np.argsort(order).astype(rows.indices.dtype)
    return sparse.csr_array((rows.data, places[rows.indices], rows.indptr), shape=rows.shape)
