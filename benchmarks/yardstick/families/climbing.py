"""A climber on a ladder whose rungs have ids in no order. Effort builds up a hidden fatigue."""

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
    happens,
)


class Climbing(World):
    """It shows only the rung's id. The reward is the height, less the effort."""

    kind = Kind.HIDDEN
    action_count, steps = 2, 30

    def __init__(self, rng: Rng) -> None:
        self.ids, self.tiring = rng.permutation(rng.choice([60, 150, 400])), rng.uniform(0.2, 0.25)
        self.rungs, self.stride = np.argsort(self.ids), 1 + len(self.ids) // 60

    def first_shown(self, count: int, rng: Rng) -> Array:
        return columns(rng.integers(len(self.ids), size=count))

    def first_hidden(self, shown: Array, rng: Rng) -> Array:
        return np.zeros(len(shown))

    def step(self, shown: Array, fatigue: Array, efforts: Array, rng: Rng) -> Step:
        climbs, top = efforts * ~happens(fatigue, rng), len(self.ids) - 1
        move = self.stride * (2 * climbs - 1) + rng.integers(-2, 3, len(shown))
        rung = np.clip(self.rungs[shown[:, 0].astype(int)] + move, 0, top)
        fatigue = 0.7 * fatigue + self.tiring * efforts
        return Step(columns(self.ids[rung]), rung / top - 0.1 * efforts, fatigue)

    def logger(self, shown: Array, hidden: Array, rng: Rng) -> Array:
        return np.full((len(shown), 2), 0.5)

    def targets(self) -> dict[str, Policy]:
        return {
            "always": constant(1),
            "never": constant(0),
            "paced": lambda shown: epsilon_greedy(np.zeros(len(shown)), 2, 0.8),
        }
