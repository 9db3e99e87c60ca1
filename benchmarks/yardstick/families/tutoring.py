"""A tutor sets exercises by a pupil's hidden skill. Only the final exam is rewarded."""

import numpy as np

from benchmarks.yardstick.world import (
    Array,
    Kind,
    Policy,
    Rng,
    Step,
    World,
    columns,
    epsilon_greedy,
    sigmoid,
    softmax,
)


class Tutoring(World):
    """It shows the last score out of 5, and the lesson. The tutor's probabilities are logged."""

    kind = Kind.HIDDEN
    action_count, logs_propensities = 3, True
    DIFFICULTIES = np.array([-1.0, 0.5, 2.0])

    def __init__(self, rng: Rng) -> None:
        self.steps, self.pace = int(rng.integers(5, 8)), rng.uniform(0.4, 0.6)
        self.insight, self.exam_noise = rng.uniform(0.1, 0.2), rng.uniform(2, 5)

    def first_shown(self, count: int, rng: Rng) -> Array:
        return columns(rng.binomial(5, 0.5, count), 0)

    def first_hidden(self, shown: Array, rng: Rng) -> Array:
        return rng.normal(0.3 * (shown[:, 0] - 2.5), 0.5)

    def step(self, shown: Array, skill: Array, actions: Array, rng: Rng) -> Step:
        lesson, stretch = shown[:, 1], self.DIFFICULTIES[actions] - skill
        score = rng.binomial(5, sigmoid(-stretch))
        skill = skill + self.pace * np.exp(-((stretch - 0.5) ** 2) / 2)
        is_last = lesson == self.steps - 1
        exam = rng.normal(50 + 10 * skill, self.exam_noise)
        return Step(columns(score, lesson + 1), is_last * exam, skill, is_last)

    def logger(self, shown: Array, skill: Array, rng: Rng) -> Array:
        return softmax(-self.insight * abs(self.DIFFICULTIES - skill[:, None]))

    def targets(self) -> dict[str, Policy]:
        return {
            "easy": lambda shown: epsilon_greedy(np.zeros(len(shown)), 3, 0.5),
            "by score": lambda shown: epsilon_greedy(shown[:, 0] // 2, 3, 0.5),
            "ramp": lambda shown: epsilon_greedy(1 + (shown[:, 1] >= 2), 3, 0.5),
        }
