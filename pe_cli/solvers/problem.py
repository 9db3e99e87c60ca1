"""The objective that every solver works on."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import TypeVar

import numpy as np
from scipy import sparse

from pe_cli.data import combine
from pe_cli.data.dataset import Dataset
from pe_cli.data.matrices import keep_columns
from pe_cli.data.part import Part
from pe_cli.data.transitions import Transitions
from pe_cli.errors import InputError
from pe_cli.machine import require_memory
from pe_cli.solvers.assembly import Moments, assemble
from pe_cli.solvers.block import Block
from pe_cli.solvers.exact import Exact
from pe_cli.solvers.projection import Projection
from pe_cli.solvers.traces import CUTOFF
from pe_kernels.clock import work_clock
from pe_kernels.layout import Weights

Total = TypeVar("Total")

# Up to this many visited features, A and C are held dense and the gap is always known.
DENSE_LIMIT = 4096
DENSE_MATRICES = 12
BLOCK_TRACE_ENTRIES = 1 << 24


@dataclass(frozen=True)
class Recipe:
    """Turns chunks into blocks. It is small enough to send to workers."""

    gamma: float
    lam: float
    columns: np.ndarray
    scales: np.ndarray

    def compact(self, chunk: Transitions) -> Transitions:
        return replace(chunk, states=keep_columns(chunk.states, self.columns))

    def blocks(self, chunks: Iterable[Transitions], most_rows: int) -> Iterator[Block]:
        """Of compacted chunks. Reading them is not the solver's work, so its clock stops."""
        pieces = (piece for chunk in chunks for piece in combine.split(chunk, most_rows))
        carry = None
        while True:
            with work_clock.paused():
                data = next(pieces, None)
            if data is None:
                return
            block = Block(data, self.gamma, self.lam, self.scales, carry)
            yield block
            carry = block.carry_out()


