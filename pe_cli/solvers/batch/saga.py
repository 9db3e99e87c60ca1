"""SAGA on the saddle point."""

import numpy as np

from pe_cli.objective.problem import Problem
from pe_cli.solvers.base import Draws
from pe_cli.solvers.batch.stochastic import StochasticSolver
from pe_cli.solvers.settings import SolverSettings


class Saga(StochasticSolver):
    STATE = {"point": "point", "table": "table"}
    bytes_per_row = 16

    def __init__(self, problem: Problem, settings: SolverSettings, draws: Draws) -> None:
        super().__init__(problem, settings, draws)
        self.epoch_steps = problem.n
        self.table: np.ndarray | None = None

    def take_epoch(self) -> np.ndarray:
        mean = None
        if self.table is None:
            self.table = np.empty(self.problem.n * (2 if self.block.decays is None else 3))
            # The kernel applies ρθ exactly, so the table's mean leaves it out.
            primal, dual = self.gradient(self.x, self.table)
            mean = self.with_gains(np.array([primal - self.problem.reg * self.x[0], dual]))
        self.point.start(self.x, mean)
        self.take_steps(self.table)
        return self.point.x()

    def on_rollback(self) -> None:
        self.table = None
