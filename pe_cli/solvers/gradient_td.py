"""The online methods that stay stable off-policy: GTD2, TDC and TDRC."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from pe_cli.solvers.base import Draws, Tuning
from pe_cli.solvers.batch import saddle_steps_for
from pe_cli.solvers.block import Block
from pe_cli.solvers.online import OnlineSolver
from pe_cli.solvers.problem import Problem
from pe_cli.solvers.saddle_point import SaddlePoint
from pe_cli.solvers.td import td_size
from pe_kernels.shrink import scratch_for
from pe_kernels.td import tdc_steps


class Gtd2(OnlineSolver):
    STATE = ("point",)
    has_dual = True

    def __init__(self, problem: Problem, tuning: Tuning, draws: Draws) -> None:
        super().__init__(problem, tuning, draws)
        self.point = SaddlePoint(problem)
        self.begin()

    def guess_steps(self) -> tuple[float, ...]:
        # Nothing damps the noise here, so it keeps further from the edge than SAGA does.
        step, dual_step = saddle_steps_for(self.sizes(), self.problem.reg)
        return step / 2, dual_step / 4

    def begin(self) -> None:
        zeros = np.zeros((2, self.problem.d))
        self.point.start(np.array([self.problem.start, zeros[0]]), zeros)

    def take(self, block: Block, order: np.ndarray, schedule: np.ndarray | None) -> None:
        self.point.take(
            block, order, self.step_sizes, rewards=block.data.rewards, schedule=schedule
        )

    def theta(self) -> np.ndarray:
        return self.point.x()[0]

    def dual(self) -> np.ndarray:
        return self.point.x()[1]


class Tdc(OnlineSolver):
    STATE = ("weights", "scalars")
    has_dual = True
    dual_reg: ClassVar[float] = 0.0

    def __init__(self, problem: Problem, tuning: Tuning, draws: Draws) -> None:
        super().__init__(problem, tuning, draws)
        self.weights = problem.new_weights(2)
        self.alive = scratch_for(problem.d) if self.dual_reg else None
        self.begin()

    def guess_steps(self) -> tuple[float, ...]:
        sizes = self.sizes()
        return 0.2 / td_size(sizes), 0.1 / max(td_size(sizes), sizes.typical(sizes.phi))

    def begin(self) -> None:
        self.weights[0], self.weights[1] = self.problem.start, np.zeros(self.problem.d)
        self.scalars = np.ones(1)

    def take(self, block: Block, order: np.ndarray, schedule: np.ndarray | None) -> None:
        step, dual_step = self.step_sizes
        tdc_steps(
            block.rows,
            block.trace_rows,
            order,
            self.weights.flat,
            self.scalars,
            block.data.rewards,
            step,
            dual_step,
            self.problem.lam,
            self.dual_reg,
            schedule,
            self.alive,
        )

    def theta(self) -> np.ndarray:
        return self.weights[0]

    def dual(self) -> np.ndarray:
        return self.scalars[0] * self.weights[1]


class Tdrc(Tdc):
    dual_reg = 1.0

    def __init__(self, problem: Problem, tuning: Tuning, draws: Draws) -> None:
        super().__init__(problem, replace(tuning, dual_step=tuning.dual_step or tuning.step), draws)

    def guess_steps(self) -> tuple[float, ...]:
        # The −σ_w w term does not scale with the features, and needs σ_w well below 1.
        sizes = self.sizes()
        return (0.2 / (max(td_size(sizes), sizes.typical(sizes.phi)) + 0.4),) * 2
