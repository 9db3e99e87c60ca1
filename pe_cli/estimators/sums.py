"""An estimate's terms over all the logs, in bounded memory."""

import numpy as np

from pe_cli.estimators.estimate import Influence
from pe_cli.models.crossfit import FOLDS


class Sums:
    """Terms that come a batch at a time, summed by unit and by fold."""

    def __init__(self) -> None:
        self.labels: list[np.ndarray] = []
        self.sums: list[np.ndarray] = []
        self.sizes: list[np.ndarray] = []
        self.total, self.count, self.by_fold = 0.0, 0, np.zeros(FOLDS)

    def add(self, labels: np.ndarray, terms: np.ndarray, by_fold: np.ndarray | float = 0.0) -> None:
        units, places, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        self.labels.append(units)
        self.sums.append(np.bincount(places, terms))
        self.sizes.append(sizes)
        self.total, self.count = self.total + terms.sum(), self.count + len(terms)
        self.by_fold = self.by_fold + by_fold

    def influence(self, scale: float = 1.0) -> Influence:
        """The terms are centred before they are summed, since units differ in size."""
        units, sums, sizes = map(np.concatenate, (self.labels, self.sums, self.sizes))
        return Influence.of(units, scale * (sums - sizes * self.total / self.count))
