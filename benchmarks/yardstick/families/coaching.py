"""Training builds a slow fitness and a quick fatigue, both hidden. The tired get injured."""

import numpy as np

from benchmarks.yardstick.world import Array, Kind, Policy, Rng, Step, World, columns, happens


class Coaching(World):
    """It shows the last test's score and a rating of soreness. The action is the week's load."""

    kind, is_held_out = Kind.HIDDEN, True

    def __init__(self, rng: Rng) -> None:
        self.steps, self.exploration = int(rng.integers(25, 41)), rng.uniform(0.4, 0.55)
        self.keeping, self.recovery = rng.uniform(0.9, 0.94), rng.uniform(0.25, 0.35)
        self.irrelevant_columns = int(rng.integers(4))

    def first_shown(self, count: int, rng: Rng) -> Array:
        return columns(rng.normal(1, 0.4, count), 0)

    def first_hidden(self, shown: Array, rng: Rng) -> Array:
        return columns(rng.normal((1 + shown[:, 0]) / 2, 0.2), 0)

    def step(self, shown: Array, hidden: Array, actions: Array, rng: Rng) -> Step:
        (fitness, fatigue), load = hidden.T, np.maximum(actions[:, 0], 0)
        fitness = self.keeping * fitness + 0.3 * np.tanh(load)
        fatigue = fatigue + self.recovery * (load - fatigue)
        score = rng.normal(fitness - 0.4 * fatigue, 0.3)
        soreness = np.clip(np.round(rng.normal(2 * fatigue, 0.8)), 0, 5)
        is_injured = happens(0.012 * fatigue**3, rng)
        return Step(columns(score, soreness), score, columns(fitness, fatigue), is_injured)

    def logger(self, shown: Array, hidden: Array, rng: Rng) -> Array:
        return np.maximum(rng.normal(0.85 - 0.1 * shown[:, 1:], self.exploration), 0)

    def targets(self) -> dict[str, Policy]:
        return {
            "by soreness": lambda shown: 1.1 - 0.1 * shown[:, 1:],
            "hard": lambda shown: np.full((len(shown), 1), 1.5),
            "easy": lambda shown: np.full((len(shown), 1), 0.2),
        }
