"""A network that starts from a sparse linear model, fitted in full.

Where outcomes are noisy, a network stops early, with every effect still shrunk. That costs little
on the logs, whose actions come and go. But a policy that keeps up one action magnifies its slow
effect, and the shrinkage with it. So the few sure effects are fitted first, and are not shrunk.
"""

import numpy as np
from scipy import linalg, optimize

from pe_cli.models.history.heads import Head
from pe_cli.models.history.network import HeadedNetwork
from pe_cli.models.history.terms import selected_terms, values_of
from pe_cli.models.layers import USUAL_ROWS, growth

MOST_ITERATIONS = 20
TOLERANCE = 1e-6


class SparseStart:
    def __init__(
        self,
        head: Head,
        inputs: np.ndarray,
        targets: np.ndarray,
        training: np.ndarray,
        held: np.ndarray,
        seed: int,
    ) -> None:
        """The arguments are those of a `HeadedNetwork`."""
        rows = searched_rows(training)
        slopes = head.loss(np.tile(head.initial, (len(rows), 1)), targets[rows])[1]
        self.terms = selected_terms(inputs[rows], slopes)
        values = values_of(self.terms, inputs).T
        self.weights = likeliest_weights(head, values[training], targets[training])
        shifted = Shifted(head, values @ self.weights, targets)
        self.network = HeadedNetwork(shifted, inputs, np.arange(len(inputs)), training, held, seed)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return values_of(self.terms, inputs).T @ self.weights + self.network(inputs)


class Shifted:
    """A head whose outputs are added to each row's `offsets`. Its targets are row numbers."""

    def __init__(self, head: Head, offsets: np.ndarray, targets: np.ndarray) -> None:
        self.head, self.offsets, self.targets = head, offsets, targets
        self.initial = np.zeros_like(head.initial)

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.head.loss(outputs + self.offsets[targets], self.targets[targets])


def searched_rows(rows: np.ndarray) -> np.ndarray:
    """Those in which terms are looked for. Their number grows as a budget for training does."""
    count = min(len(rows), round(USUAL_ROWS * growth(len(rows))))
    return rows[np.arange(count) * len(rows) // count]


def likeliest_weights(head: Head, values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Shape (terms, outputs). The first term is the constant. A ridge of one row keeps them finite
    where the terms predict a label without fail."""
    count, values = len(values), values.astype(float)
    whitener = linalg.inv(linalg.cholesky(values.T @ values / count))
    whitened = values @ whitener

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        outputs = whitened @ flat.reshape(len(whitener), -1) + head.initial
        losses, slopes = head.loss(outputs.astype(np.float32), targets)
        total = losses.sum(dtype=float) + flat @ flat / 2
        return total / count, ((whitened.T @ slopes).ravel() + flat) / count

    zeros = np.zeros(len(whitener) * len(head.initial))
    options = {"maxiter": MOST_ITERATIONS, "ftol": TOLERANCE}
    flat = optimize.minimize(objective, zeros, jac=True, method="L-BFGS-B", options=options).x
    weights = whitener @ flat.reshape(len(whitener), -1)
    weights[0] += head.initial
    return weights.astype(np.float32)
