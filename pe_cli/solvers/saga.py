"""SAGA on the saddle point."""

import numpy as np

from pe_cli.solvers.base import Draws, Tuning
from pe_cli.solvers.batch import BatchSolver
from pe_cli.solvers.problem import Problem
from pe_cli.solvers.saddle_point import SaddlePoint


class Saga(BatchSolver):
    STATE = ("point", "table")
    bytes_per_row = 16

    def __init__(self, problem: Problem, tuning: Tuning, draws: Draws) -> None:
        super().__init__(problem, tuning, draws)
        self.epoch_steps = problem.n
        self.point = SaddlePoint(problem)
        self.table: np.ndarray | None = None

    def take_epoch(self) -> np.ndarray:
        mean = None
        if self.table is None:
            self.table = np.empty(self.problem.n * (2 if self.block.decays is None else 3))
            mean = self.gradient(self.x, self.table) - [[self.problem.reg], [0]] * self.x
        self.point.start(self.x, mean)
        for order in self.batches(self.epoch_steps):
            self.point.take(self.block, order, self.control.steps, table=self.table)
        return self.point.x()

    def on_rollback(self) -> None:
        self.table = None
