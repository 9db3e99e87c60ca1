"""Incremental LSTD."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from pe_cli.objective.block import Block
from pe_cli.objective.problem import Problem
from pe_cli.solvers.base import Draws
from pe_cli.solvers.online.base import OnlineSolver
from pe_cli.solvers.settings import SolverSettings
from pe_cli.system.machine import free_memory, require_memory
from pe_kernels.assemble import Accumulator
from pe_kernels.ilstd import ilstd_steps
from pe_kernels.ilstd_matrix import Backlog, Columns, clear_backlog, count_steps, file_steps
from pe_kernels.tournament import tournament_of

# The default step is μ_j / max(M_jj, (‖M e_j‖₁ + DAMPING Σ_t q_t ‖z_t‖₁ |φ_tj|) / boldness).
# M_jj alone suits a table, but diverges where features overlap. The column's norm covers that, and
# the sum covers columns in which φ and φ' nearly cancel. With k features on at once the norm is k
# times too careful, so the boldness is √k, up to a limit.
DAMPING, MOST_BOLDNESS = 0.2, 4.0
# Each stretch begins by bringing all of M up to date, so it has this many entries for each that a
# trace has, times d, within these bounds. A longer one would push the backlog out of the cache.
STRETCH_FACTOR, STRETCH_ENTRIES = 6, (1 << 19, 1 << 22)


class Ilstd(OnlineSolver):
    STATE = {
        "weights": "weights",
        "mu": "mu",
        "masses": "masses",
        "spans": "spans",
        "rows": "rows",
        "values": "values",
        "diagonal": "diagonal",
        "seen": "seen",
        "last_order": "last_order",
        "cursors": "cursors",
    }
    needs_on_policy = True

    def __init__(self, problem: Problem, settings: SolverSettings, draws: Draws) -> None:
        self.boldness = 1.0
        super().__init__(problem, settings, draws)
        self.descents = settings.descents or 1
        entries = STRETCH_FACTOR * problem.d * problem.rows.trace_entries
        entries = np.clip(entries, *STRETCH_ENTRIES)
        self.stretch_steps = max(1, int(entries / max(problem.rows.row_entries, self.descents)))
        if problem.rows.row_entries > problem.d / 2:
            require_memory(36.0 * problem.d**2, "iLSTD's matrix M", "Use td or auto.")
        self.total = Accumulator(np.zeros(problem.d), np.zeros(problem.d, np.uint8))
        self.touched = np.empty(problem.d + 1, np.uint32)
        self.begin()

    def guess_steps(self) -> tuple[float, ...]:
        sizes = self.sizes()
        overlap = sizes.mean(sizes.phi_sum**2) / sizes.mean(sizes.phi_square)
        self.boldness = min(overlap**0.5, MOST_BOLDNESS)
        return (1.0,)

    def begin(self) -> None:
        d = self.problem.d
        self.weights, self.mu = self.problem.start.copy(), np.zeros(d)
        self.masses = None if self.settings.step else np.zeros(d)
        # M's columns, as `Columns` describes. The arrays are views of the part of a pool in use.
        self.spans = np.zeros((d, 3), np.int64)
        self.rows, self.values = np.empty(0, np.uint32), np.empty(0)
        self.diagonal = np.zeros(d)
        self.seen = np.empty(0, np.int64)
        self._pool = self.rows, self.values
        # The last stretch's rows, and how far each column has taken them in. A run that ends
        # never needs the rest.
        self.last_order, self.cursors = np.empty(0, np.uint32), np.empty(0, np.uint32)
        self._last: tuple[Block, Backlog] | None = None

    def advance(self) -> None:
        if len(order := self.last_order):
            if not self._last:  # it was resumed
                block, _ = self.block_at((self.position - 1) % self.problem.n)
                self._last = block, self._backlog(block, order)._replace(cursors=self.cursors)
            left, backlog = self._last[0].trace_rows or self._last[0].rows.states, self._last[1]
            self._with_room(
                backlog,
                lambda columns, start: clear_backlog(
                    left, order, columns, backlog, self.total, self.touched, start
                ),
            )
            self._last = None
        super().advance()

    def take(self, block: Block, order: np.ndarray, schedule: np.ndarray | None) -> None:
        backlog = self._backlog(block, order)
        mu = tournament_of(self.mu, 2 * self.problem.d + block.data.states.widest_row)
        choices = self._choices(block, order) if self.settings.select == "random" else None

        def steps(columns: Columns, start: int) -> int:
            return ilstd_steps(
                block.rows,
                block.trace_rows or block.rows.states,
                order,
                block.data.rewards,
                self.descents,
                choices,
                self.step_sizes[0],
                schedule,
                self.masses,
                1.0 if self.retreats else DAMPING,
                self.boldness,
                self.weights,
                mu,
                columns,
                backlog,
                self.total,
                self.touched,
                start,
            )

        self._with_room(backlog, steps)
        self.mu = mu.values[: self.problem.d]
        self.last_order, self.cursors, self._last = order, backlog.cursors, (block, backlog)

    def theta(self) -> np.ndarray:
        return self.weights.copy()

    def resolved(self) -> dict[str, Any]:
        rule = {} if self.settings.step else {"step": None, "step_scale": self.step_sizes[0]}
        select = self.settings.select or "greedy"
        return super().resolved() | rule | {"descents": self.descents, "select": select}

    @property
    def work(self) -> float:
        return super().work * (self.problem.rows.trace_entries + 4 * self.descents)

    def _with_room(self, backlog: Backlog, work: Callable[[Columns, int], int]) -> None:
        """`work` starts where it is told to, and returns where M ran short of room, or −1."""
        used, place = np.array([len(self.rows)]), 0
        while place >= 0:
            if used[0] + self.problem.d > len(self._pool[0]):
                self._grow(len(backlog.steps))
            place = work(Columns(self.spans, *self._pool, self.diagonal, used), place)
            self.rows, self.values = self._pool[0][: used[0]], self._pool[1][: used[0]]

    def _backlog(self, block: Block, order: np.ndarray) -> Backlog:
        counts = np.zeros(self.problem.d, np.uint32)
        count_steps(block.rows, order, counts)
        cursors, size = counts.cumsum(dtype=np.uint32) - counts, int(counts.sum())
        backlog = Backlog(cursors, cursors.copy(), np.empty(size, np.uint32), np.empty(size))
        file_steps(block.rows, order, self.total.sums, backlog)
        return backlog

    def _choices(self, block: Block, order: np.ndarray) -> np.ndarray:
        """Each descent's feature, from those seen by then, listed as they first appeared."""
        by_feature = sparse.csc_array(block.data.states[order].algebra())
        fresh = np.diff(by_feature.indptr) > 0
        fresh[self.seen] = False
        features = np.flatnonzero(fresh)
        first_steps = by_feature.indices[by_feature.indptr[features]]
        counts = len(self.seen) + np.bincount(first_steps, minlength=len(order)).cumsum()
        self.seen = np.concatenate([self.seen, features[np.argsort(first_steps, kind="stable")]])
        counts = np.repeat(counts, self.descents)
        picks = (self.draws.fractions(len(counts)) * counts).astype(np.int64)
        # Before any feature is seen μ is zero, and any choice does nothing.
        return np.append(self.seen, 0)[picks]

    def _grow(self, updates: int) -> None:
        """Pages that are never touched cost nothing, so ask at once for all that may be needed."""
        problem, used = self.problem, len(self.rows)
        least = 2 * (used + problem.d)
        require_memory(12.0 * least, "iLSTD's matrix M", "Use td or auto, or a lower `lam`.")
        ample = min(2 * updates * problem.rows.trace_entries, 3 * problem.d**2, free_memory() / 48)
        size = least + int(ample)
        self._pool = np.zeros(size, np.uint32), np.zeros(size)
        self._pool[0][:used], self._pool[1][:used] = self.rows, self.values
