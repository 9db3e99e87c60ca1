"""Score tests of whether some terms predict what a regression leaves."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np
from scipy import linalg
from scipy.special import ndtri

from pe_cli.models.history.coding import RandomFeatures, products
from pe_cli.system.threads import thread_each, thread_map

Block = TypeVar("Block")

BENDS = 200
# In rows, and as a share of the features' sum of squares, which must outweigh their rounding.
RIDGE = 0.01
ROUNDING_RIDGE = 1e-8
# Sums over rows are made a block at a time, in single precision, and added up in double.
BLOCK_ROWS = 2048
# Features beyond these are made again for each pass.
KEPT_ENTRIES = 1 << 24


def row_blocks(count: int) -> list[slice]:
    return [slice(start, start + BLOCK_ROWS) for start in range(0, max(count, 1), BLOCK_ROWS)]


def summed(
    parts: Callable[[Block], Sequence[np.ndarray]], blocks: Iterable[Block]
) -> list[np.ndarray]:
    """The total of each of the blocks' parts."""
    totals: list[np.ndarray] = []
    for own in thread_map(parts, blocks):
        totals = totals or [np.zeros(part.shape) for part in own]
        for total, part in zip(totals, own, strict=True):
            total += part
    return totals


class Smoother:
    """Ridge regression on random features of the states' and actions' codes."""

    def __init__(self, states: np.ndarray, actions: np.ndarray, bends: int = BENDS) -> None:
        self.states, self.actions, count = states, actions, len(states)
        self.curves = RandomFeatures(states.shape[1] + actions.shape[1], min(bends, count // 20), 0)
        width, self.kept = self._made(slice(0)).shape[1], dict[int, np.ndarray]()
        self.blocks, self.freedom = row_blocks(count), count - width
        self.kept_rows = KEPT_ENTRIES // width
        self.factor: tuple[np.ndarray, bool] | None = None

    def residuals(self, values: np.ndarray) -> np.ndarray:
        left = values - values.mean(axis=0, dtype=float)
        if not left.any():
            return left

        def moments(rows: slice) -> list[np.ndarray]:
            features = self._features(rows)
            crossed = features.T @ left[rows].astype(np.float32)
            return [crossed] if self.factor else [crossed, features.T @ features]

        def subtract(rows: slice) -> None:
            left[rows] -= self._features(rows) @ weights

        crossed, *gram = summed(moments, self.blocks)
        self.factor = self.factor or _factored(*gram)
        weights = linalg.cho_solve(self.factor, crossed, check_finite=False).astype(np.float32)
        thread_each(subtract, self.blocks)
        return left

    def _features(self, rows: slice) -> np.ndarray:
        if (features := self.kept.get(rows.start)) is None:
            features = self._made(rows)
            if rows.stop <= self.kept_rows:
                self.kept[rows.start] = features
        return features

    def _made(self, rows: slice) -> np.ndarray:
        states, actions = (
            e[rows].astype(np.float32, copy=False) for e in (self.states, self.actions)
        )
        inputs = np.hstack([states, actions])
        ones = np.ones((len(inputs), 1), np.float32)
        return np.hstack([ones, inputs, self.curves.bends(inputs), products(actions, states)])


def _factored(gram: np.ndarray) -> tuple[np.ndarray, bool]:
    """Rounding errors add up where many rows are the same, and then the ridge must grow."""
    ridge = RIDGE + ROUNDING_RIDGE * gram.trace()
    while linalg.lapack.dpotrf(gram + ridge / 2 * np.eye(len(gram)))[1] and np.isfinite(ridge):
        ridge *= 4
    return linalg.cho_factor(gram + ridge * np.eye(len(gram)), check_finite=False)


class CellMeans:
    """The exact regression on a table's cells."""

    def __init__(self, keys: np.ndarray) -> None:
        """Rows with equal `keys`, which are whole numbers from 0, share a cell."""
        keys = keys.astype(np.int64)
        cells = np.ravel_multi_index(tuple(keys.T), keys.max(axis=0) + 1)
        _, self.cells, self.counts = np.unique(cells, return_inverse=True, return_counts=True)
        self.freedom = len(keys) - len(self.counts)

    def residuals(self, values: np.ndarray) -> np.ndarray:
        means = [np.bincount(self.cells, column) / self.counts for column in values.T]
        return values - np.transpose(means)[self.cells]


Regression = Smoother | CellMeans


def row_scores(terms: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """(terms, residuals): the size of each covariance, in standard errors, for independent rows.

    A variance is never taken to be less than constant noise would give. Otherwise a term that
    happened to miss every rare event would look certain.
    """

    def moments(rows: slice) -> list[np.ndarray]:
        squares, errors = np.square(terms[rows]), np.square(residuals[rows])
        return [terms[rows].T @ residuals[rows], squares.T @ errors, squares.sum(0), errors.sum(0)]

    crossed, variances, squares, errors = summed(moments, row_blocks(len(terms)))
    variances = np.maximum(variances, np.outer(squares, errors / len(terms)))
    return np.abs(crossed) / np.sqrt(variances + 1e-20)


def unit_score(term: np.ndarray, residual: np.ndarray, units: np.ndarray) -> float:
    """The same for one pair, where only whole units are independent."""
    sums = np.bincount(units, term * residual)
    return float(abs(sums.sum()) / (np.linalg.norm(sums - sums.mean()) + 1e-20))


def critical_score(tests: int, false_alarms: float) -> float:
    """Bonferroni's threshold."""
    return float(-ndtri(false_alarms / 2 / max(tests, 1)))
