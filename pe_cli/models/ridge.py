"""Ridge regression. The first feature must be a constant."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from pe_cli.models.crossfit import Fold
from pe_cli.models.design_matrix import in_blocks
from pe_cli.system.threads import thread_map


def ridge_weights(
    features: np.ndarray,
    targets: np.ndarray,
    rows: np.ndarray,
    ridges: Sequence[float],
    gram: np.ndarray | None = None,
) -> np.ndarray:
    """The w that minimise mean((y − ȳ − Xw)²) + ridge ‖w‖² over the masked rows, with ȳ added back.

    The shape is (ridges, features, targets). The ridges must fall, and those that rounding
    outweighs are left out. `gram` is XᵀX over the rows, if it is known.
    """
    count, means = max(rows.sum(), 1), targets[rows].sum(axis=0) / max(rows.sum(), 1)
    gram = (_gram(features, rows) if gram is None else gram) / count
    products = features.T @ ((targets - means) * rows[:, None]) / count
    solutions, square = [], np.empty(gram.shape)
    for ridge in ridges:
        np.copyto(square, gram)
        square.flat[:: len(gram) + 1] += ridge
        factor, failed = linalg.lapack.dpotrf(square.T, lower=True, clean=False, overwrite_a=True)
        if failed:
            break
        solutions.append(linalg.cho_solve((factor, True), products, check_finite=False))
        solutions[-1][0] += means / features[0, 0]
    return np.array(solutions)


class RidgeRegression:
    """A `Learner` of (features, targets) weights. Held-out rows pick each target's ridge."""

    def __init__(
        self,
        features: np.ndarray,
        targets: np.ndarray,
        folds: Sequence[Fold],
        ridges: Sequence[float],
    ) -> None:
        self.features, self.targets, self.folds, self.ridges = features, targets, folds, ridges
        self.grams = list(thread_map(lambda fold: _gram(features, fold.held), folds))

    def fit(self, fold: Fold) -> np.ndarray:
        """`fold` is one of `folds`, from which some rows may have been dropped."""
        features, number = self.features, fold.number or 0
        dropped = self.folds[number].training & ~fold.training
        gram = sum(self.grams) - self.grams[number] - _gram(features, dropped)
        fits = ridge_weights(features, self.targets, fold.training, self.ridges, gram)
        stacked, errors = np.hstack(list(fits)), np.zeros((len(fits), fits.shape[2]))
        for rows in in_blocks(np.flatnonzero(fold.held)):
            guesses = (features[rows] @ stacked).reshape(len(rows), *errors.shape)
            errors += np.square(guesses - self.targets[rows, None]).sum(axis=0)
        return fits[errors.argmin(axis=0), :, np.arange(fits.shape[2])].T


def _gram(features: np.ndarray, rows: np.ndarray) -> np.ndarray:
    total = np.zeros((features.shape[1],) * 2)
    for block in map(features.__getitem__, in_blocks(np.flatnonzero(rows))):
        total += block.T @ block
    return total
