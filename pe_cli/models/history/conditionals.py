"""The distribution of one column given some inputs, and the choice of a family for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from pe_cli.models.crossfit import Fold, cross_fit
from pe_cli.models.history.heads import Head, Logistics, Mean, Softmax, softmax
from pe_cli.models.history.network import HeadedNetwork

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

Fit = TypeVar("Fit")


class Conditional(Protocol):
    loss: float  # on held-out rows

    def draw(self, inputs: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """A value for each row, from its two random numbers."""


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
        return np.clip(np.round(values) if self.is_whole else values, self.low, self.high)


class Category:
    def __init__(self, inputs: np.ndarray, values: np.ndarray, fold: Fold) -> None:
        self.levels = np.unique(values[fold.training | fold.held])
        numbers = np.searchsorted(self.levels, values)
        self.head = Softmax(np.bincount(numbers[fold.training], minlength=len(self.levels)))
        self.network = _trained(self.head, inputs, numbers, fold)
        self.loss = self.network.loss

    def chances(self, inputs: np.ndarray) -> np.ndarray:
        return softmax(self.network(inputs).astype(float))

    def draw(self, inputs: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        return self.levels[self.head.draw(self.network(inputs), uniforms)]


class Quantity:
    """A linear fit, and a mixture round it. A conserved stock or a counter stays exact."""

    def __init__(self, inputs: np.ndarray, values: np.ndarray, fold: Fold) -> None:
        known = values[fold.training | fold.held]
        self.range, self.line = Range.of(known), Line(inputs, values, fold.training)
        rest = values - self.line(inputs)
        self.scale, self.network, self.loss = float(rest[fold.training].std()), None, 0.0
        if self.scale > EXACT * known.std():
            half = 0.5 if self.range.is_whole else SLIVER * self.scale / 2
            edges = (rest[:, None] + [-half, half]) / self.scale
            edges[values <= self.range.low, 0], edges[values >= self.range.high, 1] = (
                -BEYOND,
                BEYOND,
            )
            self.network = _trained(Logistics(), inputs, edges, fold)
            self.loss = self.network.loss

    def draw(self, inputs: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        rest = Logistics().draw(self.network(inputs), uniforms) if self.network else 0.0
        return self.range.nearest(self.line(inputs) + self.scale * rest)


class Expectation:
    """The mean alone, which is all that a value needs of a reward."""

    def __init__(self, inputs: np.ndarray, values: np.ndarray, fold: Fold) -> None:
        known = values[fold.training | fold.held]
        self.center, self.scale, self.bounds = known.mean(), known.std(), (known.min(), known.max())
        self.network = _trained(Mean(), inputs, (values - self.center) / (self.scale or 1), fold)
        self.loss = self.network.loss

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return np.clip(
            self.center + self.scale * self.network(inputs)[:, 0].astype(float), *self.bounds
        )


class Line:
    """Least squares, with a ridge that only settles what the rows leave open."""

    def __init__(self, inputs: np.ndarray, values: np.ndarray, rows: np.ndarray) -> None:
        terms = inputs[rows].astype(float)
        means, mean = terms.mean(axis=0), values[rows].mean()
        terms -= means
        gram, moments = terms.T @ terms, terms.T @ (values[rows] - mean)
        slopes = np.linalg.solve(gram + LEAST_RIDGE * np.eye(len(gram)), moments)
        # Noise in the values calls for a ridge in proportion.
        unexplained = (values[rows] - mean - terms @ slopes).var() / (values[rows].var() or 1)
        self.slopes = np.linalg.solve(
            gram + (LEAST_RIDGE + NOISY_RIDGE * unexplained) * np.eye(len(gram)), moments
        )
        self.constant = mean - means @ self.slopes

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.slopes.astype(np.float32) + np.float64(self.constant)


@dataclass(frozen=True)
class Learning(Generic[Fit]):
    """A `Learner` of one family."""

    family: Callable[[np.ndarray, np.ndarray, Fold], Fit]
    inputs: np.ndarray
    values: np.ndarray

    def fit(self, fold: Fold) -> Fit:
        return self.family(self.inputs, self.values, fold)


def fit_column(inputs: np.ndarray, values: np.ndarray, folds: Sequence[Fold]) -> list[Conditional]:
    """One for each fold. Where whole numbers may be ids or counts, the first fold decides."""
    levels = np.unique(values[folds[0].training | folds[0].held])
    families: list[type] = [Category] if len(levels) <= FEW_LEVELS else [Quantity]
    if FEW_LEVELS < len(levels) <= MOST_LEVELS and not (levels % 1).any():
        families.append(Category)
    first = min((each(inputs, values, folds[0]) for each in families), key=lambda fit: fit.loss)
    return [first, *cross_fit(Learning(type(first), inputs, values), folds[1:]).fits]


def _trained(head: Head, inputs: np.ndarray, targets: np.ndarray, fold: Fold) -> HeadedNetwork:
    rows = np.flatnonzero(fold.training), np.flatnonzero(fold.held)
    return HeadedNetwork(head, inputs, targets, *rows, seed=fold.number or 0)
