"""What the small neural networks share: their layers, optimiser and back-propagation.

A last layer with more rows of weights than the layer before it has outputs also reads the network's
inputs, as a linear shortcut.
"""

import numpy as np

WEIGHT_DECAY = 0.02
WARM_UPDATES = 30
# This often, the optimiser's axes are found anew.
ROUND_UPDATES = 40
# More rows than this earn more training.
USUAL_ROWS = 25_000


class Layer:
    """Its optimiser is SOAP (Vyas et al., 2024): Adam, along the main axes of the gradient's rows
    and columns. It needs far fewer updates than plain Adam."""

    def __init__(self, weights: np.ndarray) -> None:
        """The last row of `weights` is the bias."""
        self.weights = weights.astype(np.float32)
        self.average = self.weights.copy()  # of recent weights, which is less noisy than the last
        self.momentum, self.squares = np.zeros((2, *weights.shape), np.float32)
        self.spreads = [np.zeros((size, size), np.float32) for size in weights.shape]
        self.axes = [np.eye(size, dtype=np.float32) for size in weights.shape]

    def descend(self, gradient: np.ndarray, update: int, rate: float, window: float = 20) -> None:
        """`average` is over about the last `window` updates."""
        self.momentum += 0.1 * (gradient - self.momentum)
        if update % 2 == 0:
            for spread, side in zip(self.spreads, (gradient, gradient.T), strict=True):
                spread += 0.05 * (side @ side.T - spread)
        if update % ROUND_UPDATES == 4:
            (rows, left), (columns, right) = map(np.linalg.eigh, self.spreads)
            # The old squares belong to the old axes. The spreads imply new ones.
            self.squares = np.abs(np.outer(rows, columns) / (rows.sum() + 1e-30))
            self.axes = [left, right]
        left, right = self.axes
        turned = left.T @ gradient @ right
        self.squares += max(0.05, 1 / update) * (np.square(turned) - self.squares)
        moves = left.T @ self.momentum @ right / (np.sqrt(self.squares) + 1e-9)
        self.weights *= 1 - rate * WEIGHT_DECAY
        self.weights -= left @ (rate * moves.clip(-1, 1)) @ right.T
        self.average += (self.weights - self.average) / window


def growth(rows: int) -> float:
    """The factor by which a budget for training grows with the rows."""
    return max(1.0, rows / USUAL_ROWS) ** 0.5


def rate_share(update: int, updates: int) -> float:
    """The share of the full learning rate. It warms up, holds, and then falls."""
    return min(update / WARM_UPDATES, 1, 1.5 * (1 - update / updates) + 0.002)


def forward(
    weights: list[np.ndarray], inputs: np.ndarray
) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
    """The outputs, and what entered each layer, with its gates."""
    passed = [(inputs, inputs[:0])]
    for own in weights[:-1]:
        passed.append(_swish(passed[-1][0] @ own[:-1] + own[-1]))
    hidden, last = passed[-1][0], weights[-1]
    outputs = hidden @ last[: hidden.shape[1]]
    if _has_shortcut(last, hidden):
        outputs = outputs + inputs @ last[hidden.shape[1] : -1]
    return outputs + last[-1], passed


def gradients(
    weights: list[np.ndarray], passed: list[tuple[np.ndarray, np.ndarray]], slopes: np.ndarray
) -> list[np.ndarray]:
    """Back-propagation: the loss's gradient for each layer, from its `slopes` at the outputs."""
    found = []
    for own, (hidden, gates) in zip(weights[::-1], passed[::-1], strict=True):
        read = (hidden, passed[0][0]) if _has_shortcut(own, hidden) else (hidden,)
        found.append(np.vstack([*(each.T @ slopes for each in read), slopes.sum(axis=0)]))
        if len(gates):
            slopes = slopes @ own[: hidden.shape[1]].T * (gates + hidden * (1 - gates))
    return found[::-1]


def _has_shortcut(weights: np.ndarray, hidden: np.ndarray) -> bool:
    return len(weights) > hidden.shape[1] + 1


def _swish(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sum times its gate, which is its logistic function, and the gates."""
    gates = 0.5 + 0.5 * np.tanh(0.5 * sums)
    return sums * gates, gates
