"""What the batch methods share: all rows in memory, projected, under automatic steps."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from pe_cli.objective.block import Block
from pe_cli.objective.problem import Problem
from pe_cli.solvers.base import Draws, Iterate, Solver
from pe_cli.solvers.batch.balance import feature_gains
from pe_cli.solvers.batch.step_control import StepControl
from pe_cli.solvers.row_sizes import RowSizes, sample_sizes
from pe_cli.solvers.settings import SolverSettings
from pe_cli.system.machine import require_memory

# Columns whose scales differ by more than this are brought to one scale.
SCALE_SPREAD = 8.0
MOST_CUTS = 200


class BatchSolver(Solver):
    """x is (2, d): θ, then w. It is replaced, never changed in place."""

    STATE = {"x": "x", "control": "control", "last_gradient": "last_gradient", "gains": "gains"}
    has_dual: ClassVar[bool] = True
    bytes_per_row: ClassVar[int] = 0
    damping: ClassVar[float | None] = None  # of its `feature_gains`, if it takes any

    def __init__(self, problem: Problem, settings: SolverSettings, draws: Draws) -> None:
        super().__init__(problem, settings, draws)
        with_traces = 40 * bool(problem.lam)
        self.block = problem.rows.load(
            "This algorithm", self.bytes_per_row + with_traces, problem.projection
        )
        given = (settings.step, settings.dual_step)[: 1 + self.has_dual]
        self.units = None if any(given) or problem.reg else _column_units(problem)
        self.x = np.array([problem.start, np.zeros(problem.d)])
        if self.units is not None:
            self.block = _in_units(self.block, self.units)
            self.x *= self.units
        self.last_gradient: np.ndarray | None = None
        self.gains: np.ndarray | None = None
        if self.damping and not any(given) and not draws.in_file_order:
            self.gains = feature_gains(problem, self.block, self.damping)
        guess = given if all(given) else self.guess_steps()
        self.control = StepControl(given, guess, self.x, self.most_cuts(), self.gains)
        self.epoch_steps = settings.inner or 2 * problem.n

    @abstractmethod
    def take_epoch(self) -> np.ndarray:
        """The x after one epoch from `self.x`."""

    def on_rollback(self) -> None:
        """`self.x` has been set back."""

    def guess_steps(self) -> tuple[float, ...]:
        return self.sizes().saddle_steps(self.problem.reg)

    def most_cuts(self) -> float:
        return MOST_CUTS

    def restore(self, state: dict[str, Any]) -> None:
        self.gains = None  # a run that began with equal steps keeps them
        super().restore(state)
        self.control.gains = self.gains

    def with_gains(self, gradient: np.ndarray) -> np.ndarray:
        return gradient if self.gains is None else self.gains * gradient

    def sizes(self) -> RowSizes:
        sizes = sample_sizes(self.block)
        self.rows_touched += sizes.rows_touched
        return sizes

    def advance(self) -> None:
        while not self._accepts(after := self.take_epoch()):
            self.x = self.control.anchor
            self.on_rollback()
        self.x = after
        self.epoch += 1

    def _accepts(self, after: np.ndarray) -> bool:
        control = self.control
        if not control.is_active:
            return True
        if not control.has_history:
            gradients = self.gradient(self.x), self.gradient(after)
            if not control.accepts_gradient(*gradients):
                return False
        return control.accepts_move(self.x, after)

    def gradient(self, x: np.ndarray, table: np.ndarray | None = None) -> np.ndarray:
        """B(x). The last is remembered, since judging an epoch and starting one both need it."""
        if (
            table is not None
            or self.last_gradient is None
            or not np.array_equal(x, self.last_gradient[0])
        ):
            self.last_gradient = np.array([x, self.linear_gradient(x, 1.0, table)])
        return self.last_gradient[1]

    def linear_gradient(
        self, x: np.ndarray, reward_weight: float = 0.0, table: np.ndarray | None = None
    ) -> np.ndarray:
        """B(x), by default without its b, in one counted pass."""
        self.rows_touched += self.problem.n
        gradient = self.block.gradient(x[0], x[1], reward_weight, table) / self.problem.n
        gradient[0] += self.problem.reg * x[0]
        return gradient

    def theta(self) -> np.ndarray:
        return self.x[0] / (1 if self.units is None else self.units)

    def dual(self) -> np.ndarray | None:
        return self.x[1] / (1 if self.units is None else self.units) if self.has_dual else None

    def tidied(self, theta: np.ndarray, w: np.ndarray | None) -> Iterate:
        """Uneven steps stray along directions that no row sees. Plain steps never do."""
        problem, span = self.problem, self.problem.projection.span
        if not span or (self.units is None and self.gains is None):
            return theta, w

        def projected(vector: np.ndarray) -> np.ndarray:
            return problem.widen(span.project(vector[problem.visited]))

        # Under a penalty, θ's own steps are even.
        theta = theta if problem.reg else problem.start + projected(theta - problem.start)
        return theta, None if w is None else projected(w)

    def resolved(self) -> dict[str, Any]:
        steps = dict(zip(("step", "dual_step"), self.control.steps, strict=False))
        return steps | {
            "rollbacks": self.control.cuts,
            "columns_rescaled": self.units is not None,
            "steps_by_feature": self.gains is not None,
        }

    @property
    def work(self) -> float:
        return (
            super().work
            + self.steps * (self.problem.rows.trace_entries - self.problem.rows.row_entries) / 4
        )


def _column_units(problem: Problem) -> np.ndarray | None:
    """Powers of two near each column's scale, if the scales differ enough to slow the steps."""
    scales = problem.rows.recipe.scales
    if scales[problem.visited].max() <= SCALE_SPREAD * scales[problem.visited].min():
        return None
    return np.where(
        problem.visited,
        2.0 ** np.round(np.log2(scales, where=problem.visited, out=np.zeros(problem.d))),
        1,
    )


def _in_units(block: Block, units: np.ndarray) -> Block:
    states = block.data.states
    require_memory(12.0 * states.entries, "Rescaling the features", "Give a `step`.")
    return replace(
        block,
        data=replace(block.data, states=states.over(units)),
        patches=None if block.patches is None else block.patches.over(units),
        scales=block.scales / units,
    )
