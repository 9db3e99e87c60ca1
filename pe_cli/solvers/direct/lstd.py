"""LSTD: the minimiser itself, by the route that suits the problem's size."""

from typing import Any

import numpy as np

from pe_cli.data import combine
from pe_cli.objective.assembly import assemble, restrict
from pe_cli.objective.exact import DenseExact, Exact
from pe_cli.objective.problem import Problem
from pe_cli.objective.routes import DENSE_LIMIT
from pe_cli.solvers.base import Draws, Solver
from pe_cli.solvers.settings import SolverSettings
from pe_cli.system.errors import InputError
from pe_kernels.clock import work_clock


def lstd(problem: Problem, settings: SolverSettings, draws: Draws) -> Solver:
    if settings.log_every and problem.visited.sum() > DENSE_LIMIT:
        raise InputError(
            f"`log_every` makes lstd solve again and again, which needs at most {DENSE_LIMIT} "
            "visited features. Drop it, or use ilstd."
        )
    if exact := problem.exact:
        return (GrowingLstd if settings.log_every else DirectLstd)(problem, settings, draws, exact)
    with work_clock.paused():
        from pe_cli.solvers.direct.large_lstd import LargeLstd

    return LargeLstd(problem, settings, draws)


class DirectLstd(Solver):
    STATE = {"x": "x"}

    def __init__(
        self, problem: Problem, settings: SolverSettings, draws: Draws, exact: Exact
    ) -> None:
        super().__init__(problem, settings, draws)
        self.x = np.array([problem.start, np.zeros(problem.d)])
        self.exact = exact

    def can_restore(self, state: dict[str, Any]) -> bool:
        return "x" in state

    def advance(self) -> None:
        self.x = np.zeros_like(self.x)
        self.x[:, self.problem.visited] = self.exact.theta, self.exact.w
        self.epoch, self.rows_touched = 1, self.problem.n

    def theta(self) -> np.ndarray:
        return self.x[0].copy()

    def dual(self) -> np.ndarray | None:
        return self.x[1].copy() if self.problem.reg else None

    def resolved(self) -> dict[str, Any]:
        why = "are few enough to solve for directly" if self.exact.span else "never overlap"
        reason = f"{self.problem.visited.sum()} visited features {why}"
        reason = "there is a horizon" if self.problem.horizon else reason
        return {"route": self.problem.route.name, "reason": reason}

    @property
    def would_go_on(self) -> bool:
        return self.epoch != 1

    @property
    def is_exhausted(self) -> bool:
        return self.epoch == 1


class GrowingLstd(DirectLstd):
    """Solves again after every few episodes, for a learning curve."""

    STATE = {"a": "a", "b": "b", "c": "c"}

    def __init__(
        self, problem: Problem, settings: SolverSettings, draws: Draws, exact: Exact
    ) -> None:
        super().__init__(problem, settings, draws, exact)
        self.block = problem.rows.load("lstd with `log_every`")
        self.ends = np.flatnonzero(self.block.data.ends) + 1
        visited = int(problem.visited.sum())
        self.a, self.c, self.b = (
            np.zeros((visited, visited)),
            np.zeros((visited, visited)),
            np.zeros(visited),
        )

    def advance(self) -> None:
        problem = self.problem
        self.episodes = min(self.episodes + (self.settings.log_every or 1), len(self.ends))
        start, stop = self.rows_touched, int(self.ends[self.episodes - 1])
        chunk = combine.take(self.block.data, np.arange(start, stop))
        for block in problem.rows.recipe.blocks([chunk], problem.rows.trace_block_rows):
            a, b, c = assemble(block, with_c=True).dense(problem.visited)
            self.a, self.b, self.c = self.a + a, self.b + b, self.c + c
        self.x = np.zeros_like(self.x)
        if (seen := self.c.diagonal() > 0).any():
            a, c = (restrict(matrix, seen) / stop for matrix in (self.a, self.c))
            exact = DenseExact(a, self.b[seen] / stop, c, problem.reg)
            self.x[:, np.flatnonzero(problem.visited)[seen]] = exact.theta, exact.w
        self.rows_touched, self.at_episode_end = stop, True
        self.epoch = 1 if stop == problem.n else stop / problem.n
