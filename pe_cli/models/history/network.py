"""A small network with a linear shortcut, trained for any head until held-out rows say stop."""

from itertools import pairwise

import numpy as np

from pe_cli.models.history.heads import Head
from pe_cli.models.layers import Layer, forward, gradients, growth, rate_share
from pe_cli.system.progress import report

HIDDEN = (32, 32)
BATCH_ROWS = 512
RATE = 0.01
UPDATES = 600
CHECK_EVERY = 20
CHECK_ROWS = 8000
PATIENCE = 5
# The weights are averaged over this share of the updates so far, so that the noise of the batches
# falls as fast as that of the rows.
AVERAGED = 0.25
LEAST_WINDOW = 20


class HeadedNetwork:
    def __init__(
        self,
        head: Head,
        inputs: np.ndarray,
        targets: np.ndarray,
        training: np.ndarray,
        held: np.ndarray,
        seed: int,
    ) -> None:
        """`training` and `held` are row numbers. The held rows only say when to stop."""
        rng, sizes = np.random.default_rng(seed), (inputs.shape[1], *HIDDEN)
        firsts = [
            np.vstack(
                [rng.normal(0, (before + 1) ** -0.5, (before, after)), rng.normal(0, 0.5, after)]
            )
            for before, after in pairwise(sizes)
        ]
        last = np.vstack([np.zeros((sizes[-1] + sizes[0], len(head.initial))), head.initial])
        layers = [Layer(each) for each in (*firsts, last)]
        more = growth(len(training))
        updates, batch = round(UPDATES * more), round(BATCH_ROWS * more)
        held = held[:: 1 + len(held) // round(CHECK_ROWS * more)]
        checks = inputs[held], targets[held]

        self.weights = [layer.weights.copy() for layer in layers]
        self.loss, waited = float(head.loss(self(checks[0]), checks[1])[0].mean()), 0
        for update in range(1, updates + 1):
            rows = training[rng.integers(len(training), size=batch)]
            weights = [layer.weights for layer in layers]
            outputs, passed = forward(weights, inputs[rows])
            slopes = (head.loss(outputs, targets[rows])[1] / batch).astype(np.float32)
            rate = RATE * rate_share(update, updates)
            for layer, gradient in zip(layers, gradients(weights, passed, slopes), strict=True):
                layer.descend(gradient, update, rate, max(LEAST_WINDOW, AVERAGED * update))
            if update % CHECK_EVERY == 0:
                report()
                averages = [layer.average.copy() for layer in layers]
                loss = float(head.loss(forward(averages, checks[0])[0], checks[1])[0].mean())
                waited += 1
                if loss < self.loss:
                    self.weights, self.loss, waited = averages, loss, 0
                if waited >= PATIENCE * more:
                    break

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return forward(self.weights, inputs)[0]
