"""LSTD: the minimiser itself, by the route that suits the problem's size."""

from typing import Any, ClassVar

import numpy as np

from pe_cli.data import combine
from pe_cli.errors import InputError
from pe_cli.solvers.assembly import assemble
from pe_cli.solvers.base import Draws, Solver, Tuning
from pe_cli.solvers.exact import Exact
from pe_cli.solvers.problem import DENSE_LIMIT, Problem, dense_moments, restrict
from pe_kernels.clock import work_clock


def lstd(problem: Problem, tuning: Tuning, draws: Draws) -> Solver:
    if not problem.is_dense and tuning.log_every:
        raise InputError(
            f"--log-every makes lstd solve again and again, which needs at most {DENSE_LIMIT} "
            "visited features. Drop the flag, or use ilstd."
        )
    if problem.is_dense:
        return (GrowingLstd if tuning.log_every else DirectLstd)(problem, tuning, draws)
    with work_clock.paused():
        from pe_cli.solvers.large_lstd import LargeLstd

    return LargeLstd(problem, tuning, draws)


class DirectLstd(Solver):
    STATE: ClassVar[tuple[str, ...]] = ("x",)

    def __init__(self, problem: Problem, tuning: Tuning, draws: Draws) -> None:
        super().__init__(problem, tuning, draws)
        self.x = np.array([problem.start, np.zeros(problem.d)])
        # Scoring shares the solution, so it is found here, on the solver's clock.
        self.exact = problem.exact

    def advance(self) -> None:
        self.x = np.zeros_like(self.x)
        self.x[:, self.problem.visited] = self.exact.theta, self.exact.w
        self.epoch, self.rows_touched = 1, self.problem.n

    def theta(self) -> np.ndarray:
        return self.x[0].copy()

    def dual(self) -> np.ndarray | None:
        return self.x[1].copy() if self.problem.reg else None

    def resolved(self) -> dict[str, Any]:
        visited = self.problem.visited.sum()
        reason = f"{visited} visited features are few enough to solve for directly"
        return {"route": "dense factorisation", "reason": reason}

    @property
    def is_settled(self) -> bool:
        return self.epoch == 1

    @property
    def is_exhausted(self) -> bool:
        return self.epoch == 1


class GrowingLstd(DirectLstd):
    """Solves again after every few episodes, for a learning curve."""

    STATE = ("a", "b", "c")

    def __init__(self, problem: Problem, tuning: Tuning, draws: Draws) -> None:
        with work_clock.paused():
            super().__init__(problem, tuning, draws)
        self.block = problem.load("lstd with --log-every")
        self.ends = np.flatnonzero(self.block.data.ends) + 1
        visited = int(problem.visited.sum())
        self.a, self.c, self.b = (
            np.zeros((visited, visited)),
            np.zeros((visited, visited)),
            np.zeros(visited),
        )

    def advance(self) -> None:
        problem = self.problem
        self.episodes = min(self.episodes + (self.tuning.log_every or 1), len(self.ends))
        start, stop = self.rows_touched, int(self.ends[self.episodes - 1])
        chunk = combine.take(self.block.data, np.arange(start, stop))
        for block in problem.recipe.blocks([chunk], problem.trace_block_rows):
            a, b, c = dense_moments(assemble(block, with_c=True), problem.visited)
            self.a, self.b, self.c = self.a + a, self.b + b, self.c + c
        self.x = np.zeros_like(self.x)
        if (seen := self.c.diagonal() > 0).any():
            a, c = (restrict(matrix, seen) / stop for matrix in (self.a, self.c))
            exact = Exact(a, self.b[seen] / stop, c, problem.reg)
            self.x[:, np.flatnonzero(problem.visited)[seen]] = exact.theta, exact.w
        self.rows_touched, self.at_episode_end = stop, True
        self.epoch = 1 if stop == problem.n else stop / problem.n
