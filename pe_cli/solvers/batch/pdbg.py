"""The primal-dual batch gradient method."""

import numpy as np

from pe_cli.solvers.batch.base import BatchSolver

POWER_ITERATIONS = 6


class Pdbg(BatchSolver):
    damping = 0.01

    def take_epoch(self) -> np.ndarray:
        steps = np.array(self.control.steps)[:, None]
        return self.x - steps * self.with_gains(self.gradient(self.x))

    def guess_steps(self) -> tuple[float, ...]:
        """It is stable while σ_w λ_max(C) < 2 and σ_θ λ_max(AᵀC⁺A + ρ) < 1, or thereabouts."""
        zeros, roots = np.zeros(self.problem.d), np.sqrt(self.with_gains(np.ones_like(self.x)))

        def gradient(theta: np.ndarray, w: np.ndarray) -> np.ndarray:
            """In the units in which all features take equal steps."""
            return roots * self.linear_gradient(roots * np.array([theta, w]))

        theta = top = np.random.default_rng(0).uniform(-0.5, 1, self.problem.d)
        curvature = 0.0
        for _ in range(POWER_ITERATIONS):
            top = gradient(zeros, top / np.linalg.norm(top))[1]
            w = gradient(theta / np.linalg.norm(theta), zeros)[1]
            if length := np.linalg.norm(w):
                theta, stretched = gradient(zeros, w / length)
                # wᵀC⁺w is at least ‖w‖⁴ / wᵀCw.
                curvature = max(curvature, length**3 / (w @ stretched))
        largest = float(np.linalg.norm(top))
        return 0.5 / (max(curvature, 1e-6 * largest) + self.problem.reg), 1 / largest
