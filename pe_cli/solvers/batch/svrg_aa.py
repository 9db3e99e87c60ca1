"""SVRG with Anderson acceleration across epochs."""

from typing import Any

import numpy as np

from pe_cli.linalg.arnoldi import Arnoldi
from pe_cli.objective.problem import Problem
from pe_cli.solvers.base import Draws
from pe_cli.solvers.batch.svrg import Svrg
from pe_cli.solvers.settings import SolverSettings
from pe_cli.system.machine import require_memory

MOST_MEMORY, LEAST_MEMORY = 600, 20
HISTORY_NUMBERS = 1 << 25
# A mildly unstable epoch does no harm here. One that stretches a vector this much does.
MOST_STRETCH = 30.0
ROUNDING = 1e-14


class SvrgAa(Svrg):
    """Over one fixed shuffle an epoch is an affine map g, and the solution is its fixed point.

    Anderson's method then gives g(x), for the x in the span of past epochs that minimises
    ‖g(x) − x‖. That x is GMRES's, so it is computed in GMRES's stable form.
    """

    STATE = {"history": "history", "origin": "origin", "is_growing": "is_growing"}
    bytes_per_row = 20
    damping = None  # one shuffle has each row once

    def __init__(self, problem: Problem, settings: SolverSettings, draws: Draws) -> None:
        super().__init__(problem, settings, draws)
        self.order = draws.shuffle(problem.n)
        memory = min(MOST_MEMORY, max(LEAST_MEMORY, HISTORY_NUMBERS // self.x.size), self.x.size)
        require_memory(8.0 * (memory + 1) * self.x.size, "svrg-aa's history", "Use saga or auto.")
        self.history = Arnoldi(self.x.size, memory)
        self.origin = self.x
        self.is_growing = False

    def advance(self) -> None:
        while not (self._extend() if self.is_growing else self._restart()):
            self.is_growing = False
        history = self.history
        best = self.origin + history.solution().reshape(self.x.shape)
        self.x = best + history.residual().reshape(self.x.shape)
        # Past rounding, the history would only fit noise.
        self.is_growing &= bool(history.remaining > ROUNDING * np.linalg.norm(best))
        if not self.is_growing:
            self.origin = best
        self.epoch += 1

    def _restart(self) -> bool:
        gradient = self.gradient(self.origin)
        move = self.move(gradient)
        is_untried = self.control.is_active and not self.epoch
        if is_untried and not self.control.accepts_gradient(
            gradient, self.gradient(self.origin + move)
        ):
            return False
        self.history.begin(move.ravel())
        self.is_growing = True
        return True

    def _extend(self) -> bool:
        direction = self.history.direction.reshape(self.x.shape)
        move = self.move(self.linear_gradient(direction))
        stretch = float(np.linalg.norm(direction + move))
        if self.control.is_active and not self.control.within(stretch**2, MOST_STRETCH**2):
            self.origin = self.origin + self.history.solution().reshape(self.x.shape)
            return False
        if not np.isfinite(stretch):
            self.origin = self.origin + move  # so that the run is seen to diverge
        self.is_growing = self.history.add(-move.ravel())
        return True

    def take_steps(self, table: np.ndarray | None = None) -> None:
        for start in range(0, self.epoch_steps, len(self.order)):
            order = self.order[: self.epoch_steps - start]
            self.steps += len(order)
            self.rows_touched += len(order)
            self.point.take(self.block, order, self.control.steps)

    def resolved(self) -> dict[str, Any]:
        return super().resolved() | {"memory": self.history.memory}
