"""What a network's outputs mean: the loss that trains them, and how to draw from them."""

from typing import Protocol

import numpy as np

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
        from pe_kernels.prediction import pick_levels

        outputs, picks = np.ascontiguousarray(outputs, np.float32), np.empty(len(outputs), np.int64)
        pick_levels(outputs, uniforms[:, 0].copy(), np.empty(outputs.shape[1]), picks)
        return picks


class Logistics:
    """A mixture of logistic distributions (Salimans et al., 2017). A target is an interval: the
    bin of a whole number, all that lies beyond a wall, or a sliver round a real number."""

    initial = np.concatenate(
        [np.zeros(COMPONENTS), np.linspace(-0.5, 0.5, COMPONENTS), np.full(COMPONENTS, -0.7)]
    )

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from pe_kernels.prediction import logistics_loss

        outputs, targets = (np.ascontiguousarray(each, float) for each in (outputs, targets))
        losses, slopes = np.empty(len(outputs)), np.empty(outputs.shape)
        logistics_loss(outputs, targets, SCALE_RANGE, np.empty((2, COMPONENTS)), losses, slopes)
        return losses, slopes

    def draw(self, outputs: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        from pe_kernels.prediction import draw_logistics

        outputs, drawn = np.ascontiguousarray(outputs, np.float32), np.empty(len(outputs))
        draw_logistics(outputs, uniforms.copy(), SCALE_RANGE, np.empty(COMPONENTS), drawn)
        return drawn


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)
