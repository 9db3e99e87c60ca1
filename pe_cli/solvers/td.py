"""TD, and its variance-reduced form."""

from typing import Any

import numpy as np

from pe_cli.solvers.base import Draws, Tuning
from pe_cli.solvers.batch import BatchSolver
from pe_cli.solvers.block import Block
from pe_cli.solvers.online import OnlineSolver
from pe_cli.solvers.problem import Problem
from pe_cli.solvers.row_sizes import RowSizes
from pe_kernels.td import td_steps


def td_size(sizes: RowSizes) -> float:
    """A TD step overshoots its own target once α is about 1 over this."""
    size = sizes.typical(sizes.ratio * np.sqrt(sizes.z * np.maximum(sizes.phi, sizes.u)))
    return size or sizes.typical(sizes.phi)


class Td(OnlineSolver):
    STATE = ("weights",)
    needs_on_policy = True

    def __init__(self, problem: Problem, tuning: Tuning, draws: Draws) -> None:
        super().__init__(problem, tuning, draws)
        self.weights = problem.new_weights(2)
        self.begin()

    def guess_steps(self) -> tuple[float, ...]:
        return (0.5 / td_size(self.sizes()),)

    def begin(self) -> None:
        self.weights[0], self.weights[1] = self.problem.start, np.zeros(self.problem.d)

    def take(self, block: Block, order: np.ndarray, schedule: np.ndarray | None) -> None:
        rewards, (step,) = block.data.rewards, self.step_sizes
        flat, drift = self.weights.flat, np.zeros(1)
        td_steps(block.rows, block.trace_rows, order, flat, drift, rewards, step, schedule)

    def theta(self) -> np.ndarray:
        return self.weights[0]


class TdSvrg(BatchSolver):
    has_dual = False

    def __init__(self, problem: Problem, tuning: Tuning, draws: Draws) -> None:
        super().__init__(problem, tuning, draws)
        self.weights = problem.new_weights(2)

    def guess_steps(self) -> tuple[float, ...]:
        return (0.5 / td_size(self.sizes()),)

    def most_cuts(self) -> float:
        # Off-policy it can diverge at any step, and endless cuts would only hide that.
        return 8 if self.problem.dataset.survey.off_policy else super().most_cuts()

    def take_epoch(self) -> np.ndarray:
        block, (step,), drift = self.block, self.control.steps, np.zeros(1)
        mean = self.gradient(self.x)[1]
        self.weights[0], self.weights[1] = np.zeros(len(mean)), mean
        for order in self.batches(self.epoch_steps):
            td_steps(
                block.rows, block.trace_rows, order, self.weights.flat, drift, None, step, None
            )
        return self.x + [[1], [0]] * (self.weights[0] - drift * mean)

    def resolved(self) -> dict[str, Any]:
        return super().resolved() | {"inner": self.epoch_steps}
