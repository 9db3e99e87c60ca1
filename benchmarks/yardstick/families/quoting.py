"""An insurer quotes a premium. Customers take it only below a price of their own."""

import numpy as np

from benchmarks.yardstick.world import Array, Kind, Policy, Rng, Step, World, columns, happens


class Quoting(World):
    """It shows the driver's risk, the region and last year's premium."""

    kind, is_held_out = Kind.ONE_STEP, True
    steps = 1

    def __init__(self, rng: Rng) -> None:
        self.rivals, self.loyalty = rng.normal(0.1, 0.1, 6), rng.uniform(0.1, 0.2)
        self.exploration, self.irrelevant_columns = rng.uniform(0.2, 0.3), int(rng.integers(12))

    def first_shown(self, count: int, rng: Rng) -> Array:
        risk = rng.normal(size=count)
        return columns(risk, rng.integers(6, size=count), rng.lognormal(0.2 * risk, 0.15))

    def step(self, shown: Array, hidden: Array, actions: Array, rng: Rng) -> Step:
        (risk, region, last), premium = shown.T, actions[:, 0]
        limit = rng.lognormal(self.rivals[region.astype(int)] + 0.2 * risk, 0.2)
        limit += self.loyalty * (premium <= last)
        claims = happens(0.2 * np.exp(0.3 * risk), rng) * rng.exponential(2.5, len(risk))
        return Step(shown, (premium < limit) * (premium - claims), ended=True)

    def logger(self, shown: Array, hidden: Array, rng: Rng) -> Array:
        return shown[:, 2:] * rng.lognormal(0, self.exploration, (len(shown), 1))

    def targets(self) -> dict[str, Policy]:
        return {
            "a little less": lambda shown: 0.95 * shown[:, 2:],
            "a third more": lambda shown: 1.33 * shown[:, 2:],
            "flat": lambda shown: np.full((len(shown), 1), 0.8),
        }
