"""Score tests of whether some terms predict what a regression leaves."""

import numpy as np
from scipy.special import ndtri

from pe_cli.models.history.coding import RandomFeatures, products
from pe_cli.models.ridge import ridge_weights

BENDS = 200


class Smoother:
    """Ridge regression on random features of the states' and actions' codes."""

    def __init__(self, states: np.ndarray, actions: np.ndarray, bends: int = BENDS) -> None:
        inputs = np.hstack([states, actions])
        curves = RandomFeatures(inputs.shape[1], min(bends, len(inputs) // 20), 0)(inputs)
        self.features = np.hstack([curves, products(actions, states)], dtype=float)
        self.gram, self.rows = self.features.T @ self.features, np.ones(len(inputs), bool)
        self.freedom = len(inputs) - len(self.gram)
        self.ridge = (0.01 + 1e-12 * self.gram.trace()) / len(inputs)

    def residuals(self, values: np.ndarray) -> np.ndarray:
        (weights,) = ridge_weights(self.features, values, self.rows, [self.ridge], self.gram)
        return values - self.features @ weights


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
    squares, errors = np.square(terms), np.square(residuals)
    variances = np.maximum(squares.T @ errors, np.outer(squares.sum(axis=0), errors.mean(axis=0)))
    return np.abs(terms.T @ residuals) / np.sqrt(variances + 1e-20)


def unit_score(term: np.ndarray, residual: np.ndarray, units: np.ndarray) -> float:
    """The same for one pair, where only whole units are independent."""
    sums = np.bincount(units, term * residual)
    return float(abs(sums.sum()) / (np.linalg.norm(sums - sums.mean()) + 1e-20))


def critical_score(tests: int, false_alarms: float) -> float:
    """Bonferroni's threshold."""
    return float(-ndtri(false_alarms / 2 / max(tests, 1)))
