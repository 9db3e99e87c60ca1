"""Aθ = b on many dense rows, where a product costs n d and assembling A would cost n d².

Vectors hold the visited features only. Products use features in single precision unless they are
asked to be precise.
"""

import math
import operator
from dataclasses import replace
from functools import reduce

import numpy as np

from pe_cli.data import combine
from pe_cli.data.matrices import Dense
from pe_cli.features.actions import side_by_side
from pe_cli.features.unformed import Unformed
from pe_cli.linalg.span import Span
from pe_cli.objective.block import Block
from pe_cli.objective.made_rows import single_block
from pe_cli.objective.problem import Problem
from pe_cli.system.threads import ranges, thread_map
from pe_kernels.dense import td_sums

# A thread's share of a product must outweigh starting it. Short shares also let Ctrl-C through.
PIECE_ENTRIES = 1 << 21
MOST_PIECES = 64
# Where a run of rows ends, traces are followed until they have faded to this.
FADED = 1e-18
# A next state is outside the span if it has this much of a direction that the rows have none of.
OUTSIDE = 1e-4


class SingleDense(Dense):
    """Chunks of this form are joined in single precision."""

    def blank(self, rows: int) -> "SingleDense":
        return SingleDense(np.empty((rows, self.shape[1]), np.float32))