class Problem:
    """Vectors here leave out the columns that no state uses and that start at zero."""

    def __init__(
        self, dataset: Dataset, gamma: float, lam: float, reg: float, start: np.ndarray | None
    ) -> None:
        survey, self.width = dataset.survey, dataset.header.width
        if start is not None and len(start) != self.width:
            raise InputError(
                f"The starting weights have {len(start)} entries, but {dataset.name} has "
                f"{self.width} features. Fix --init, or the dataset 'initial_theta'."
            )
        self.dataset, self.gamma, self.lam, self.reg, self.n = dataset, gamma, lam, reg, dataset.n
        scales = survey.scales
        self.columns = np.flatnonzero(scales > 0 if start is None else (scales > 0) | (start != 0))
        self.d = len(self.columns)
        self.start = np.zeros(self.d) if start is None else start[self.columns]
        self.visited = survey.seen[self.columns]
        self.is_dense = self.visited.sum() <= DENSE_LIMIT
        self.row_entries = survey.counts["entries"] / survey.counts["states"]
        self.recipe = Recipe(gamma, lam, self.columns, scales[self.columns])
        self._loaded: Block | None = None
        self._projected: Block | None = None
        if dataset.is_small:
            self.load("The data")

    @property
    def pass_work(self) -> float:
        """The cost of a gradient in a solver's units. Reading the rows again costs far more."""
        return self.n * (self.row_entries + 4) * (0.7 if self._loaded else 10)

    @cached_property
    def trace_entries(self) -> float:
        """A generous guess at the non-zeros of a trace."""
        decay = self.gamma * self.lam
        if not decay:
            return self.row_entries
        fading = math.log(CUTOFF) / math.log(decay) if decay < 1 else math.inf
        episode = self.n / self.dataset.survey.counts["episodes"]
        return min(self.d, self.row_entries * min(1 + fading, 2 * episode))

    def expand(self, vector: np.ndarray) -> np.ndarray:
        """Back to one entry for each of the data's features."""
        full = np.zeros(self.width, vector.dtype)
        full[self.columns] = vector
        return full

    def widen(self, vector: np.ndarray | None) -> np.ndarray:
        """From the visited features to this problem's, with zeros for the rest."""
        wide = np.zeros(self.d)
        wide[self.visited] = 0 if vector is None else vector
        return wide

    def new_weights(self, lanes: int) -> Weights:
        return Weights(self.dataset.survey.form == "dense", self.d, lanes)

    def load(self, who: str, bytes_per_row: float = 0, projected: bool = False) -> Block:
        """All rows as one block, refusing first if they and `bytes_per_row` more cannot fit."""
        survey = self.dataset.survey
        # Joining CSR chunks needs them twice over.
        copies = 0 if self._loaded else 2 if survey.form == "csr" else 1
        require_memory(
            copies * survey.size + bytes_per_row * self.n + 200.0 * self.d,
            f"{who} holds all {self.n} rows of {self.dataset.name} at once, which",
            "Use auto, lstd or an online method in file order: they stream.",
        )
        if self._loaded is None:
            with work_clock.paused():
                chunks = map(self.recipe.compact, self.dataset.chunks())
                data = combine.join_stream(chunks, self.n, survey.counts["states"])
            self._loaded = Block(data, self.gamma, self.lam, self.recipe.scales)
        if not projected:
            return self._loaded
        if self._projected is None:
            # This defines the problem, for scoring too, so it is not on the solver's clock.
            with work_clock.paused():
                self._projected = self.projection.apply(self._loaded)
        return self._projected

    def blocks(self, projected: bool = False, most_rows: int | None = None) -> Iterator[Block]:
        """The rows in order."""
        most_rows = most_rows or self.n
        if self._loaded is not None and self.n <= most_rows:
            return iter([self._projected or self.load("", 0, True) if projected else self._loaded])
        streamed = map(self.recipe.compact, self.dataset.chunks())
        blocks = self.recipe.blocks([self._loaded.data] if self._loaded else streamed, most_rows)
        return map(self.projection.apply, blocks) if projected else blocks

    def total(
        self, work: Callable[[Block], Total], projected: bool = False, most_rows: int | None = None
    ) -> Total:
        """The sum of `work` over the blocks, on the cluster's workers if there are any."""
        if self._loaded or not self.dataset.mapper:
            return reduce(operator.iadd, map(work, self.blocks(projected, most_rows)))
        projection = self.projection if projected else None
        task = partial(_total_of_part, self.recipe, most_rows or self.n, projection, work)
        return reduce(operator.iadd, self.dataset.mapper(task, self.dataset.parts))

    def gradient(self, theta: np.ndarray, w: np.ndarray, reward_weight: float = 1.0) -> np.ndarray:
        """B(θ, w) without its ρθ, as (2, d), in one pass."""
        work = operator.methodcaller("gradient", theta, w, reward_weight)
        return self.total(work, projected=True) / self.n

    @cached_property
    def b(self) -> np.ndarray:
        return -self.gradient(np.zeros(self.d), np.zeros(self.d))[1]

    @cached_property
    def projection(self) -> Projection:
        return Projection(self.visited, self.exact.span if self.is_dense else None)

    @cached_property
    def exact(self) -> Exact:
        """Only for a problem that `is_dense`."""
        visited = int(self.visited.sum())
        require_memory(
            8.0 * DENSE_MATRICES * visited**2,
            f"Solving or scoring {visited} visited features",
            "Use fewer features.",
        )
        sums = dense_moments(
            self.total(partial(assemble, with_c=True), most_rows=self.trace_block_rows),
            self.visited,
        )
        a, b, c = (np.divide(total, self.n, out=total) for total in sums)
        return Exact(a, b, c, self.reg)

    @property
    def trace_block_rows(self) -> int:
        """Few enough rows to store their traces."""
        if not self.gamma * self.lam:
            return self.n
        return max(256, int(BLOCK_TRACE_ENTRIES / self.trace_entries))


def dense_moments(
    moments: Moments, visited: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    a, c = (restrict(matrix, visited) for matrix in (moments.a, moments.c))
    a, c = (matrix.toarray() if sparse.issparse(matrix) else matrix for matrix in (a, c))
    return a, moments.b[visited], c


def restrict(matrix: sparse.csr_array, visited: np.ndarray) -> sparse.csr_array:
    """The rows and columns that the mask keeps."""
    if visited.all():
        return matrix
    kept = np.flatnonzero(visited)
    return matrix[kept][:, kept]


def _total_of_part(
    recipe: Recipe,
    most_rows: int,
    projection: Projection | None,
    work: Callable[[Block], Total],
    part: Part,
) -> Total:
    blocks = recipe.blocks(map(recipe.compact, part.chunks()), most_rows)
    return reduce(operator.iadd, map(work, map(projection.apply, blocks) if projection else blocks))
