"""What the driver needs of a solver."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np

from pe_cli.objective.problem import Problem
from pe_cli.solvers.settings import SolverSettings
from pe_cli.system.state import Stateful

if TYPE_CHECKING:
    from pe_cli.objective.large_system import LargeSystem
    from pe_cli.solvers.preconditioned import Descent

# Steps to a kernel call: few enough for the row numbers to stay in the cache.
BATCH_STEPS = 1 << 17

Iterate: TypeAlias = tuple[np.ndarray, np.ndarray | None]  # θ, and w if there is one


class Draws(Protocol):
    """The driver's source of row numbers and of chance."""

    @property
    def in_file_order(self) -> bool: ...

    def rows(self, n: int, start: int, stop: int) -> np.ndarray:
        """The rows, out of n, for steps `start` to `stop` of an epoch."""

    def shuffle(self, n: int) -> np.ndarray:
        """One order of all the rows, the same each time."""

    def fractions(self, count: int) -> np.ndarray:
        """Uniform numbers in [0, 1)."""


class Solver(Stateful, ABC):
    STATE = {
        "epoch": "epoch",
        "steps": "steps",
        "rows_touched": "rows_touched",
        "episodes": "episodes",
    }

    def __init__(self, problem: Problem, settings: SolverSettings, draws: Draws) -> None:
        self.problem, self.settings, self.draws = problem, settings, draws
        self.epoch: float = 0
        self.steps = 0
        self.rows_touched = 0
        self.episodes = 0  # finished so far, by a method that walks through them
        self.at_episode_end = False
        self.system: LargeSystem | None = None  # if it builds one, for scoring to share
        self.descent: Descent | None = None  # likewise. It knows whether the values have settled

    @abstractmethod
    def advance(self) -> None:
        """Do one unit of work: an epoch, or a part of one that never crosses its end."""

    @abstractmethod
    def theta(self) -> np.ndarray:
        """A new array."""

    def dual(self) -> np.ndarray | None:
        return None

    def tidied(self, theta: np.ndarray, w: np.ndarray | None) -> Iterate:
        """An iterate of its own, as it should be scored and reported."""
        return theta, w

    def resolved(self) -> dict[str, Any]:
        """The settings in force, for the summary."""
        return {}

    def can_restore(self, state: dict[str, Any]) -> bool:
        """False for a checkpoint of another route, from which it has to start again."""
        return "preconditioned" not in state

    def retreat(self) -> bool:
        """The iterate has blown up: start again with smaller steps, if they are ours to change."""
        return False

    @property
    def work(self) -> float:
        """Feature entries handled so far. It schedules scoring, which a clock would make vary."""
        return self.rows_touched * (self.problem.rows.row_entries + 4)

    @property
    def would_go_on(self) -> bool:
        """True while more work pays, even though the tolerance is met."""
        return False

    @property
    def is_exhausted(self) -> bool:
        """True once more work would change nothing."""
        return False

    def batches(self, steps: int, among: int | None = None) -> Iterator[np.ndarray]:
        """The rows for one epoch of `steps` steps, which are counted as they are handed out."""
        size = max(BATCH_STEPS, self.problem.d)
        for start in range(0, steps, size):
            order = self.draws.rows(among or self.problem.n, start, min(start + size, steps))
            self.steps += len(order)
            self.rows_touched += len(order)
            yield order
