"""The online methods that stay stable off-policy: GTD2, TDC and TDRC."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from pe_cli.objective.block import Block
from pe_cli.objective.problem import Problem
from pe_cli.solvers.base import Draws
from pe_cli.solvers.online.base import OnlineSolver
from pe_cli.solvers.saddle_point import SaddlePoint
from pe_cli.solvers.settings import SolverSettings
from pe_kernels.shrink import scratch_for
from pe_kernels.td import tdc_steps


class Gtd2(OnlineSolver):
    STATE = {"point": "point"}
    has_dual = True

    def __init__(self, problem: Problem, settings: SolverSettings, draws: Draws) -> None:
        super().__init__(problem, settings, draws)
        self.point = SaddlePoint(problem)
        self.begin()

    def guess_steps(self) -> tuple[float, ...]:
        # Nothing damps the noise here, so it keeps further from the edge than SAGA does.
        step, dual_step = self.sizes().saddle_steps(self.problem.reg)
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
    STATE = {"weights": "weights", "scalars": "scalars"}
    has_dual = True
    dual_reg: ClassVar[float] = 0.0

    def __init__(self, problem: Problem, settings: SolverSettings, draws: Draws) -> None:
        super().__init__(problem, settings, draws)
        self.weights = problem.new_weights(2)
        self.alive = scratch_for(problem.d) if self.dual_reg else None
        self.begin()

    def guess_steps(self) -> tuple[float, ...]:
        sizes = self.sizes()
        return 0.2 / sizes.td_size(), 0.1 / max(sizes.td_size(), sizes.typical(sizes.phi_square))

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

    def __init__(self, problem: Problem, settings: SolverSettings, draws: Draws) -> None:
        super().__init__(
            problem, replace(settings, dual_step=settings.dual_step or settings.step), draws
        )

    def guess_steps(self) -> tuple[float, ...]:
        # The −σ_w w term does not scale with the features, and needs σ_w well below 1.
        sizes = self.sizes()
        return (0.2 / (max(sizes.td_size(), sizes.typical(sizes.phi_square)) + 0.4),) * 2
