"""The smooth part of a simulator: kernel ridge regression of the next state and the reward."""

import numpy as np
from scipy import linalg

from pe_cli.estimators.design_matrix import in_blocks
from pe_cli.estimators.simulator.steps import Steps
from pe_cli.estimators.study import Study
from pe_cli.estimators.surface import Surface
from pe_cli.features.actions import ActionCoding
from pe_cli.system.threads import thread_each, thread_map

CENTERS, ACTION_FEATURES = 450, 350
RIDGES = 10.0 ** -np.arange(1.5, 12, 1.5)
# A rare event, such as hitting a wall, would ripple through a smooth fit. So up to this share of
# the rows are left out of it, if their errors are this many times the usual. They stay as noise.
MOST_TRIMMED, FAR_OFF = 0.02, 30.0
LINEAR_BOOST = 30.0


class Regression:
    """The features that one or more `SmoothFit`s share."""

    def __init__(self, study: Study, steps: Steps, length: float) -> None:
        data, self.steps = study.sample.data, steps
        self.kernel = study.kernel(CENTERS, length)
        self.coding = ActionCoding.shared(
            study.action_set, study.taken, self.kernel.width, ACTION_FEATURES, 1.0
        )
        # The linear terms are few and sure, so the ridge should hardly touch them.
        self.boosts = np.ones(self.coding.width)
        self.boosts[np.cumsum(self.coding.leads)[:-1]] = self.boosts[: self.kernel.bumps.start] = (
            LINEAR_BOOST
        )
        self.features = np.empty((data.n, self.coding.width))
        numbers = self.coding.numbers(study.taken)

        def encode(rows: np.ndarray) -> None:
            states = self.kernel.encoded(study.states[rows], np.float64)
            self.features[rows] = self.coding.dense(states, numbers[rows]) * self.boosts

        thread_each(encode, in_blocks(np.arange(data.n)))
        self.squares = list(thread_map(self.square, steps.folds))

    def square(self, rows: np.ndarray) -> np.ndarray:
        total = np.zeros((self.coding.width,) * 2)
        for own in map(self.features.__getitem__, in_blocks(rows)):
            total += own.T @ own
        return total


class SmoothFit:
    """Fitted to all folds but one, which picks the ridges."""

    def __init__(self, regression: Regression, fold: int) -> None:
        steps, features, self.coding = regression.steps, regression.features, regression.coding
        targets, held, used = steps.targets, steps.folds[fold], steps.outside(fold)
        square = sum(regression.squares) - regression.squares[fold]
        weights = _ridge_fit(square, features, targets, used, held)
        errors = np.abs(targets - features @ weights)
        usual = np.quantile(errors[used], 0.9, axis=0) + 1e-9 * targets.std(axis=0) + 1e-300
        excess = (errors / usual)[:, :-1].max(axis=1)
        is_rare = excess > max(FAR_OFF, np.quantile(excess[used], 1 - MOST_TRIMMED))
        if (is_rare & used).any():
            square = square - regression.square(np.flatnonzero(is_rare & used))
            weights[:, :-1] = _ridge_fit(
                square, features, targets, used & ~is_rare, held[~is_rare[held]]
            )[:, :-1]
        self.fold, self.fitted = fold, features @ weights
        table = self.coding.by_block(weights * regression.boosts[:, None])
        self.surface = Surface(regression.kernel, table.reshape(regression.kernel.width, -1))

    def __call__(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The means of the targets. `actions` are choices."""
        numbers = self.coding.numbers(actions)
        return np.einsum("nj,njo->no", numbers, self.surface(states).reshape(*numbers.shape, -1))


def _ridge_fit(
    square: np.ndarray,
    features: np.ndarray,
    targets: np.ndarray,
    used: np.ndarray,
    held: np.ndarray,
) -> np.ndarray:
    """Each target gets the ridge that suits it."""
    means = targets[used].mean(axis=0)
    centred = targets - means
    square, products = square / used.sum(), features.T @ (centred * used[:, None]) / used.sum()
    solutions = []
    for ridge in RIDGES:
        try:
            lower = np.linalg.cholesky(square + ridge * np.eye(len(square)))
        except np.linalg.LinAlgError:
            break  # rounding outweighs this ridge, and the smaller ones
        solutions.append(linalg.cho_solve((lower.T, False), products, check_finite=False))
    fits, stacked = np.array(solutions), np.hstack(solutions)
    guesses = np.concatenate([features[rows] @ stacked for rows in in_blocks(held)])
    guesses = guesses.reshape(len(held), len(fits), -1)
    best = np.square(guesses - centred[held][:, None]).sum(axis=0).argmin(axis=0)
    weights = fits[best, :, np.arange(len(best))].T
    weights[0] += means / LINEAR_BOOST
    return weights
