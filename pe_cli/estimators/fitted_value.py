"""The fitted model's own value at the start states, with its sampling noise.

This is the delta method. A row's weight moves the value by −yᵀB_t(x) / n, where y solves the
adjoint of the optimality conditions. Rows are summed by episode, and episodes are independent.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pe_cli.estimators.estimate import Estimate
from pe_cli.objective.block import Block
from pe_cli.objective.problem import Problem
from pe_cli.objective.projection import Projection

if TYPE_CHECKING:
    from pe_cli.objective.large_system import LargeSystem

BLOCK_ROWS = 1 << 19
# One long episode is cut into this many blocks, if it has this many rows a block and a feature.
SINGLE_EPISODE_BLOCKS, LEAST_ROWS = 30, 5
ADJOINT_TOLERANCE, ADJOINT_CYCLES = 1e-2, 6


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
    w: np.ndarray | None
    system: "LargeSystem | None"
    start: np.ndarray  # the mean features of the start states
    start_variance: float  # of the mean of their values

    @property
    def value(self) -> float:
        return float(self.start @ self.theta)

    def estimate(self) -> tuple[Estimate, float] | None:
        """With the discounted chance of leaving the data. None if the data leaves it open."""
        problem, is_single = self.problem, self.problem.episodes.count == 1
        has_enough = problem.n >= LEAST_ROWS * max(SINGLE_EPISODE_BLOCKS, problem.visited.sum())
        if (is_single and not has_enough) or (adjoint := self._adjoint()) is None:
            return None
        vectors = np.zeros((4, problem.d))
        vectors[0], vectors[1] = self.theta, self.w if problem.reg else 0
        vectors[2:, problem.visited] = adjoint
        unit_rows = -(-problem.n // SINGLE_EPISODE_BLOCKS) if is_single else None
        work = partial(_tally, problem.projection, vectors, problem.reg, unit_rows)
        tally = problem.rows.total(work, most_rows=BLOCK_ROWS)
        influence = tally.influence / problem.n
        estimate = Estimate.of("the fitted model", self.value, influence, self.start_variance)
        # What is left of the solver's own error, to first order.
        margin = estimate.margin + abs(influence.sum())
        return replace(estimate, margin=margin, shares=None), min(
            tally.outside_weight / problem.n, 1
        )

    def _adjoint(self) -> np.ndarray | None:
        """y = (y_θ, y_w) over the visited features, or None if it could not be found."""
        problem, start = self.problem, self.start[self.problem.visited]
        if exact := problem.exact:
            solved = exact.adjoint(start)
            if solved is None:
                return None
            if exact.span and problem.reg:
                return np.array([solved, exact.span.unwhiten(exact.span.whiten(exact.a @ solved))])
            return np.array([0 * solved, solved])

        from pe_cli.linalg.krylov import Krylov
        from pe_cli.objective.large_system import LargeSystem

        system = self.system or LargeSystem(problem, may_assemble=False)
        if system.factor and system.is_assembled and not problem.reg:
            # Next states outside the span leave Aᵀy = g with no exact solution. The shifted factor
            # chose among the free values, so its own adjoint is the one that applies.
            return np.array([0 * start, system.factor(start, True)])
        # With ρ the system's transpose is itself, but for the sign of w.
        target = np.concatenate([start, np.zeros(system.size - system.d)])
        # The complete factor costs nothing more if it is already built.
        is_complete = [each.is_complete for each in system.preconditioners]
        krylov = Krylov(
            system, target, not problem.reg, is_complete.index(True) if system.factor else 0
        )
        if not krylov.run(ADJOINT_TOLERANCE, ADJOINT_CYCLES):
            return None
        if not problem.reg:
            return np.array([0 * start, krylov.x])
        y_theta, y_w = np.split(krylov.x, 2)
        return np.array([y_theta, -y_w])


def _tally(
    projection: Projection, vectors: np.ndarray, reg: float, unit_rows: int | None, raw: Block
) -> Tally:
    """`vectors` is (θ, w, y_θ, y_w)."""
    outside = projection.outside_rows(raw)
    block, data = projection.move(raw, outside), raw.data
    theta, w, y_theta, y_w = vectors

    def along(vector: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's φ·vector, u·vector and q z·vector."""
        phi, u = block.products(vector) if vector.any() else np.zeros((2, block.n))
        carried = 0.0 if block.carry is None else float(block.carry @ vector)
        return phi, u, block.ratios * block.along_traces(phi, carried)

    phi_y, _, z_y = along(y_w)
    influence = z_y * (data.rewards - block.products(theta)[1])
    if reg:
        phi_w, _, z_w = along(w)
        influence += z_w * along(y_theta)[1] - phi_y * phi_w - reg * (theta @ y_theta)
    firsts = np.union1d(np.flatnonzero(data.firsts), np.arange(0, block.n, unit_rows or block.n))
    weight = block.gamma * float(np.abs(z_y[outside]).sum())
    return Tally(np.add.reduceat(influence, firsts), data.continues and not unit_rows, weight)
