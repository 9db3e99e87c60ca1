"""The complete LU factors of a large sparse matrix, and what they would cost."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from pe_cli.system.machine import free_address_space, free_memory

# A feature that meets this many times the usual number of others, such as a constant, would
# widen the band to the whole matrix. Such hubs go last.
HUB_FACTOR, LEAST_HUB_DEGREE, MOST_HUBS = 20, 1000, 256
MOST_FLOPS = 1e13
# Before it starts, SuperLU reserves room for 30 times the matrix's entries in each of four arrays,
# and about 50 numbers a column to work in. It counts entries in 32 bits.
RESERVED_FILL, RESERVED_PER_ENTRY, WORK_PER_COLUMN = 30, 720, 400
MOST_ENTRIES = 2**31 - 1

# Takes a vector, and whether to solve with the transpose.
Solve = Callable[[np.ndarray, bool], np.ndarray]


class CannotFactor(Exception):
    """The matrix is singular, or memory ran out."""


@dataclass(frozen=True)
class Cost:
    """Of a complete factorisation."""

    flops: float
    fill: float  # the entries of one triangle
    entries: float  # of the matrix
    columns: int

    @property
    def size(self) -> float:
        return 12 * self.fill + 36 * self.entries + WORK_PER_COLUMN * self.columns

    @property
    def is_feasible(self) -> bool:
        return (
            self.flops < MOST_FLOPS and max(self.fill, RESERVED_FILL * self.entries) < MOST_ENTRIES
        )

    def fits_in_memory(self) -> bool:
        reserved = 2 * self.size + RESERVED_PER_ENTRY * self.entries
        return self.size < free_memory() / 1.5 and reserved < free_address_space()


class Band:
    """A reverse Cuthill–McKee order. ILU in it needs far fewer iterations than in tiling order."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        d, self.entries = matrix.shape[0], matrix.nnz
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

    def cost(self, copies: int = 1) -> Cost:
        """To factor it in this order, with `copies` unknowns for each of its columns.

        Minimum degree usually does better, but says nothing of its cost until it has finished.
        """
        flops, fill = 2 * float(self.widths @ self.widths), float(self.widths.sum())
        return Cost(
            copies**3 * flops, copies**2 * fill, copies**2 * self.entries, copies * len(self.order)
        )


def complete_lu(matrix: sparse.csr_array) -> Solve:
    """Minimum degree on A + Aᵀ, and no pivoting, which would undo that order's sparsity."""
    options = {"SymmetricMode": True}
    try:
        factor = splu(
            sparse.csc_array(matrix), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options
        )
    except (MemoryError, RuntimeError, SystemError) as error:
        raise CannotFactor(str(error) or "out of memory") from None
    return lambda vector, transposed: factor.solve(vector, "T" if transposed else "N")
