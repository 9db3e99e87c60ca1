"""LSTD past the dense limit. An epoch is one cycle of preconditioned GMRES."""

from typing import Any

import numpy as np

from pe_cli.linalg.krylov import SOLVED, Krylov
from pe_cli.objective.large_system import LargeSystem
from pe_cli.objective.problem import Problem
from pe_cli.solvers.base import Draws, Solver
from pe_cli.solvers.settings import SolverSettings

# A residual at the tolerance can still hide an error in the values, so it goes on while each cycle
# gains this much.
WORTH_ANOTHER = 1.9


class LargeLstd(Solver):
    STATE = {"gmres": "krylov"}

    def __init__(self, problem: Problem, settings: SolverSettings, draws: Draws) -> None:
        super().__init__(problem, settings, draws)
        self.system: LargeSystem = LargeSystem(problem)
        self.krylov = Krylov(self.system, self.system.target)
        self.setup_rows = self.system.rows_touched

    def can_restore(self, state: dict[str, Any]) -> bool:
        return "gmres" in state and len(state["gmres"]["gains"]) == len(self.krylov.gains)

    def advance(self) -> None:
        system = self.system
        before = system.rows_touched
        self.krylov.cycle()
        self.rows_touched = (self.rows_touched or self.setup_rows) + system.rows_touched - before
        self.epoch += 1

    def theta(self) -> np.ndarray:
        theta = self.krylov.x[: self.system.d]
        return self.problem.widen(theta) if self.epoch else self.problem.start.copy()

    def dual(self) -> np.ndarray | None:
        w = self.krylov.x[self.system.d :]
        return self.problem.widen(w) if self.problem.reg else None

    def resolved(self) -> dict[str, Any]:
        system = self.system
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
    def would_go_on(self) -> bool:
        krylov = self.krylov
        if self.system.a is None:
            # With only diag(C) to help, the values can stand still for cycles and then move on.
            return krylov.relative_residual > 10 * SOLVED and not krylov.is_exhausted
        return krylov.gain >= WORTH_ANOTHER and krylov.relative_residual > 10 * krylov.aim

    @property
    def is_exhausted(self) -> bool:
        return bool(self.epoch) and self.krylov.is_exhausted
