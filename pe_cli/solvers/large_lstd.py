"""LSTD past the dense limit. An epoch is one cycle of preconditioned GMRES."""

from typing import Any

import numpy as np

from pe_cli.solvers.base import Draws, Solver, Tuning
from pe_cli.solvers.krylov import Krylov
from pe_cli.solvers.large_system import LargeSystem
from pe_cli.solvers.problem import Problem

# A residual at the tolerance can still hide an error in the values, so it goes on while each cycle
# gains this much.
WORTH_ANOTHER = 3.5


class LargeLstd(Solver):
    STATE = ("krylov",)

    def __init__(self, problem: Problem, tuning: Tuning, draws: Draws) -> None:
        super().__init__(problem, tuning, draws)
        self.system = LargeSystem(problem)
        self.krylov = Krylov(self.system, self.system.target)
        self.setup_rows = self.system.rows_touched

    def advance(self) -> None:
        system = self.krylov.system
        before = system.rows_touched
        self.krylov.cycle()
        self.rows_touched = (self.rows_touched or self.setup_rows) + system.rows_touched - before
        self.epoch += 1

    def theta(self) -> np.ndarray:
        theta = self.krylov.x[: self.krylov.system.d]
        return self.problem.widen(theta) if self.epoch else self.problem.start.copy()

    def dual(self) -> np.ndarray | None:
        w = self.krylov.x[self.krylov.system.d :]
        return self.problem.widen(w) if self.problem.reg else None

    def resolved(self) -> dict[str, Any]:
        system = self.krylov.system
        reason = f"{system.d} visited features are too many for dense matrices"
        if system.is_assembled:
            source, reason = "sparse A", f"{reason}, and A is sparse"
        elif system.has_traces:
            source, reason = "the rows", f"{reason}, and traces would fill A in"
        else:
            source, reason = "the rows", f"{reason}, and A is too full to be worth holding"
        preconditioner = system.preconditioners[self.krylov.preconditioner].name
        return {"route": f"GMRES on {source} with {preconditioner}", "reason": reason}

    @property
    def work(self) -> float:
        return self.krylov.work

    @property
    def is_settled(self) -> bool:
        return (
            self.krylov.gain < WORTH_ANOTHER
            or self.krylov.relative_residual <= 10 * self.krylov.aim
        )

    @property
    def is_exhausted(self) -> bool:
        return bool(self.epoch) and self.krylov.is_exhausted
