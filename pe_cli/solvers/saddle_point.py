"""The lazily scaled (θ, w) that `saddle_steps` works on."""

import numpy as np

from pe_cli.objective.block import Block
from pe_cli.objective.problem import Problem
from pe_cli.system.state import Stateful
from pe_kernels.saddle import saddle_steps
from pe_kernels.shrink import scratch_for


class SaddlePoint(Stateful):
    STATE = {"weights": "weights", "scalars": "scalars"}

    def __init__(self, problem: Problem) -> None:
        self.weights, self.reg = problem.new_weights(4), problem.reg
        self.scalars = np.array([1.0, 0.0, 0.0])
        self.alive = scratch_for(problem.d) if problem.reg else None

    def start(self, x: np.ndarray | None = None, drift: np.ndarray | None = None) -> None:
        """Begin at x, or at zero, and with a new mean gradient if one is given."""
        for half in (0, 1):
            self.weights[2 * half] = np.zeros(self.weights.d) if x is None else x[half]
            if drift is not None:
                self.weights[2 * half + 1] = drift[half]
        self.scalars[:] = 1, 0, 0

    def x(self) -> np.ndarray:
        scale, drift, dual_drift = self.scalars
        return self.weights.mix(np.array([[scale, -drift, 0, 0], [0, 0, 1, -dual_drift]]))

    def take(
        self,
        block: Block,
        order: np.ndarray,
        steps: list[float],
        table: np.ndarray | None = None,
        rewards: np.ndarray | None = None,
        schedule: np.ndarray | None = None,
        gains: np.ndarray | None = None,
        boosts: np.ndarray | None = None,
    ) -> None:
        step, dual_step = steps
        saddle_steps(
            block.rows,
            block.trace_rows,
            order,
            self.weights.flat,
            self.scalars,
            table,
            rewards,
            step,
            dual_step,
            self.reg,
            schedule,
            self.alive,
            gains,
            boosts,
        )
