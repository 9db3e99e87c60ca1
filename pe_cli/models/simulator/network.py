"""A small neural network, for what is too sharp or has too many inputs for a smooth kernel."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from pe_cli.models.layers import ROUND_UPDATES, Training, predict, rate_share
from pe_cli.models.ridge import ridge_weights
from pe_cli.system.progress import report

LINEAR_RIDGE = 1e-6  # for each row, held out or not
HIDDEN = (64, 64, 64)
BATCH_ROWS = 256
RATE = 0.012
# The network is checked on this many held-out rows after each of the optimiser's rounds.
CHECK_ROWS = 2000
# Training stops after this many rounds that bring no better check.
PATIENCE = 8
# Each target's loss is divided by its residual variance, plus this share of its whole variance.
LEAST_VARIANCE = 1e-3


class Network:
    """A linear fit, and layers that learn what it leaves. Inputs should be of about size 1."""

    def __init__(
        self,
        inputs: np.ndarray,
        targets: np.ndarray,
        used: np.ndarray,
        held: np.ndarray,
        updates: int,
        seed: int,
    ) -> None:
        """It is fitted to the rows that `used` marks. The rows `held` say when to stop."""
        terms = np.column_stack([np.ones(len(inputs)), inputs])
        self.linear = ridge_weights(terms, targets, used, [LINEAR_RIDGE * len(used) / used.sum()])[
            0
        ]
        rest = targets - terms @ self.linear
        self.scales = rest[used].std(axis=0)
        rest = (rest / np.where(self.scales > 0, self.scales, np.inf)).astype(np.float32)
        inputs, held = inputs.astype(np.float32), held[:: 1 + len(held) // CHECK_ROWS]

        least, waited = np.inf, 0
        for weights in _training(inputs[used], rest[used], updates, np.random.default_rng(seed)):
            report()
            squares = np.square(predict(weights, inputs[held]) - rest[held]).mean(axis=0)
            loss, waited = np.log(squares + 1e-12).sum(), waited + 1
            if loss < least or math.isinf(least):
                self.weights, least, waited = weights, loss, 0
            if waited == PATIENCE:
                break

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        rest = predict(self.weights, inputs)
        return inputs @ self.linear[1:] + self.linear[0] + self.scales * rest


def _training(
    inputs: np.ndarray, targets: np.ndarray, updates: int, rng: np.random.Generator
) -> Iterator[list[np.ndarray]]:
    """The layers' weights after each round."""
    layers = [
        rng.standard_normal((before + 1, after)) / np.sqrt(before)
        for before, after in pairwise((inputs.shape[1], *HIDDEN))
    ] + [np.zeros((HIDDEN[-1] + 1, targets.shape[1]))]
    network, inputs = Training(layers, BATCH_ROWS), np.ascontiguousarray(inputs)
    variances = np.ones(targets.shape[1], np.float32)
    for update in range(1, updates + 1):
        rows = rng.integers(len(inputs), size=BATCH_ROWS)
        errors = network.outputs(inputs, rows) - targets[rows]
        variances += 0.02 * (np.square(errors).mean(axis=0) - variances)
        worths = 1 / (variances + LEAST_VARIANCE)
        network.descend(errors * (worths / worths.mean()), RATE * rate_share(update, updates))
        if update % ROUND_UPDATES == 0:
            yield network.averages
