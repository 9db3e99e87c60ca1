"""Transitions in the form that kernels take, and the sum of their gradients."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from pe_cli.data.matrices import Csr, Dense, FeatureMatrix
from pe_cli.data.transitions import Transitions
from pe_cli.linalg.recurrence import decayed_sums
from pe_cli.objective.traces import build_traces
from pe_cli.system.threads import thread_map
from pe_kernels.clock import work_clock
from pe_kernels.layout import Matrix, Rows, Weights

# A thread's share of a gradient must outweigh starting it, and adding up its d results.
PIECE_ENTRIES = 1 << 18
PIECE_ENTRIES_PER_FEATURE = 32
MOST_PIECES = 32


@dataclass(frozen=True)
class Block:
    data: Transitions
    gamma: float
    lam: float
    scales: np.ndarray  # each column's largest magnitude
    carry: np.ndarray | None = None  # what an open episode's earlier rows add to z_0
    patches: Csr | None = None  # next states numbered on from `data.states`

    @property
    def n(self) -> int:
        return self.data.n

    @property
    def d(self) -> int:
        return self.data.states.shape[1]

    @cached_property
    def rows(self) -> Rows:
        data = self.data
        patches = None if self.patches is None else self.patches.for_kernels()
        states, count = data.states.for_kernels(), len(data.states)
        return Rows(states, data.successors, data.ratios, patches, count, self.gamma)

    @property
    def discounts(self) -> np.ndarray:
        return np.where(self.data.terminals, 0.0, self.gamma)

    @property
    def ratios(self) -> np.ndarray:
        return np.broadcast_to(1.0, self.n) if self.data.ratios is None else self.data.ratios

    @cached_property
    def decays(self) -> np.ndarray | None:
        """The factors in z_t = φ_t + decays[t] z_{t−1}, where z_{−1} is `carry`. None if λ = 0."""
        if not self.lam * self.gamma:
            return None
        onward = self.gamma * self.lam * self.ratios[:-1] * ~self.data.ends[:-1]
        decays = np.concatenate(([float(self.carry is not None)], onward))
        return decays if self.data.inherits is None else decays * self.data.inherits

    @cached_property
    def traces(self) -> FeatureMatrix | None:
        """The matrix whose row t is z_t. None if λ = 0."""
        if self.decays is None:
            return None
        carry = np.zeros(self.d) if self.carry is None else self.carry.copy()
        return build_traces(self.data.states, self.decays, self.ratios, self.scales, carry)

    def dense_traces(self) -> np.ndarray:
        """As `traces`, of dense rows, but without loading Numba."""
        rows = self.data.states.algebra()[: self.n]
        return rows if self.decays is None else decayed_sums(self.decays, rows, self.carry)

    @cached_property
    def trace_rows(self) -> Matrix | None:
        return None if self.traces is None else self.traces.for_kernels()

    def carry_out(self) -> np.ndarray | None:
        """The next block's `carry`."""
        if self.decays is None or self.data.ends[-1]:
            return None
        first = np.flatnonzero(self.decays == 0).max(initial=0)
        factors = np.append(self.decays[first:], self.gamma * self.lam * self.ratios[-1])
        inherited, *weights = np.cumprod(factors[::-1])[::-1]
        carry = self.data.states[first : self.n].algebra().T @ np.array(weights)
        return carry + inherited * self.carry if inherited else carry

    def column_squares(self) -> np.ndarray:
        return self.data.states[: self.n].column_squares()

    def products(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's φ·vector and u·vector."""
        values = self.data.states @ vector
        if self.patches is not None:
            values = np.concatenate([values, self.patches @ vector])
        return values[: self.n], values[: self.n] - self.discounts * values[self.data.successors]

    def along_traces(self, values: np.ndarray, carried: float = 0.0) -> np.ndarray:
        """Each row's z·vector, from its φ·vector and carry·vector."""
        if self.decays is None:
            return values
        with work_clock.paused():
            from pe_kernels.traces import accumulate

        column = values.reshape(-1, 1).copy()
        accumulate(self.decays, column, np.array([carried]))
        return column.ravel()

    def with_next_states(self, rows: np.ndarray, states: sparse.csr_array) -> "Block":
        """The block with the next states of `rows`, which must be extra states, replaced."""
        data = self.data
        if data.states.is_dense:
            dense = data.states.algebra().copy()
            dense[data.successors[rows]] = states.toarray()
            return replace(self, data=replace(data, states=Dense(dense)))
        successors = data.successors.copy()
        successors[rows] = data.states.shape[0] + np.arange(len(rows))
        return replace(self, data=replace(data, successors=successors), patches=Csr(states))

    def gradient(
        self,
        theta: np.ndarray,
        w: np.ndarray,
        reward_weight: float = 1.0,
        table: np.ndarray | None = None,
    ) -> np.ndarray:
        """Σ_t (−A_tᵀ w, A_t θ − `reward_weight` b_t + C_t w), as (2, d), and SAGA's table."""
        with work_clock.paused():
            from pe_kernels.gradient import gradient_sums

        rows, decays, rewards = self.rows, self.decays, self.data.rewards
        dense = self.data.states.is_dense
        weights = Weights(dense, self.d, 2)
        weights[0], weights[1] = theta, w
        scalars = np.empty(0 if decays is None else 3 * self.n) if table is None else table
        before = 0.0 if self.carry is None else float(self.carry @ w)

        def work(piece: tuple[int, int]) -> tuple[Weights, float]:
            out = Weights(dense, self.d, 2)
            return out, gradient_sums(
                rows,
                decays,
                rewards,
                reward_weight,
                weights.flat,
                *piece,
                before,
                scalars,
                out.flat,
            )

        results = thread_map(work, self._pieces)
        total, carried = next(results)
        for out, _ in results:
            total.flat += out.flat
        sums = total.vectors()
        if self.carry is not None:
            sums[1] += carried * self.carry
        return sums

    @cached_property
    def _pieces(self) -> list[tuple[int, int]]:
        """Ranges of rows that no trace runs across. A power of two shares out evenly."""
        entries = self.data.states.entries
        affordable = max(
            entries // (PIECE_ENTRIES_PER_FEATURE * self.d), 1 + (entries > 8 * self.d)
        )
        wanted = max(min(entries // PIECE_ENTRIES, affordable, MOST_PIECES), 1)
        cuts = np.linspace(0, self.n, 2 ** (wanted.bit_length() - 1) + 1).astype(int)
        if self.decays is not None:
            breaks = np.concatenate(([0], np.flatnonzero(self.decays == 0), [self.n]))
            cuts = breaks[np.searchsorted(breaks, cuts)]
        return list(pairwise(np.unique(cuts).tolist()))
