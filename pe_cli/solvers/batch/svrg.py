"""SVRG on the saddle point."""

from typing import Any

import numpy as np

from pe_cli.solvers.batch.stochastic import StochasticSolver


class Svrg(StochasticSolver):
    def take_epoch(self) -> np.ndarray:
        return self.x + self.move(self.gradient(self.x))

    def move(self, gradient: np.ndarray) -> np.ndarray:
        """How far an epoch goes from a snapshot that has this gradient. It is linear in it."""
        self.point.start(drift=self.with_gains(gradient))
        self.take_steps()
        return self.point.x()

    def resolved(self) -> dict[str, Any]:
        return super().resolved() | {"inner": self.epoch_steps}
