"""Columns with many labels as a few numbers: what rows with the same label had on average.

This is target encoding (Micci-Barreca, 2001). A row's means come from the other folds, and are
shrunk as far as the labels' differences may be noise.
"""

import numpy as np

from pe_cli.models.crossfit import FOLDS
from pe_cli.models.history.coding import whole_columns

# With fewer labels than this, each has a flag of its own.
LEAST_LABELS = 41
MOST_COLUMNS = 16
# Labels must differ in a target by this many standard errors of the F ratio.
SURE_SCORE = 3.0
# In standard deviations.
OUTLIER = 4.0


class LabelMeans:
    def __init__(self, states: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> None:
        """Any column of many whole numbers may be labels. `folds` has each row's."""
        self.tables: list[tuple[int, np.ndarray, np.ndarray]] = []
        targets = targets - targets.mean(axis=0)
        for column in whole_columns(states):
            labels, places = np.unique(states[:, column], return_inverse=True)
            if LEAST_LABELS <= len(labels) < len(places) and len(self.tables) < MOST_COLUMNS:
                table = _means(places, targets, folds)
                self.tables += [(column, labels, table)] if table.size else []

    def __call__(self, states: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """A new label gets the overall mean, which is 0."""
        columns = [states[:, :0]]
        for column, labels, table in self.tables:
            places = np.searchsorted(labels[:-1], states[:, column])
            columns.append(table[folds, places] * (labels[places] == states[:, column])[:, None])
        return np.hstack(columns)

    @property
    def sources(self) -> list[int]:
        """The column that each mean is for."""
        return [column for column, _, table in self.tables for _ in range(table.shape[2])]


def action_means(
    taken: np.ndarray, count: int, states: np.ndarray, returns: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Codes for many actions, in the shape (folds, count + 1, codes): each one's mean return beyond
    what the states explain, and the slopes of that in the states, where the actions differ."""
    terms = np.column_stack([np.ones(len(states)), states.clip(-OUTLIER, OUTLIER)])
    slopes = np.linalg.lstsq(terms.T @ terms, terms.T @ returns)[0]
    effects = terms * (returns - terms @ slopes)[:, None]
    seen, places = np.unique(taken, return_inverse=True)
    means = (
        _means(places, effects, folds)
        if len(seen) < len(taken)
        else np.zeros((FOLDS, len(seen), 0))
    )
    codes = np.zeros((FOLDS, count + 1, means.shape[2]), np.float32)
    codes[:, seen] = means / (means[folds, places].std(axis=0) + 1e-300)
    return codes


def _means(places: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Shape (folds, labels, the targets in which labels differ)."""
    rows, count = len(places), places.max() + 1
    cells = folds * count + places
    sizes, *totals = (np.bincount(cells, each, FOLDS * count) for each in (None, *targets.T))
    sizes, sums = sizes.reshape(FOLDS, count, 1), np.stack(totals, -1).reshape(FOLDS, count, -1)
    between = (sums.sum(axis=0) ** 2 / sizes.sum(axis=0)).sum(axis=0)
    within = (np.square(targets).sum(axis=0) - between) / (rows - count)
    excess = between / (count - 1) - within
    differs = excess > SURE_SCORE * within * np.sqrt(2 / (count - 1) + 2 / (rows - count)) + 1e-24
    prior_rows = np.maximum(within[differs] / excess[differs] * rows / count, 1e-6)
    return (sums.sum(axis=0) - sums)[..., differs] / (sizes.sum(axis=0) - sizes + prior_rows)
