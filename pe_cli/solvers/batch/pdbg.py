"""The primal-dual batch gradient method."""

import numpy as np

from pe_cli.solvers.batch.base import BatchSolver

POWER_ITERATIONS = 6


class Pdbg(BatchSolver):
    def take_epoch(self) -> np.ndarray:
        return self.x - np.array(self.control.steps)[:, None] * self.gradient(self.x)

    def guess_steps(self) -> tuple[float, ...]:
        """It is stable while σ_w λ_max(C) < 2 and σ_θ λ_max(AᵀC⁺A + ρ) < 1, or thereabouts."""
        zeros = np.zeros(self.problem.d)
        theta = top = np.random.default_rng(0).uniform(-0.5, 1, self.problem.d)
        curvature = 0.0
        for _ in range(POWER_ITERATIONS):
            top = self.linear_gradient(np.array([zeros, top / np.linalg.norm(top)]))[1]
            w = self.linear_gradient(np.array([theta / np.linalg.norm(theta), zeros]))[1]
            if length := np.linalg.norm(w):
                theta, stretched = self.linear_gradient(np.array([zeros, w / length]))
                # wᵀC⁺w is at least ‖w‖⁴ / wᵀCw.
                curvature = max(curvature, length**3 / (w @ stretched))
        largest = float(np.linalg.norm(top))
        return 0.5 / (max(curvature, 1e-6 * largest) + self.problem.reg), 1 / largest
