"""When a run is over, and when it is worth scoring."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from pe_cli.objective.problem import Problem
from pe_cli.solvers.base import Solver
from pe_cli.solvers.scoring import Score
from pe_cli.solvers.settings import SolverSettings
from pe_cli.system.state import Stateful

DEFAULT_TOLERANCE = {"gap": 1e-8, "residual": 1e-4}
# The default budget: all of MOST_EPOCHS on small data, and otherwise about this much work.
MOST_EPOCHS, LEAST_EPOCHS, SMALL_DATA, BUDGET_ENTRIES = 100_000, 1000, 8e6, 1e11

# A run has stalled if, from this epoch on, doubling its length gains less than this share.
STALL_EPOCHS, STALL_GAIN = 512, 0.01

# The solver works this many times the cost of a score between two scores.
WORK_PER_SCORE = 6
# What Python adds to each score and to each unit of work, counted in feature entries.
OVERHEAD = 5e4
# A short run is scored at every epoch: more of them if scores are cheap.
CHEAP_SCORE, EARLY_EPOCHS_IF_CHEAP, EARLY_EPOCHS = 1e6, 100, 3

# The values' size counts as at most this many times their spread, down to LEAST_SIZE of it.
MOST_SPREADS = 30.0
LEAST_SIZE = 1e-6


def telling_sizes(sizes: np.ndarray, spreads: np.ndarray | float) -> np.ndarray:
    """What to judge the values' errors by. A constant in the rewards makes the values large, while
    their differences are what is used."""
    return np.clip(MOST_SPREADS * spreads, LEAST_SIZE * sizes, sizes)


@dataclass(frozen=True)
class Goal:
    """A tolerance with its budgets, or else a fixed number of epochs."""

    criterion: str | None
    tol: float | None
    max_epochs: int
    max_seconds: float | None

    @classmethod
    def of(cls, settings: SolverSettings, problem: Problem) -> Self:
        criterion = "gap" if settings.asks_for_the_gap else settings.criterion
        if settings.epochs is not None:
            return cls(None, None, settings.epochs, None)
        if not criterion and settings.algorithm.is_online:
            return cls(None, None, 1, None)
        criterion = criterion or ("gap" if problem.route.name else "residual")
        entries = problem.n * problem.rows.row_entries
        budget = (
            MOST_EPOCHS if entries <= SMALL_DATA else max(LEAST_EPOCHS, BUDGET_ENTRIES / entries)
        )
        tol = DEFAULT_TOLERANCE[criterion] if settings.tol is None else settings.tol
        return cls(criterion, tol, settings.max_epochs or int(budget), settings.max_seconds)

    def figure(self, score: Score) -> float | None:
        return getattr(score, self.criterion) if self.criterion else None

    def is_met(self, score: Score) -> bool:
        figure = self.figure(score)
        return figure is not None and self.tol is not None and figure <= self.tol


class StallWatch(Stateful):
    """Compares the best figure of epochs (E, 2E] with that of (E/2, E], for E a power of two."""

    STATE = {"boundary": "boundary", "earlier": "earlier", "best": "best"}

    def __init__(self) -> None:
        self.boundary, self.earlier, self.best = STALL_EPOCHS // 4, math.inf, math.inf

    def has_stalled(self, epoch: float, figure: float) -> bool:
        self.best = min(self.best, figure)
        if epoch < self.boundary:
            return False
        is_flat = (1 - STALL_GAIN) * self.earlier <= self.best <= 2 * self.earlier
        stalled = self.boundary >= STALL_EPOCHS and is_flat
        self.boundary, self.earlier, self.best = 2 * self.boundary, self.best, math.inf
        return stalled


class ScoreSchedule(Stateful):
    """By counted work, not by the clock, so that the same run always stops at the same epoch."""

    STATE = {"work_done": "work_done", "units": "units"}

    def __init__(self, cost: float) -> None:
        self.cost = cost + OVERHEAD
        self.early_epochs = EARLY_EPOCHS_IF_CHEAP if cost <= CHEAP_SCORE else EARLY_EPOCHS
        self.work_done, self.units = 0.0, 0

    def is_due(self, solver: Solver) -> bool:
        """Ask once after each unit of work."""
        self.units += 1
        every = solver.settings.log_every
        if every and solver.at_episode_end and solver.episodes % every == 0:
            return True
        work = solver.work + OVERHEAD * self.units
        is_early = solver.epoch <= self.early_epochs
        if solver.epoch % 1 or (
            work - self.work_done < WORK_PER_SCORE * self.cost and not is_early
        ):
            return False
        self.work_done = work
        return True
