"""The fitted model's own value at the start states, with its sampling noise.

This is the delta method. A row's weight moves the value by yᵀ(b_t − A_t θ) / n, where Aᵀy is the
start states' features. Rows are summed by episode, and episodes are independent.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pe_cli.data.row_sets import union
from pe_cli.estimators.estimate import Estimate
from pe_cli.objective.block import Block
from pe_cli.objective.problem import Problem
from pe_cli.objective.projection import Projection
from pe_cli.solvers.driver import Driver
from pe_cli.solvers.settings import SolverSettings

if TYPE_CHECKING:
    from pe_cli.objective.large_system import LargeSystem

BLOCK_ROWS = 1 << 19
# One long episode is cut into this many blocks, if it has this many rows a block and a feature.
SINGLE_EPISODE_BLOCKS, LEAST_ROWS = 30, 5
ADJOINT_TOLERANCE, ADJOINT_CYCLES = 1e-2, 12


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

    system: "LargeSystem | None"
    start: np.ndarray  # the mean features of the start states
    # Of the mean of their values. None if they are the problem's own first rows.
    start_variance: float | None = None

    @property
    def value(self) -> float:
        return float(self.start @ self.theta)

    def estimate(self) -> tuple[Estimate, float] | None:
        """With the discounted chance of leaving the data. None if the data leaves it open."""
        problem, is_single = self.problem, self.problem.episodes.count == 1
        if problem.reg:
            return plain.estimate() if (plain := self._without_penalty()) else None
        has_enough = problem.n >= LEAST_ROWS * max(SINGLE_EPISODE_BLOCKS, problem.visited.sum())
        if (is_single and not has_enough) or (adjoint := self._adjoint()) is None:
            return None
        y = np.zeros(problem.d)
        y[problem.visited] = adjoint
        unit_rows = -(-problem.n // SINGLE_EPISODE_BLOCKS) if is_single else None
        starts = problem.episodes.survey.counts["starts"]
        start_weight = problem.n / starts if self.start_variance is None else 0.0
        work = partial(
            _tally, problem.projection, self.theta, y, start_weight, self.value, unit_rows
        )
        tally = problem.rows.total(work, most_rows=BLOCK_ROWS)
        influence = tally.influence / problem.n
        estimate = Estimate.of("the fitted model", self.value, influence, self.start_variance or 0)
        # What is left of the solver's own error, to first order.
        margin = estimate.margin + abs(influence.sum())
        return replace(estimate, margin=margin, shares=None), min(
            tally.outside_weight / problem.n, 1
        )

    def _without_penalty(self) -> "Fitted | None":
        """A penalty biases the value, so a penalised fit says little of the true one."""
        own = self.problem
        problem = Problem(own.episodes, own.gamma, own.lam, shortages=own.shortages)
        driver = Driver(problem, SolverSettings())
        if not (outcome := driver.run()).status.is_success:
            return None
        start = own.expand(self.start)[problem.columns]
        return Fitted(problem, outcome.theta, driver.solver.system, start, self.start_variance)

    def _adjoint(self) -> np.ndarray | None:
        """y over the visited features, or None if it could not be found."""
        problem, start = self.problem, self.start[self.problem.visited]
        if exact := problem.exact:
            return exact.adjoint(start)

        from pe_cli.linalg.krylov import Krylov
        from pe_cli.objective.large_system import LargeSystem

        system = self.system or LargeSystem(problem, may_assemble=False)
        if system.factor and system.is_assembled:
            # Next states outside the span leave Aᵀy = g with no exact solution. The shifted factor
            # chose among the free values, so its own adjoint is the one that applies.
            return system.factor(start, True)
        # The complete factor costs nothing more if it is already built.
        is_complete = [each.is_complete for each in system.preconditioners]
        krylov = Krylov(system, start, True, is_complete.index(True) if system.factor else 0)
        return krylov.x if krylov.run(ADJOINT_TOLERANCE, ADJOINT_CYCLES) else None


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
