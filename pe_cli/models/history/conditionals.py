"""The distribution of one column given some inputs, and the choice of a family for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, Protocol, TypeVar

import numpy as np

from pe_cli.models.crossfit import Fold, Portable
from pe_cli.models.history.contests import Family
from pe_cli.models.history.heads import Head, Logistics, Mean, Softmax, softmax
from pe_cli.models.history.network import HeadedNetwork
from pe_cli.models.history.sparse_start import SparseStart, searched_rows
from pe_cli.models.history.terms import Term, selected_terms, values_of

# A column with up to FEW_LEVELS values is a category. One with up to MOST_LEVELS may be.
FEW_LEVELS = 6
MOST_LEVELS = 1024
# A linear fit is exact if its errors are below this share of the column's spread.
EXACT = 1e-5
# A real number stands for an interval of this share of the linear fit's usual error.
SLIVER = 0.01
# An extreme that this many rows sit on is a wall. Others may be passed by ROOM of the range.
WALL_ROWS = 3
ROOM = 0.25
# Nor by more than TAIL_ROOM times the span of the outermost TAIL_ROWS rows.
TAIL_ROOM = 3.0
TAIL_ROWS = 20
# Stands for infinity, in units of that error.
BEYOND = 1e4
# In rows: the ridge of a linear fit that explains nothing, and of one that is exact.
NOISY_RIDGE = 100.0
LEAST_RIDGE = 1e-4

Network = Callable[[np.ndarray], np.ndarray]


Fit = TypeVar("Fit")


class Conditional(Protocol):
    def draw(self, inputs: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """A value for each row, from its two random numbers. It ignores any columns of the inputs
        beyond those that it learned from."""


@dataclass(frozen=True)
class Range:
    """The values that a column can take."""

    low: float
    high: float
    is_whole: bool

    @classmethod
    def of(cls, values: np.ndarray) -> "Range":
        least, most = float(values.min()), float(values.max())
        is_whole, room = bool((values % 1 == 0).all()), ROOM * (most - least)
        room = float(np.ceil(room)) if is_whole else room
        # Real numbers that crowd right up to an extreme cannot go much further.
        share = min(TAIL_ROWS / len(values), 0.5)
        tails = np.abs(np.quantile(values, [share, 1 - share]) - [least, most])
        below, above = (room, room) if is_whole else np.minimum(room, TAIL_ROOM * tails)
        low = least - below * ((values == least).sum() < WALL_ROWS)
        high = most + above * ((values == most).sum() < WALL_ROWS)
        # A column that never changed its sign, such as a price, never will.
        return cls(
            least if low <= 0 <= least else low, most if most <= 0 <= high else high, is_whole
        )

    def nearest(self, values: np.ndarray) -> np.ndarray:
        return _clipped(np.rint(values) if self.is_whole else values, self.low, self.high)


class Category:
    def __init__(
        self, inputs: np.ndarray, values: np.ndarray, fold: Fold, has_terms: bool = False
    ) -> None:
        self.levels = np.unique(values[fold.training | fold.held])
        numbers = np.searchsorted(self.levels, values)
        self.head = Softmax(np.bincount(numbers[fold.training], minlength=len(self.levels)))
        self.network, self.losses = trained(self.head, inputs, numbers, fold, has_terms)

    def chances(self, inputs: np.ndarray) -> np.ndarray:
        return softmax(self.network(inputs).astype(float))

    def draw(self, inputs: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        return self.levels[self.head.draw(self.network(inputs), uniforms)]


class Quantity:
    """A linear fit, and a mixture round it. A conserved stock or a counter stays exact."""

    def __init__(
        self, inputs: np.ndarray, values: np.ndarray, fold: Fold, has_terms: bool = False
    ) -> None:
        known = values[fold.training | fold.held]
        self.range, self.line = Range.of(known), Line(inputs, values, fold.training)
        rest = values - self.line(inputs)
        self.scale = float(rest[fold.training].std())
        self.network: Network | None = None
        self.losses = np.zeros(len(searched_rows(np.flatnonzero(fold.held))))
        if self.scale <= EXACT * known.std():
            return
        # The sliver is the same with and without terms, so that their losses can be compared.
        half = 0.5 if self.range.is_whole else SLIVER * self.scale / 2
        if has_terms:
            rows = searched_rows(np.flatnonzero(fold.training))
            terms = selected_terms(inputs[rows], rest[rows])
            self.line = Line(inputs, values, fold.training, [t for t in terms if len(t) > 1])
            rest = values - self.line(inputs)
            self.scale = float(rest[fold.training].std())
        edges = (rest[:, None] + [-half, half]) / self.scale
        edges[values <= self.range.low, 0], edges[values >= self.range.high, 1] = -BEYOND, BEYOND
        self.network, self.losses = trained(Logistics(), inputs, edges, fold)

    def draw(self, inputs: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        rest = Logistics().draw(self.network(inputs), uniforms) if self.network else 0.0
        return self.range.nearest(self.line(inputs) + self.scale * rest)


class Expectation:
    """The mean alone, which is all that a value needs of a reward."""

    def __init__(
        self, inputs: np.ndarray, values: np.ndarray, fold: Fold, has_terms: bool = False
    ) -> None:
        known = values[fold.training | fold.held]
        self.center, self.scale, self.bounds = known.mean(), known.std(), (known.min(), known.max())
        targets = (values - self.center) / (self.scale or 1)
        self.network, self.losses = trained(Mean(), inputs, targets, fold, has_terms)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        means = self.center + self.scale * self.network(inputs)[:, 0].astype(float)
        return _clipped(means, *self.bounds)


class Line:
    """Least squares, with a ridge that only settles what the rows leave open."""

    def __init__(
        self, inputs: np.ndarray, values: np.ndarray, rows: np.ndarray, terms: Sequence[Term] = ()
    ) -> None:
        """It reads every input, and also these products of them."""
        own = inputs[rows]
        design = np.hstack([own, values_of(terms, own).T], dtype=float)
        means, mean = design.mean(axis=0), values[rows].mean()
        design -= means
        gram, moments = design.T @ design, design.T @ (values[rows] - mean)
        slopes = np.linalg.solve(gram + LEAST_RIDGE * np.eye(len(gram)), moments)
        # Noise in the values calls for a ridge in proportion.
        unexplained = (values[rows] - mean - design @ slopes).var() / (values[rows].var() or 1)
        slopes = np.linalg.solve(
            gram + (LEAST_RIDGE + NOISY_RIDGE * unexplained) * np.eye(len(gram)), moments
        )
        self.terms, self.constant = terms, np.float64(mean - means @ slopes)
        self.slopes, self.term_slopes = np.split(slopes.astype(np.float32), [own.shape[1]])

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        values = inputs[:, : len(self.slopes)] @ self.slopes
        if self.terms:
            values += self.term_slopes @ values_of(self.terms, inputs)
        return values + self.constant


@dataclass(frozen=True)
class Learning(Portable, Generic[Fit]):
    """A `Learner` of one family."""

    family: Callable[[np.ndarray, np.ndarray, Fold], Fit]
    inputs: np.ndarray
    values: np.ndarray

    def fit(self, fold: Fold) -> Fit:
        return self.family(self.inputs, self.values, fold)


def column_families(values: np.ndarray) -> list[Family]:
    """Those that may suit a column with these values. Whole numbers may be ids or counts."""
    levels = np.unique(values)
    families = with_and_without_terms(Category if len(levels) <= FEW_LEVELS else Quantity)
    if FEW_LEVELS < len(levels) <= MOST_LEVELS and not (levels % 1).any():
        families.append(Category)
    return families


def with_and_without_terms(family: Family) -> list[Family]:
    """A few products suit weak, noisy effects. A network alone suits sharp or tangled ones."""
    return [family, partial(family, has_terms=True)]


def trained(
    head: Head, inputs: np.ndarray, targets: np.ndarray, fold: Fold, has_terms: bool = False
) -> tuple[Network, np.ndarray]:
    """A network, and its losses on the held-out rows."""
    rows = np.flatnonzero(fold.training), np.flatnonzero(fold.held)
    kind = SparseStart if has_terms else HeadedNetwork
    network, scored = kind(head, inputs, targets, *rows, fold.number or 0), searched_rows(rows[1])
    return network, head.loss(network(inputs[scored]), targets[scored])[0]


def _clipped(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """At the size of a rollout's step, `np.clip` spends longer on its checks than on this."""
    return np.minimum(np.maximum(values, low), high)
