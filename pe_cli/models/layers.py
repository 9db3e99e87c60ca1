"""Training and running the small neural networks, whose layers `policies.perceptron` describes."""

from collections.abc import Sequence

import numpy as np

WEIGHT_DECAY = 0.02
WARM_UPDATES = 30
# This often, the optimiser's axes are found anew.
ROUND_UPDATES = 40
# More rows than this earn more training.
USUAL_ROWS = 25_000
# So many rows go through the layers together, and stay in the cache meanwhile.
BLOCK_ROWS = 256


def predict(weights: Sequence[np.ndarray], inputs: np.ndarray) -> np.ndarray:
    """`perceptron.forward`, compiled, for single-precision weights. Later columns are ignored."""
    from pe_kernels.prediction import run_layers

    assert inputs.shape[1] + 1 >= len(weights[0])
    widest = max((each.shape[1] for each in weights[:-1]), default=0)
    work = np.zeros((2, BLOCK_ROWS, widest), np.float32)
    outputs = np.empty((len(inputs), weights[-1].shape[1]), np.float32)
    run_layers(tuple(weights), np.ascontiguousarray(inputs, np.float32), work, outputs)
    return outputs


class Training:
    """A network with its optimiser, which is SOAP (Vyas et al., 2024): Adam, along the main axes of
    each gradient's rows and columns. It needs far fewer updates than plain Adam."""

    def __init__(self, weights: Sequence[np.ndarray], batch: int) -> None:
        """The last row of each layer's `weights` is its bias. Each update has `batch` rows."""
        from pe_kernels import network

        self.kernels, self.updates = network, 0
        self.states = tuple(np.array([w, w, *[0 * w] * 5], np.float32) for w in weights)
        self.reads = tuple(np.ones((len(w), batch), np.float32) for w in weights)
        self.units = tuple(np.zeros((2, w.shape[1], batch), np.float32) for w in weights)
        self.lefts = tuple(_side(len(w)) for w in weights)
        self.rights = tuple(_side(w.shape[1]) for w in weights)

    @property
    def weights(self) -> list[np.ndarray]:
        return [state[0].copy() for state in self.states]

    @property
    def averages(self) -> list[np.ndarray]:
        """Of the recent weights, which are less noisy than the last."""
        return [state[1].copy() for state in self.states]

    def outputs(self, inputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For a batch of the rows of single-precision `inputs`. They last until `descend`."""
        self.kernels.run_forward(self.states, self.reads, self.units, inputs, rows)
        return self.units[-1][0].T

    def descend(self, slopes: np.ndarray, rate: float, window: float = 20) -> None:
        """From each row's slopes in those outputs. The averages span about `window` updates."""
        self.updates += 1
        np.multiply(slopes.T, 1 / len(slopes), out=self.units[-1][0])
        arrays = self.states, self.reads, self.units, self.lefts, self.rights
        self.kernels.run_backward(*arrays, self.updates, float(rate), WEIGHT_DECAY, float(window))
        if self.updates % ROUND_UPDATES == 4:
            for state, left, right in zip(self.states, self.lefts, self.rights, strict=True):
                (rows, left[1]), (columns, right[1]) = map(np.linalg.eigh, (left[0], right[0]))
                # The old squares belong to the old axes. The spreads imply new ones.
                state[3] = np.abs(np.outer(rows, columns) / (rows.sum() + 1e-30))


def _side(size: int) -> np.ndarray:
    """No spread yet, and the plain axes."""
    return np.array([share * np.eye(size) for share in (0, 1, 0)], np.float32)


def growth(rows: int) -> float:
    """The factor by which a budget for training grows with the rows."""
    return max(1.0, rows / USUAL_ROWS) ** 0.5


def rate_share(update: int, updates: int) -> float:
    """The share of the full learning rate. It warms up, holds, and then falls."""
    return min(update / WARM_UPDATES, 1, 1.5 * (1 - update / updates) + 0.002)
