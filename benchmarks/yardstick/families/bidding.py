"""A first-price auction for one advert. The winner pays its bid, and now and then makes a sale."""

import numpy as np

from benchmarks.yardstick.world import (
    Array,
    Kind,
    Policy,
    Rng,
    Step,
    World,
    columns,
    happens,
    sigmoid,
)


class Bidding(World):
    """It shows the visitor's intent, the site and the auction's floor."""

    kind = Kind.ONE_STEP
    steps = 1

    def __init__(self, rng: Rng) -> None:
        self.rivalry, self.margin = rng.normal(-0.3, 0.3, 8), rng.uniform(7, 9)
        self.exploration, self.irrelevant_columns = rng.uniform(0.5, 0.7), int(rng.integers(16))

    def first_shown(self, count: int, rng: Rng) -> Array:
        floors = rng.uniform(0.1, 0.8, count)
        return columns(rng.normal(size=count), rng.integers(8, size=count), floors)

    def step(self, shown: Array, hidden: Array, actions: Array, rng: Rng) -> Step:
        (intent, site, floor), bid = shown.T, actions[:, 0]
        rival = rng.lognormal(self.rivalry[site.astype(int)] + 0.2 * intent, 0.3)
        sells = happens(sigmoid(1.2 * intent - 1.5), rng)
        profit = (bid > np.maximum(rival, floor)) * (self.margin * sells - bid)
        return Step(shown, profit, ended=True)

    def logger(self, shown: Array, hidden: Array, rng: Rng) -> Array:
        return rng.lognormal(0.2 * shown[:, :1] - 0.1, self.exploration)

    def targets(self) -> dict[str, Policy]:
        return {
            "by intent": lambda shown: np.clip(0.95 + 0.5 * shown[:, :1], 0.3, 2),
            "flat": lambda shown: np.full((len(shown), 1), 0.9),
            "at the floor": lambda shown: shown[:, 2:] + 0.15,
        }