class DenseSystem:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.n, self.d = problem, problem.n, int(problem.visited.sum())
        if rows := problem.made_rows:
            data, self.blocks, self.columns = rows.data, rows.blocks, problem.columns
            self.states = replace(rows.states, precision=np.float32)
        else:
            compacted = map(problem.rows.recipe.compact, problem.episodes.chunks())
            chunks = (
                replace(each, states=SingleDense(each.states.algebra())) for each in compacted
            )
            data = combine.join_stream(chunks, self.n, problem.episodes.survey.counts["states"])
            self.blocks, self.columns = single_block(data, problem.d), np.arange(problem.d)
            self.states = Unformed(data.states.algebra())
        self.data, self.block = data, Block(data, problem.gamma, problem.lam, np.empty(0))
        self.ratios = np.array(self.block.ratios)
        decays = self.block.decays
        self.decays = np.zeros(self.n + 1) if decays is None else np.append(decays, 0)
        self.ridges = problem.ridge * (np.arange(self.d) > 0)
        self.scales = problem.rows.recipe.scales[problem.visited]
        self.rows_touched = 0
        # Kernels take weights as a table, with a row for each block. These are its entries.
        is_led = np.arange(self.states.width) < self.blocks.leads[:, None]
        self._places = np.flatnonzero(is_led)[self.columns]

    @property
    def is_single(self) -> bool:
        return self.states.precision is np.float32

    def error(self, theta: np.ndarray, reward_weight: float, is_precise: bool) -> np.ndarray:
        """Aθ − `reward_weight` b."""
        problem = self.problem
        if is_precise and not self.states.feature_map:
            self.rows_touched += self.n
            wide = problem.widen(theta)
            sums = problem.rows.total(
                operator.methodcaller("gradient", wide, 0 * wide, reward_weight)
            )
            return sums[1, problem.visited] / self.n + self.ridges * theta
        # Each run goes over its successor's first rows again, so it must be much longer than that.
        most = min(self.n // (4 * self.reach(FADED)), MOST_PIECES)
        count = min(self.n * self.d // PIECE_ENTRIES, most)
        runs = np.array(ranges(self.n, count + count % 2))
        return self.error_in(runs, theta, reward_weight, is_precise)

    def error_in(
        self,
        runs: np.ndarray,
        theta: np.ndarray,
        reward_weight: float = 0.0,
        is_precise: bool = False,
        faded: float = FADED,
    ) -> np.ndarray:
        """The same, as a mean over some (start, stop) runs of rows."""
        states, data = self._states(is_precise), self.data
        source, weights = states.for_kernels(), self._table(self.problem.widen(theta))
        rows = data.successors, self.ratios, self.decays, data.rewards

        def work(piece: tuple[int, int]) -> np.ndarray:
            out, own, gamma = np.zeros_like(weights), runs[slice(*piece)], float(self.problem.gamma)
            scratch = states.scratch()
            td_sums(
                source, self.blocks, *rows, reward_weight, gamma, weights, own, faded, scratch, out
            )
            return out

        count = int(np.diff(runs).sum())
        self.rows_touched += count
        pieces = ranges(len(runs), min(2 * (count * self.d // (2 * PIECE_ENTRIES)), MOST_PIECES))
        total = reduce(operator.iadd, thread_map(work, pieces))
        return self._vector(total) / count + self.ridges * theta

    def transposed_times(self, y: np.ndarray) -> np.ndarray:
        """Aᵀy, in two precise passes."""
        weights = self.ratios * self.block.along_traces(self.values(y[:, None], True)[0][:, 0])
        owed = np.bincount(
            self.data.successors, weights * self.block.discounts, len(self.states.rows)
        )
        factors = -owed[:, None] * self.blocks.onward
        factors[: self.n] += weights[:, None] * self.blocks.taken
        return self._vector(self._states(True).sums(factors).T) / self.n + self.ridges * y

    def values(
        self, vectors: np.ndarray, is_precise: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's φ·v and γ_t φ'·v, for each column v."""
        self.rows_touched += self.n
        return self._values([self.problem.widen(each) for each in vectors.T], is_precise)

    def features(
        self, rows: np.ndarray, are_next: bool = False, is_precise: bool = False
    ) -> np.ndarray:
        """Of the rows' states or next states, over all blocks and not yet `whitened`."""
        places = self.data.successors[rows] if are_next else rows
        states = self._states(is_precise)[places].formed()
        numbers = (self.blocks.onward if are_next else self.blocks.taken)[places]
        is_plain = len(self.blocks.leads) == 1
        return states if is_plain else side_by_side(states, numbers, self.blocks.leads)

    def whitened(self, columns: np.ndarray) -> np.ndarray:
        """From columns like the rows of `features`, to the problem's visited features."""
        if feature_map := self.states.feature_map:
            blocks = np.split(columns, np.cumsum(self.blocks.leads)[:-1])
            columns = np.concatenate([feature_map.unfold(block) for block in blocks])
        return columns if len(columns) == self.d else columns[self.columns[self.problem.visited]]

    def folded(self, theta: np.ndarray) -> np.ndarray:
        """The weights that give θ's values from `features`."""
        table = self._table(self.problem.widen(theta))
        return np.concatenate(
            [row[:lead] for row, lead in zip(table, self.blocks.leads, strict=True)]
        )

    def reach(self, faded: float) -> int:
        """About how many rows a trace takes to fade so far."""
        decay = self.problem.gamma * self.problem.lam
        longest = self.problem.episodes.survey.longest_episode
        rows = math.log(faded) / math.log(decay) if 0 < decay < 1 else decay * longest
        return max(min(math.ceil(rows), longest), 1)

    def count_outside(self, span: Span) -> int:
        """The next states that lie outside the span of the rows."""
        problem = self.problem
        probe = np.random.default_rng(0).standard_normal(problem.d) / problem.rows.recipe.scales
        probe[problem.visited] -= span.project(probe[problem.visited])
        return int((np.abs(self._values([probe], True)[1]) > OUTSIDE).sum())

    def _states(self, is_precise: bool) -> Unformed:
        return self.states.in_double() if is_precise else self.states

    def _values(self, vectors: list[np.ndarray], is_precise: bool) -> tuple[np.ndarray, np.ndarray]:
        states, (_, taken, onward) = self._states(is_precise), self.blocks
        precision = np.float64 if is_precise else states.precision
        here: np.ndarray = np.empty((self.n, len(vectors)), precision)
        there: np.ndarray = np.empty((len(onward), len(vectors)), precision)
        tables: np.ndarray = np.array([self._table(each) for each in vectors], precision).T

        # Each state's values are summed over the blocks at once, so that they are never all held.
        def add(places: slice, features: np.ndarray) -> None:
            values = (features @ weights).reshape(len(features), *tables.shape[1:])
            there[places] = np.einsum("ij,ijk->ik", onward[places], values)
            here[places] = np.einsum("ij,ijk->ik", taken[places], values[: len(taken[places])])

        weights = tables.reshape(len(tables), -1)
        states.each_block(add)
        there = there[self.data.successors]
        there *= self.block.discounts[:, None]
        return here, there

    def _table(self, wide: np.ndarray) -> np.ndarray:
        table = np.zeros((len(self.blocks.leads), self.states.width))
        table.flat[self._places] = wide
        feature_map = self.states.feature_map
        return np.ascontiguousarray(feature_map.fold(table.T).T) if feature_map else table

    def _vector(self, table: np.ndarray) -> np.ndarray:
        table = self.states.feature_map.unfold(table.T).T if self.states.feature_map else table
        return table.flat[self._places[self.problem.visited]]
