"""A call centre's queue, through a day with a rush. Callers who wait too long hang up."""

import numpy as np

from benchmarks.yardstick.world import (
    Array,
    Kind,
    Policy,
    Rng,
    Step,
    World,
    columns,
    constant,
    epsilon_greedy,
)


class Staffing(World):
    """It shows the queue, the hour, the day's demand and the agents who are on."""

    kind, is_held_out = Kind.NOISY, True
    action_count, steps = 5, 24

    def __init__(self, rng: Rng) -> None:
        self.calls, self.rush = rng.uniform(4, 5), rng.uniform(0.5, 0.8)
        self.impatience, self.exploration = rng.uniform(0.1, 0.2), rng.uniform(0.5, 0.8)
        self.irrelevant_columns = int(rng.integers(11))

    def first_shown(self, count: int, rng: Rng) -> Array:
        return columns(0, 0, rng.normal(0, 0.3, count), 2)

    def step(self, shown: Array, hidden: Array, actions: Array, rng: Rng) -> Step:
        (queue, hour, demand, before), agents = shown.T, actions + 1
        rate = self.calls * np.exp(demand) * (1 - self.rush * np.cos(np.pi * hour / 12))
        waiting = queue + rng.poisson(rate)
        waiting -= np.minimum(waiting, rng.poisson(2 * agents))
        lost = rng.binomial(waiting.astype(int), self.impatience)
        cost = agents + 0.3 * abs(agents - before) + 0.2 * waiting + 3 * lost
        demand = rng.normal(0.9 * demand, 0.13)
        return Step(columns(waiting - lost, hour + 1, demand, agents), -cost)

    def logger(self, shown: Array, hidden: Array, rng: Rng) -> Array:
        return epsilon_greedy(np.minimum(1 + shown[:, 0] // 3, 4), 5, self.exploration)

    def targets(self) -> dict[str, Policy]:
        def by_forecast(shown: Array) -> Array:
            busy = np.exp(shown[:, 2]) * (1 - 0.6 * np.cos(np.pi * shown[:, 1] / 12))
            return np.clip(np.round(2.3 * busy + 0.4 * shown[:, 0] - 0.7), 0, 4).astype(int)

        return {"by forecast": by_forecast, "full": constant(4), "lean": constant(1)}
