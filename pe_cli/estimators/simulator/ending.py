"""The chance that an episode ends, and its last reward, from the state that it is heading for."""

import numpy as np
from scipy.special import expit

from pe_cli.estimators.sample import backwards
from pe_cli.estimators.study import Study
from pe_cli.estimators.surface import Surface

CENTERS, OTHER_ROWS, NEAR_STEPS = 40, 3000, 6
RIDGES, NEWTON_STEPS = (1.0, 1e-2, 1e-4, 1e-6), 20


class Ending:
    def __init__(self, study: Study, heading: np.ndarray, fold: int) -> None:
        """`heading` has each row's predicted next state. The fold is left out, to pick the
        ridge."""
        data = study.sample.data
        self.kernel = study.kernel(CENTERS, 2.0)
        # The rows just before an end fix the border. A sample stands for all the others.
        is_near = backwards(data.terminals, 0.5 * ~data.ends) > 0.5**NEAR_STEPS
        stride = 1 + data.n // OTHER_ROWS
        counts = np.where(is_near, 1.0, stride * (np.arange(data.n) % stride == 0))
        rows = np.flatnonzero(counts)
        features, ended, counts = (
            self.kernel(heading[rows]).algebra(),
            1.0 * data.terminals[rows],
            counts[rows],
        )
        is_held = np.isin(rows, study.sample.folds[fold])
        weights, fits = np.zeros(features.shape[1]), []
        weights[0] = np.log((ended.sum() + 0.5) / data.n)
        for ridge in RIDGES:
            weights = _logistic(
                features[~is_held], ended[~is_held], counts[~is_held], ridge, weights
            )
            fits.append((_loss(features @ weights, ended, counts * is_held), weights))
        weights = min(fits, key=lambda fit: fit[0])[1]

        lasts, rewards = (
            features[ended > 0][:, : self.kernel.bumps.start],
            data.rewards[data.terminals],
        )
        earned = np.zeros(len(weights))
        square = lasts.T @ lasts + 0.01 * np.diag(np.arange(lasts.shape[1]) > 0)
        earned[: lasts.shape[1]] = np.linalg.solve(square, lasts.T @ rewards)
        self.surface = Surface(self.kernel, np.column_stack([weights, earned]))
        self.rewards = rewards.min(), rewards.max()

    def predict(self, heading: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        odds, rewards = self.surface(heading).T
        return expit(odds), np.clip(rewards, *self.rewards)


def _loss(odds: np.ndarray, ended: np.ndarray, counts: np.ndarray) -> float:
    return float(counts @ np.logaddexp(0, odds * (1 - 2 * ended)))


def _logistic(
    features: np.ndarray, ended: np.ndarray, counts: np.ndarray, ridge: float, weights: np.ndarray
) -> np.ndarray:
    """By Newton's method, from `weights`."""
    penalty = np.append(1e-9, np.full(len(weights) - 1, ridge))

    def cost(weights: np.ndarray) -> float:
        return _loss(features @ weights, ended, counts) + penalty @ weights**2 / 2

    for _ in range(NEWTON_STEPS):
        chances, before = expit(features @ weights), cost(weights)
        bends = counts * chances * (1 - chances)
        unsure = features[bends > 1e-6] * np.sqrt(bends[bends > 1e-6])[:, None]
        slope = (counts * (ended - chances)) @ features - penalty * weights
        step = np.linalg.solve(unsure.T @ unsure + np.diag(penalty), slope)
        while (after := cost(weights + step)) > before and np.abs(step).max() > 1e-9:
            step /= 2
        weights = weights + step
        if before - after < 0.05:
            break
    return weights
