"""The complete LU factors of a large sparse matrix, and what they would cost."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import bicgstab, splu

from pe_cli.system.interrupts import Aside
from pe_cli.system.machine import free_address_space, free_memory
from pe_cli.system.shortage import Shortages

# A feature that meets this many times the usual number of others, such as a constant, would
# widen the band to the whole matrix. Such hubs go last.
HUB_FACTOR = 20
LEAST_HUB_DEGREE = 1000
MOST_HUBS = 256
MOST_FLOPS = 1e13
# Before it starts, SuperLU reserves room for 30 times the matrix's entries in each of four arrays,
# and about 50 numbers a column to work in. It counts entries in 32 bits.
RESERVED_FILL = 30
RESERVED_PER_ENTRY = 720
WORK_PER_COLUMN = 400
MOST_ENTRIES = 2**31 - 1
CHEAP_FLOPS = 1e9
ITERATIONS = 500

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
        self.entries, marks = matrix.nnz, np.ones(matrix.nnz, bool)
        graph = sparse.csr_array((marks, matrix.indices, matrix.indptr), shape=matrix.shape)
        graph = graph + graph.T
        degrees = np.diff(graph.indptr)
        hubs = np.flatnonzero(degrees > max(LEAST_HUB_DEGREE, HUB_FACTOR * np.median(degrees)))
        hubs = hubs[np.argsort(degrees[hubs], kind="stable")][-MOST_HUBS:]
        others = np.setdiff1d(np.arange(len(degrees)), hubs, assume_unique=True)
        graph = graph[others][:, others] if len(hubs) else graph
        order = reverse_cuthill_mckee(graph, symmetric_mode=True)
        self.order, steps = np.concatenate([others[order], hubs]), np.arange(len(others))

        places, filled = np.empty_like(order), np.flatnonzero(np.diff(graph.indptr))
        places[order] = steps
        furthest = steps.copy()
        furthest[places[filled]] = np.maximum.reduceat(places[graph.indices], graph.indptr[filled])
        # The last place that each place, or one before it, shares an entry with.
        self.reach = np.maximum.accumulate(np.maximum(furthest, steps))
        self.widths = (self.reach - steps + 1.0) + len(hubs)

    def halves(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Two runs from the ends inwards, which share no entry, and what lies between them."""
        count = len(self.reach)
        cut = int(np.searchsorted(np.arange(count) + self.reach, count - 1))
        other_cut = int(self.reach[cut - 1]) + 1 if cut else 0
        first, middle, second, hubs = np.split(self.order, [cut, other_cut, count])
        return first, second[::-1], np.concatenate([middle, hubs])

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
        columns = sparse.csc_array(matrix)
        factor = Aside(lambda: splu(columns, "MMD_AT_PLUS_A", 0, options=options))
    except (MemoryError, RuntimeError, SystemError) as error:
        raise CannotFactor(str(error) or "out of memory") from None
    return lambda vector, transposed: factor.result.solve(vector, "T" if transposed else "N")


class SparseSolver:
    """Solves with a regular matrix I − γP. Chains and grids factor cheaply. Well-mixed tables do
    not, but BiCGSTAB suits those, and the factors are then the last resort."""

    def __init__(self, matrix: sparse.csr_array, shortages: Shortages | None = None) -> None:
        self.matrix, self.shortages = matrix, shortages or Shortages()
        self.factor: Solve | None = None
        if matrix.shape[0] ** 3 <= CHEAP_FLOPS:
            self.factor = complete_lu(matrix)
        elif Band(matrix).cost().flops < CHEAP_FLOPS:
            self._factor()

    def __call__(self, target: np.ndarray, transposed: bool = False) -> np.ndarray:
        if self.factor:
            return self.factor(target, transposed)
        matrix, size = self.matrix.T if transposed else self.matrix, np.linalg.norm(target) or 1
        # A sparse target would break the recurrence down, so it starts from a dense guess.
        guess = np.random.default_rng(0).standard_normal(len(target)) / len(target)
        solved, _ = bicgstab(matrix, target / size, guess, rtol=1e-13, maxiter=ITERATIONS)
        if np.linalg.norm(matrix @ solved - target / size) < 1e-10:
            return solved * size
        return self._factor()(target, transposed)

    def _factor(self) -> Solve:
        cost = Band(self.matrix).cost()
        if not (cost.is_feasible and self.shortages.allow("a sparse LU", cost.fits_in_memory())):
            raise CannotFactor
        self.factor = complete_lu(self.matrix)
        return self.factor
