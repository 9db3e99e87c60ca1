"""A small network with a linear shortcut, trained for any head until held-out rows say stop."""

from itertools import pairwise

import numpy as np

from pe_cli.models.history.heads import Head
from pe_cli.models.layers import Training, growth, predict, rate_share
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
        more = growth(len(training))
        updates, batch = round(UPDATES * more), round(BATCH_ROWS * more)
        held = held[:: 1 + len(held) // round(CHECK_ROWS * more)]
        checks, network = (inputs[held], targets[held]), Training([*firsts, last], batch)
        inputs = np.ascontiguousarray(inputs, np.float32)

        self.weights = network.weights
        self.loss, waited = float(head.loss(self(checks[0]), checks[1])[0].mean()), 0
        for update in range(1, updates + 1):
            if (place := (update - 1) % CHECK_EVERY) == 0:
                rows = training[rng.integers(len(training), size=(CHECK_EVERY, batch))]
                wanted = targets[rows]
            slopes = head.loss(network.outputs(inputs, rows[place]), wanted[place])[1]
            window = max(LEAST_WINDOW, AVERAGED * update)
            network.descend(slopes, RATE * rate_share(update, updates), window)
            if update % CHECK_EVERY == 0:
                report()
                averages = network.averages
                loss = float(head.loss(predict(averages, checks[0]), checks[1])[0].mean())
                waited += 1
                if loss < self.loss:
                    self.weights, self.loss, waited = averages, loss, 0
                if waited >= PATIENCE * more:
                    break

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return predict(self.weights, inputs)
