"""The start-state value, and how far to trust it.

The interval is the delta method's. A row's weight moves the value by −yᵀB_t(x) / n, where y solves
the adjoint of the optimality conditions. Rows are summed by episode, and episodes are independent.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pe_cli.objective.block import Block
from pe_cli.objective.problem import Problem
from pe_cli.objective.projection import Projection

if TYPE_CHECKING:
    from pe_cli.objective.large_system import LargeSystem

BLOCK_ROWS = 1 << 19
# One long episode is cut into this many blocks, if it has this many rows a block and a feature.
SINGLE_EPISODE_BLOCKS, LEAST_ROWS = 30, 5
ADJOINT_TOLERANCE, ADJOINT_CYCLES = 1e-2, 6
# A timed-out episode counts as complete once the discount has fallen to this.
SPENT_DISCOUNT = 0.01

UNIT = np.dtype(
    [(name, float) for name in ("start", "influence", "reward", "length", "terminated")]
)


@dataclass
class Tally:
    """Sums by independent unit, and over the rows whose next state lies outside the data."""

    units: np.ndarray
    continues: bool
    gamma: float
    outside_rows: int
    outside_weight: float

    def __iadd__(self, other: "Tally") -> "Tally":
        if other.continues:
            last, first = self.units[-1], other.units[0]
            last["reward"] += self.gamma ** last["length"] * first["reward"]
            for name in ("influence", "length", "terminated"):
                last[name] += first[name]
        self.units = np.concatenate([self.units, other.units[int(other.continues) :]])
        self.outside_rows += other.outside_rows
        self.outside_weight += other.outside_weight
        return self


def start_value(
    problem: Problem,
    theta: np.ndarray,
    w: np.ndarray | None,
    is_converged: bool,
    system: "LargeSystem | None",
) -> dict[str, Any]:
    survey = problem.episodes.survey
    episodes, starts = survey.counts["episodes"], max(survey.counts["starts"], 1)
    start = survey.columns.starts[problem.columns] / starts
    estimate = float(start @ theta)
    adjoint = _adjoint(problem, start[problem.visited], system) if is_converged else None
    vectors = np.zeros((4, problem.d))
    vectors[0], vectors[1] = theta, w if problem.reg else 0
    vectors[2:, problem.visited] = 0 if adjoint is None else adjoint
    unit_rows = -(-problem.n // SINGLE_EPISODE_BLOCKS) if episodes == 1 else None
    work = partial(_tally, problem.projection, vectors, problem.reg, unit_rows)
    tally = problem.rows.total(work, most_rows=BLOCK_ROWS)
    units = tally.units

    value: dict[str, Any] = {"estimate": estimate, "low": None, "high": None, "units": None}
    has_enough = problem.n >= LEAST_ROWS * max(SINGLE_EPISODE_BLOCKS, problem.visited.sum())
    if adjoint is not None and (episodes > 1 or has_enough):
        influence = units["influence"] / problem.n
        # What is left of the solver's own error, to first order.
        unsolved = abs(influence.sum())
        if episodes > 1:
            influence = influence + np.nan_to_num(units["start"] - estimate) / starts
        half = _student(len(units) - 1) * math.sqrt(len(units)) * influence.std(ddof=1) + unsolved
        value |= {"low": estimate - half, "high": estimate + half}
        value["units"] = f"{len(units)} {'episodes' if episodes > 1 else 'blocks of one episode'}"
    return {
        "value": value,
        "mean_return": _mean_return(problem, units) if episodes > 1 else None,
        "projected_rows": tally.outside_rows,
        "outside_share": None if adjoint is None else tally.outside_weight / problem.n,
    }


def _adjoint(
    problem: Problem, start: np.ndarray, system: "LargeSystem | None"
) -> np.ndarray | None:
    """y = (y_θ, y_w) over the visited features, or None if it could not be found."""
    if exact := problem.exact:
        solved = exact.adjoint(start)
        if solved is None:
            return None
        if exact.span and problem.reg:
            return np.array([solved, exact.span.unwhiten(exact.span.whiten(exact.a @ solved))])
        return np.array([0 * solved, solved])

    from pe_cli.linalg.krylov import Krylov
    from pe_cli.objective.large_system import LargeSystem

    system = system or LargeSystem(problem, may_assemble=False)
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
    return krylov.x.reshape(2, -1) * [[1], [-1]] if problem.reg else np.array([0 * start, krylov.x])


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

    values, u_theta = block.products(theta)
    phi_y, _, z_y = along(y_w)
    influence = z_y * (data.rewards - u_theta)
    if reg:
        phi_w, _, z_w = along(w)
        influence += z_w * along(y_theta)[1] - phi_y * phi_w - reg * (theta @ y_theta)

    firsts = np.union1d(np.flatnonzero(data.firsts), np.arange(0, block.n, unit_rows or block.n))
    units = np.empty(len(firsts), UNIT)
    units["length"] = lengths = np.diff(firsts, append=block.n)
    discounts = block.gamma ** np.arange(lengths.max())
    discounted = data.rewards * discounts[np.arange(block.n) - np.repeat(firsts, lengths)]
    units["start"] = np.where(data.starts[firsts], values[firsts], np.nan)
    for name, rows in (
        ("influence", influence),
        ("reward", discounted),
        ("terminated", data.terminals),
    ):
        units[name] = np.add.reduceat(rows, firsts)
    weight = block.gamma * float(np.abs(z_y[outside]).sum())
    return Tally(units, data.continues and not unit_rows, block.gamma, len(outside), weight)


def _mean_return(problem: Problem, units: np.ndarray) -> dict[str, Any] | None:
    """Fair only on-policy, and where timeouts have not picked out the short episodes."""
    units = units[~np.isnan(units["start"])]
    complete = (units["terminated"] > 0) | (problem.gamma ** units["length"] <= SPENT_DISCOUNT)
    # A file's last episode is often cut only because recording stopped.
    allowed = min(len(problem.episodes.parts), len(units) // 5)
    if problem.episodes.survey.off_policy or not len(units) or (~complete).sum() > allowed:
        return None
    return {"mean": float(units["reward"][complete].mean()), "episodes": int(complete.sum())}


def _student(freedom: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975))
