"""Temporal-difference learning."""

import numpy as np

from pe_cli.objective.block import Block
from pe_cli.objective.problem import Problem
from pe_cli.solvers.base import Draws
from pe_cli.solvers.online.base import OnlineSolver
from pe_cli.solvers.settings import SolverSettings
from pe_kernels.td import td_steps


class Td(OnlineSolver):
    STATE = {"weights": "weights"}
    needs_on_policy = True

    def __init__(self, problem: Problem, settings: SolverSettings, draws: Draws) -> None:
        super().__init__(problem, settings, draws)
        self.weights = problem.new_weights(2)
        self.begin()

    def guess_steps(self) -> tuple[float, ...]:
        return (0.5 / self.sizes().td_size(),)

    def begin(self) -> None:
        self.weights[0], self.weights[1] = self.problem.start, np.zeros(self.problem.d)

    def take(self, block: Block, order: np.ndarray, schedule: np.ndarray | None) -> None:
        rewards, (step,) = block.data.rewards, self.step_sizes
        flat, drift = self.weights.flat, np.zeros(1)
        td_steps(block.rows, block.trace_rows, order, flat, drift, rewards, step, schedule)

    def theta(self) -> np.ndarray:
        return self.weights[0]
