"""A battery trades power, whose price reverts to its mean and now and then spikes."""

import numpy as np

from benchmarks.yardstick.world import (
    Array,
    Kind,
    Policy,
    Rng,
    Step,
    World,
    columns,
    unit_lognormal,
)


class Battery(World):
    kind = Kind.NOISY
    gamma, steps, is_endless = 0.95, 120, True

    def __init__(self, rng: Rng) -> None:
        self.capacity, self.persistence = rng.uniform(3, 5), rng.uniform(0.6, 0.8)
        self.spike_chance, self.exploration = rng.uniform(0.01, 0.03), rng.uniform(0.4, 0.7)
        self.irrelevant_columns = int(rng.integers(5, 16))

    def first_shown(self, count: int, rng: Rng) -> Array:
        return columns(rng.uniform(0, self.capacity, count), rng.normal(3, 1, count))

    def step(self, shown: Array, hidden: Array, actions: Array, rng: Rng) -> Step:
        (charge, price), count = shown.T, len(shown)
        bought = np.clip(np.clip(actions[:, 0], -1, 1), -charge, self.capacity - charge)
        profit = -price * bought - 0.2 * bought**2
        spike = (rng.random(count) < self.spike_chance) * 4 * unit_lognormal(0.7, count, rng)
        price = rng.normal(3 + self.persistence * (price - 3), 0.7) + spike
        return Step(columns(charge + bought, price), profit)

    def logger(self, shown: Array, hidden: Array, rng: Rng) -> Array:
        return columns(np.clip(rng.normal(0.1 * (3 - shown[:, 1]), self.exploration), -1, 1))

    def targets(self) -> dict[str, Policy]:
        return {
            "arbitrage": lambda shown: columns(np.clip(0.8 * (3 - shown[:, 1]), -1, 1)),
            "sell out": lambda shown: np.full((len(shown), 1), -0.3),
            "reserve": lambda shown: columns(np.where(shown[:, 1] > 5, -1, 0.3)),
        }
