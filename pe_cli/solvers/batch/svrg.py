"""SVRG on the saddle point."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pe_cli.objective.problem import Problem
from pe_cli.solvers.base import Draws
from pe_cli.solvers.batch.base import BatchSolver
from pe_cli.solvers.saddle_point import SaddlePoint
from pe_cli.solvers.settings import SolverSettings


class Svrg(BatchSolver):
    def __init__(self, problem: Problem, settings: SolverSettings, draws: Draws) -> None:
        super().__init__(problem, settings, draws)
        self.point = SaddlePoint(problem)

    def take_epoch(self) -> np.ndarray:
        return self.x + self.move(self.gradient(self.x), self.batches(self.epoch_steps))

    def move(self, gradient: np.ndarray, batches: Iterable[np.ndarray]) -> np.ndarray:
        """How far an epoch goes from a snapshot that has this gradient. It is linear in it."""
        self.point.start(drift=gradient)
        for order in batches:
            self.point.take(self.block, order, self.control.steps)
        return self.point.x()

    def resolved(self) -> dict[str, Any]:
        return super().resolved() | {"inner": self.epoch_steps}
