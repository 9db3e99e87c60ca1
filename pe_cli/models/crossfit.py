"""Cross-fitting: a model is fitted once for each fold, and predicts the rows that it did not see.

Its errors are then independent of those rows' noise. Model selection, standard errors and the
doubly robust estimate all need that.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from pe_cli.system.spreading import spread
from pe_cli.system.threads import thread_map

FOLDS = 4

Fit = TypeVar("Fit", covariant=True)


@dataclass(frozen=True)
class Fold:
    """A split of a sample's rows, as two masks."""

    number: int | None  # None if no rows are held out
    training: np.ndarray
    held: np.ndarray

    @classmethod
    def whole(cls, rows: int) -> Self:
        return cls(None, np.ones(rows, bool), np.zeros(rows, bool))

    def reversed(self) -> Self:
        return replace(self, training=self.held, held=self.training)

    def at(self, rows: np.ndarray) -> Self:
        return replace(self, training=self.training[rows], held=self.held[rows])

    def within(self, mask: np.ndarray) -> Self:
        return replace(self, training=self.training & mask, held=self.held & mask)


def deal_folds(units: np.ndarray, seed: int) -> list[Fold]:
    """`units` numbers each row's independent unit from 0. A unit is never split among folds."""
    homes = np.random.default_rng(seed).permutation(units.max() + 1)[units] % FOLDS
    return [Fold(number, homes != number, homes == number) for number in range(FOLDS)]


class Portable:
    """Marks a `Learner` whose fits take far longer than sending it to another machine."""


class Learner(Protocol[Fit]):
    def fit(self, fold: Fold) -> Fit:
        """Learn from `fold.training`. `fold.held` may only pick a ridge or a time to stop."""


@dataclass(frozen=True)
class CrossFit(Generic[Fit]):
    folds: Sequence[Fold]
    fits: Sequence[Fit]

    def out_of_fold(self, predict: Callable[[Fit, np.ndarray], np.ndarray]) -> np.ndarray:
        """`predict(fit, rows)` for each row, by the fit that held it out, or NaN if none did."""
        rows = [np.flatnonzero(fold.held) for fold in self.folds]
        parts = list(thread_map(lambda job: predict(*job), zip(self.fits, rows, strict=True)))
        predictions = np.full((len(self.folds[0].held), *parts[0].shape[1:]), np.nan)
        predictions[np.concatenate(rows)] = np.concatenate(parts)
        return predictions


def cross_fit(learner: Learner[Fit], folds: Sequence[Fold]) -> CrossFit[Fit]:
    run = spread if isinstance(learner, Portable) else thread_map
    return CrossFit(folds, list(run(learner.fit, folds)))
