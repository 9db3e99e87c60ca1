"""TD with SVRG's variance reduction."""

from typing import Any

import numpy as np

from pe_cli.objective.problem import Problem
from pe_cli.solvers.base import Draws
from pe_cli.solvers.batch.base import BatchSolver
from pe_cli.solvers.settings import SolverSettings
from pe_kernels.td import td_steps


class TdSvrg(BatchSolver):
    has_dual = False

    def __init__(self, problem: Problem, settings: SolverSettings, draws: Draws) -> None:
        super().__init__(problem, settings, draws)
        self.weights = problem.new_weights(2)

    def guess_steps(self) -> tuple[float, ...]:
        return (0.5 / self.sizes().td_size(),)

    def most_cuts(self) -> float:
        # Off-policy it can diverge at any step, and endless cuts would only hide that.
        return 8 if self.problem.episodes.survey.off_policy else super().most_cuts()

    def take_epoch(self) -> np.ndarray:
        block, (step,), drift = self.block, self.control.steps, np.zeros(1)
        mean = self.gradient(self.x)[1]
        self.weights[0], self.weights[1] = np.zeros(len(mean)), mean
        for order in self.batches(self.epoch_steps):
            td_steps(
                block.rows, block.trace_rows, order, self.weights.flat, drift, None, step, None
            )
        theta, w = self.x
        return np.array([theta + (self.weights[0] - drift * mean), w])

    def resolved(self) -> dict[str, Any]:
        return super().resolved() | {"inner": self.epoch_steps}
