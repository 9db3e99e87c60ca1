"""How good an iterate is."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pe_cli.objective.problem import Problem
from pe_cli.solvers.base import Solver


@dataclass(frozen=True)
class Score:
    """None stands for a figure that is unknown."""

    objective: float | None = None
    gap: float | None = None
    residual: float = math.inf
    rmse: float | None = None

    def __str__(self) -> str:
        return f"residual {self.residual:.3g}" if self.gap is None else f"gap {self.gap:.3g}"


class Optimum(Protocol):
    """Knows f and its minimum, over the visited features."""

    def misfit(self, theta: np.ndarray) -> float: ...

    def excess(self, theta: np.ndarray) -> float: ...


class Scorer:
    def __init__(self, problem: Problem, solver: Solver, needs_gap: bool) -> None:
        """`cost` is in a solver's units of work."""
        self.problem, self.descent, system = problem, solver.descent, solver.system
        self.system = system if system and system.is_assembled else None
        self.optimum: Optimum | None = None
        visited = problem.visited
        if exact := problem.exact:
            self.optimum, self.b = exact, exact.b
            self.cost = float(exact.a.size) * (2 if problem.reg else 1.5)
        else:
            if self.descent:
                self.b, self.cost = self.descent.target, 0.0
            else:
                self.b = self.system.b if self.system else problem.b[visited]
                self.cost = self.system.product_work if self.system else problem.rows.pass_work
            if needs_gap:
                from pe_cli.objective.large_optimum import LargeOptimum

                self.optimum = large = LargeOptimum(problem)
                self.cost += large.cost
        self.cost += 10 * problem.d

        # True values hold for the file's own discount alone.
        header = problem.episodes.header
        self.reference = (
            header.reference
            if header.gammas in ((), (problem.gamma,)) and not problem.horizon
            else None
        )
        if self.reference:
            self.known_states = self.reference.states.algebra()[:, problem.columns]
            self.cost += self.known_states.size
        # Where b is zero, both figures are relative to the start instead.
        zeros = np.zeros(problem.d)
        self.unit_gap = self._excess(zeros) or self._excess(problem.start)
        self.unit_residual = float(np.linalg.norm(self.b)) or self._violation(problem.start, None)

    def score(self, theta: np.ndarray, w: np.ndarray | None) -> Score:
        objective = gap = rmse = None
        if self.optimum:
            penalty = 0.5 * self.problem.reg * float(theta @ theta) if self.problem.reg else 0
            objective = self.optimum.misfit(theta[self.problem.visited]) + penalty
            gap = _ratio(self._excess(theta), self.unit_gap)
        if self.reference:
            errors = self.known_states @ theta - self.reference.values
            rmse = math.sqrt(errors @ errors / len(errors))
        return Score(objective, gap, _ratio(self._violation(theta, w), self.unit_residual), rmse)

    def _excess(self, theta: np.ndarray) -> float:
        if not self.optimum:
            return 0.0
        unused = theta[~self.problem.visited]
        penalty = 0.5 * self.problem.reg * float(unused @ unused)
        return self.optimum.excess(theta[self.problem.visited]) + penalty

    def _violation(self, theta: np.ndarray, w: np.ndarray | None) -> float:
        """‖b − Aθ‖ if ρ = 0, else ‖B(θ, w)‖."""
        unused = self.problem.reg * theta[~self.problem.visited]
        return float(np.linalg.norm(np.concatenate([*self.errors(theta, w), unused])))

    def errors(self, theta: np.ndarray, w: np.ndarray | None) -> list[np.ndarray]:
        """Of the equations, over the visited features. The last is Aθ − b + Cw."""
        problem, reg, visited = self.problem, self.problem.reg, self.problem.visited
        w = np.zeros(problem.d) if w is None or not reg else w
        if exact := problem.exact:
            forth = exact.a @ theta[visited] - self.b
            if not reg:
                return [forth]
            return [reg * theta[visited] - w[visited] @ exact.a, forth + exact.c @ w[visited]]
        if self.descent:  # only its latest iterate is ever scored
            return [-self.descent.residual]
        if self.system:
            x = np.concatenate([theta[visited], w[visited]])[: self.system.size]
            return np.split(self.system.times(x) - self.system.target, 2 if reg else 1)
        back, forth = problem.gradient(theta, w)[:, visited]
        return [back + reg * theta[visited], forth]


def _ratio(size: float, unit: float) -> float:
    if unit:
        return size / unit
    return 0.0 if size == 0 else math.inf
