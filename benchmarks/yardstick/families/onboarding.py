"""Nudges during a free trial. The only reward is whether the user subscribes at its end."""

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
    sigmoid,
)


class Onboarding(World):
    """It shows the segment, features tried, engagement and day. Each segment likes one nudge."""

    kind = Kind.NOISY
    action_count = 5  # the first is no nudge

    def __init__(self, rng: Rng) -> None:
        self.steps, self.irrelevant_columns = int(rng.integers(7, 13)), int(rng.integers(20, 81))
        self.liked, self.response = 1 + rng.permutation(6) % 4, rng.uniform(0.8, 1.2)
        self.exploration = rng.uniform(0.6, 0.9)

    def first_shown(self, count: int, rng: Rng) -> Array:
        return columns(rng.integers(6, size=count), 0, rng.normal(size=count), 0)

    def step(self, shown: Array, hidden: Array, nudges: Array, rng: Rng) -> Step:
        segment, tried, engagement, day = shown.T
        is_liked = nudges == self._liked(shown)
        tried = tried + happens(sigmoid(engagement - 1 + self.response * is_liked), rng)
        engagement = rng.normal(0.8 * engagement - 0.15 * ((nudges > 0) & ~is_liked), 0.4)
        is_last = day == self.steps - 1
        subscribes = is_last & happens(0.05 + 0.7 * (tried >= 0.4 * self.steps), rng)
        ended = is_last | happens(0.04 * (engagement < -1), rng)
        return Step(columns(segment, tried, engagement, day + 1), 1.0 * subscribes, ended=ended)

    def logger(self, shown: Array, hidden: Array, rng: Rng) -> Array:
        return epsilon_greedy(np.where(shown[:, 2] > 0, 0, self._liked(shown)), 5, self.exploration)

    def targets(self) -> dict[str, Policy]:
        return {
            "tailored": self._liked,
            "early": lambda shown: self._liked(shown) * (shown[:, 3] < self.steps / 2),
            "one for all": constant(4),
        }

    def _liked(self, shown: Array) -> Array:
        return self.liked[np.clip(np.round(shown[:, 0]), 0, 5).astype(int)]
