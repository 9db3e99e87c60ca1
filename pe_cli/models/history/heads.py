"""What a network's outputs mean: the loss that trains them, and how to draw from them."""

from typing import Protocol

import numpy as np
from scipy.special import expit

COMPONENTS = 3
# A component's logarithmic scale stays within this of the residuals' own.
SCALE_RANGE = 6.0


class Head(Protocol):
    initial: np.ndarray  # the outputs before training

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's negative log-likelihood, and its slopes in the outputs."""


class Mean:
    """Least squares, which finds the mean whatever the noise is like."""

    initial = np.zeros(1)

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        errors = outputs - targets[:, None]
        return errors[:, 0] ** 2 / 2, errors


class Softmax:
    """Targets are the numbers of levels."""

    def __init__(self, counts: np.ndarray) -> None:
        self.initial = np.log(counts + 0.5) - np.log(counts.sum() + 0.5)

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slopes, taken = softmax(outputs), (np.arange(len(targets)), targets)
        losses = -np.log(slopes[taken] + 1e-30)
        slopes[taken] -= 1
        return losses, slopes

    def draw(self, outputs: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        return _pick(outputs, uniforms[:, 0])


class Logistics:
    """A mixture of logistic distributions (Salimans et al., 2017). A target is an interval: the
    bin of a whole number, all that lies beyond a wall, or a sliver round a real number."""

    initial = np.concatenate(
        [np.zeros(COMPONENTS), np.linspace(-0.5, 0.5, COMPONENTS), np.full(COMPONENTS, -0.7)]
    )

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits, means, log_scales = np.ascontiguousarray(outputs.T, float).reshape(
            3, COMPONENTS, -1
        )
        sharpness = np.exp(-log_scales.clip(-SCALE_RANGE, SCALE_RANGE))
        low, high = ((edge - means) * sharpness for edge in targets.T)
        under, over, inside = expit(low), expit(-high), -np.expm1(low - high)
        # The mass of an interval, σ(high) − σ(low), is σ(high) σ(−low) (1 − e^(low − high)).
        log_masses = np.log(inside) - _softplus(low) - _softplus(-high)
        priors = np.exp(logits - logits.max(axis=0))
        priors /= priors.sum(axis=0)
        best = log_masses.max(axis=0)
        posteriors = priors * np.exp(log_masses - best) + 1e-300
        totals = posteriors.sum(axis=0)
        posteriors /= totals
        by_mean = (over - under) * sharpness
        by_scale = high * over - low * under + (high - low) * (1 - inside) / inside
        by_scale *= (np.abs(log_scales) < SCALE_RANGE) | (by_scale * log_scales > 0)
        slopes = np.vstack([priors - posteriors, posteriors * by_mean, posteriors * by_scale])
        return -best - np.log(totals), slopes.T

    def draw(self, outputs: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        rows, picked = np.arange(len(outputs)), _pick(outputs[:, :COMPONENTS], uniforms[:, 0])
        means, log_scales = (outputs[rows, picked + part * COMPONENTS] for part in (1, 2))
        quantiles = uniforms[:, 1].clip(1e-9, 1 - 1e-9)
        scales = np.exp(log_scales.clip(-SCALE_RANGE, SCALE_RANGE))
        return means + scales * np.log(quantiles / (1 - quantiles))


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def _pick(logits: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    by_level = np.ascontiguousarray(logits.T)
    totals = np.exp(by_level - by_level.max(axis=0)).cumsum(axis=0)
    return (totals[:-1] < uniforms * totals[-1]).sum(axis=0)


def _softplus(values: np.ndarray) -> np.ndarray:
    return np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))
