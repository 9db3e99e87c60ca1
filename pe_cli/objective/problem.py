"""The objective that every solver works on."""

import operator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pe_cli.data.episodes import Episodes
from pe_cli.objective.block import Block
from pe_cli.objective.conditioning import require_bounded_traces, require_resolvable_columns
from pe_cli.objective.projection import Projection
from pe_cli.objective.routes import SOLVER_NUMBERS, Preconditioning, Route, horizon_route, route_for
from pe_cli.objective.rows import Recipe, RowStore
from pe_cli.system.errors import InputError
from pe_cli.system.shortage import Shortages
from pe_kernels.layout import Weights

if TYPE_CHECKING:
    from pe_cli.objective.exact import Exact
    from pe_cli.objective.made_rows import MadeRows

# Single precision holds features of these sizes, and their products.
SINGLE_RANGE = 1e-18, 1e18


class Problem:
    """Vectors here leave out the columns that no state uses and that start at zero."""

    def __init__(
        self,
        episodes: Episodes,
        gamma: float,
        lam: float = 0.0,
        reg: float = 0.0,
        start: np.ndarray | None = None,
        shortages: Shortages | None = None,
        ridge: float = 0.0,
        horizon: int | None = None,
        final: np.ndarray | None = None,
        preconditioning: Preconditioning = Preconditioning.NEVER,
        made_rows: "MadeRows | None" = None,
    ) -> None:
        """The states of `episodes` are the features.

        A `ridge` is added to the diagonals of A and C, but for the first feature, a constant.
        That and a `horizon` are only for `lstd`. `final` weighs the visited features of the states
        at the horizon, whose values are otherwise zero. `made_rows` are the same episodes, if
        they have been found to suit preconditioning.
        """
        self.ridge, self.horizon, self.final = ridge, horizon, final
        self.episodes, self.gamma, self.lam, self.reg = episodes, gamma, lam, reg
        self.n, self.width = episodes.n, episodes.header.width
        if start is not None and len(start) != self.width:
            raise InputError(
                f"The starting weights have {len(start)} entries, but {episodes.name} has "
                f"{self.width} features. Fix `init`, or the dataset 'initial_theta'."
            )
        scales = episodes.survey.columns.scales
        self.columns = np.flatnonzero(scales > 0 if start is None else (scales > 0) | (start != 0))
        self.d = len(self.columns)
        self.start = np.zeros(self.d) if start is None else start[self.columns]
        self.visited = episodes.survey.columns.seen[self.columns]
        self.shortages = shortages or Shortages()
        self.rows = RowStore(episodes, Recipe(gamma, lam, self.columns, scales[self.columns]))
        self.preconditioning, self.made_rows = preconditioning, made_rows
        self.is_preconditioned = bool(made_rows) or self._suits_preconditioning()
        require_resolvable_columns(self.rows)
        if held := made_rows:
            require_bounded_traces(self.rows, lambda: [Block(held.data, gamma, lam, scales)])
        else:
            require_bounded_traces(self.rows, self.rows.blocks)

    def _suits_preconditioning(self) -> bool:
        survey, scales = self.episodes.survey, self.rows.recipe.scales[self.visited]
        if not survey.form.is_dense or self.episodes.must_stream or not len(scales):
            return False
        fits = SINGLE_RANGE[0] < scales.min() and scales.max() < SINGLE_RANGE[1]
        size = (4 * self.d + 8 * SOLVER_NUMBERS) * survey.counts["states"]
        return fits and self.preconditioning.suits(self.n, len(scales), size, self.shortages)

    def stop_preconditioning(self) -> None:
        """From now on it is solved as a smaller problem would be."""
        self.is_preconditioned = False
        if not self.route.name:
            del self.route
            vars(self).pop("projection", None)

    def expand(self, vector: np.ndarray) -> np.ndarray:
        """Back to one entry for each of the data's features."""
        full = np.zeros(self.width, vector.dtype)
        full[self.columns] = vector
        return full

    def widen(self, vector: np.ndarray | None) -> np.ndarray:
        """From the visited features to this problem's, with zeros for the rest."""
        wide = np.zeros(self.d)
        wide[self.visited] = 0 if vector is None else vector
        return wide

    def new_weights(self, lanes: int) -> Weights:
        return Weights(self.episodes.survey.form.is_dense, self.d, lanes)

    def gradient(self, theta: np.ndarray, w: np.ndarray, reward_weight: float = 1.0) -> np.ndarray:
        """B(θ, w) without its ρθ, as (2, d), in one pass."""
        work = operator.methodcaller("gradient", theta, w, reward_weight)
        return self.rows.total(work, self.projection) / self.n

    @cached_property
    def b(self) -> np.ndarray:
        return -self.gradient(np.zeros(self.d), np.zeros(self.d))[1]

    @cached_property
    def c_diagonal(self) -> np.ndarray:
        """Over the visited features, and near enough to scale by."""
        return self.rows.total(Block.column_squares)[self.visited] / self.n

    @cached_property
    def route(self) -> Route:
        if self.is_preconditioned and self.preconditioning is not Preconditioning.BESIDE_THE_GAP:
            return Route()
        if self.horizon:
            return horizon_route(self.rows, self.visited, self.ridge, self.horizon, self.final)
        return route_for(self.rows, self.visited, self.reg, self.ridge, self.shortages)

    @property
    def exact(self) -> "Exact | None":
        """The minimiser, unless the problem is too large to find it outright."""
        return self.route.exact

    @cached_property
    def projection(self) -> Projection:
        return Projection(self.visited, self.exact.span if self.exact else None)
