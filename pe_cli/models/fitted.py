"""A model that a solver fitted to all rows, and each episode's influence on its start value.

This is the delta method. A row moves the value by yᵀ(b_t − A_t θ) / n, where Aᵀy is the mean of the
start states' features.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from pe_cli.data.row_sets import union
from pe_cli.objective.block import Block
from pe_cli.objective.problem import Problem
from pe_cli.objective.projection import Projection
from pe_cli.solvers.base import Solver
from pe_cli.solvers.driver import Driver
from pe_cli.solvers.settings import SolverSettings

BLOCK_ROWS = 1 << 19
# One long episode is cut into this many blocks, if each block and feature has LEAST_ROWS.
SINGLE_EPISODE_BLOCKS = 30
LEAST_ROWS = 5
ADJOINT_TOLERANCE = 1e-2
ADJOINT_CYCLES = 12


class Linearised(NamedTuple):
    value: float
    effects: np.ndarray  # by episode, or by block if there is only one episode
    outside: float  # the discounted chance of a next state that lies outside the data


@dataclass
class Tally:
    influence: np.ndarray  # by independent unit
    continues: bool
    outside_weight: float  # of the rows whose next state lies outside the data

    def __iadd__(self, other: "Tally") -> "Tally":
        self.influence[-1] += other.influence[0] * other.continues
        self.influence = np.concatenate([self.influence, other.influence[int(other.continues) :]])
        self.outside_weight += other.outside_weight
        return self


@dataclass(frozen=True)
class Fitted:
    problem: Problem
    theta: np.ndarray
    solver: Solver
    start: np.ndarray  # the mean features of the start states
    # For action values, the start states are not rows of the problem. These are their values.
    start_values: np.ndarray | None = None

    @property
    def value(self) -> float:
        return float(self.start @ self.theta)

    @property
    def projection(self) -> Projection:
        if self.solver.descent and not self.problem.exact:
            return Projection(self.problem.visited, self.solver.descent.preconditioner.span)
        return self.problem.projection

    def linearised(self) -> Linearised | None:
        """None if the data leaves the value open."""
        problem, is_single = self.problem, self.problem.episodes.count == 1
        if problem.reg:
            return plain.linearised() if (plain := self._without_penalty()) else None
        has_enough = problem.n >= LEAST_ROWS * max(SINGLE_EPISODE_BLOCKS, problem.visited.sum())
        if (is_single and not has_enough) or (adjoint := self._adjoint()) is None:
            return None
        y = np.zeros(problem.d)
        y[problem.visited] = adjoint
        unit_rows = -(-problem.n // SINGLE_EPISODE_BLOCKS) if is_single else None
        starts = problem.episodes.survey.counts["starts"]
        start_weight = problem.n / starts if self.start_values is None else 0.0
        work = partial(_tally, self.projection, self.theta, y, start_weight, self.value, unit_rows)
        tally = problem.rows.total(work, most_rows=BLOCK_ROWS)
        outside = min(tally.outside_weight / problem.n, 1)
        return Linearised(self.value, tally.influence / problem.n, outside)

    def projected_rows(self) -> int:
        """How many next states lay outside the span of the data, and were projected onto it."""
        problem = self.problem
        survey, span = problem.episodes.survey, self.projection.span
        spans_all = problem.visited.all() and (span is None or len(span.basis) == problem.d)
        if spans_all or not (survey.truncated or problem.episodes.header.actions):
            return 0
        if self.solver.descent and span:
            return self.solver.descent.system.count_outside(span)
        return problem.rows.total(partial(_count_outside, self.projection))

    def _without_penalty(self) -> "Fitted | None":
        """A penalty biases the value, so a penalised fit says little of the true one."""
        own = self.problem
        problem = Problem(own.episodes, own.gamma, own.lam, shortages=own.shortages)
        driver = Driver(problem, SolverSettings())
        if not (outcome := driver.run()).status.is_success:
            return None
        start = own.expand(self.start)[problem.columns]
        return Fitted(problem, outcome.theta, driver.solver, start, self.start_values)

    def _adjoint(self) -> np.ndarray | None:
        """y over the visited features, or None if it could not be found."""
        problem, start = self.problem, self.start[self.problem.visited]
        if self.solver.descent and not problem.exact:
            if (adjoint := self.solver.descent.adjoint(start)) is not None:
                return adjoint
            problem.stop_preconditioning()
        if exact := problem.exact:
            return exact.adjoint(start)

        from pe_cli.linalg.krylov import Krylov
        from pe_cli.objective.large_system import LargeSystem

        system = self.solver.system or LargeSystem(problem, may_assemble=False)
        if system.factor and system.is_assembled:
            # Next states outside the span leave Aᵀy = g with no exact solution. The shifted factor
            # chose among the free values, so its own adjoint is the one that applies.
            return system.factor(start, True)
        # The complete factor costs nothing more if it is already built.
        is_complete = [each.is_complete for each in system.preconditioners]
        krylov = Krylov(system, start, True, is_complete.index(True) if system.factor else 0)
        return krylov.x if krylov.run(ADJOINT_TOLERANCE, ADJOINT_CYCLES) else None


def _count_outside(projection: Projection, block: Block) -> int:
    return len(projection.outside_rows(block))


def _tally(
    projection: Projection,
    theta: np.ndarray,
    y: np.ndarray,
    start_weight: float,
    start_value: float,
    unit_rows: int | None,
    raw: Block,
) -> Tally:
    outside = projection.outside_rows(raw)
    block, data = projection.move(raw, outside), raw.data
    carried = 0.0 if block.carry is None else float(block.carry @ y)
    z_y = block.ratios * block.along_traces(block.products(y)[0], carried)
    values, differences = block.products(theta)
    influence = z_y * (data.rewards - differences)
    influence[data.starts] += start_weight * (values[data.starts] - start_value)
    firsts = union(np.flatnonzero(data.firsts), np.arange(0, block.n, unit_rows or block.n))
    weight = block.gamma * float(np.abs(z_y[outside]).sum())
    return Tally(np.add.reduceat(influence, firsts), data.continues and not unit_rows, weight)
