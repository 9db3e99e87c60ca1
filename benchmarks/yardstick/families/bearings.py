"""A bearing wears unseen, faster at full speed. The log has only a noisy alarm, from 0 to 5."""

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
    happens,
    sigmoid,
)


class Bearings(World):
    kind = Kind.HIDDEN
    action_count, gamma, steps, is_endless = 3, 0.95, 100, True
    SLOW, FAST, SERVICE = range(3)

    def __init__(self, rng: Rng) -> None:
        self.wear_rate, self.alarm_sd = rng.uniform(0.35, 0.45), rng.uniform(0.6, 1.0)
        self.failure_cost, self.exploration = rng.uniform(12, 18), rng.uniform(0.08, 0.16)
        self.logs_propensities = rng.random() < 0.5

    def first_shown(self, count: int, rng: Rng) -> Array:
        return columns(rng.integers(2, size=count))

    def first_hidden(self, shown: Array, rng: Rng) -> Array:
        return rng.uniform(0, 1 + shown[:, 0])

    def step(self, shown: Array, wear: Array, actions: Array, rng: Rng) -> Step:
        speed = np.array([0.5, 1, 0])[actions]
        wear = wear + self.wear_rate * speed**2 * rng.exponential(size=len(wear))
        fails = happens(speed * 0.4 * sigmoid(2 * (wear - 4)), rng)
        is_serviced = actions == self.SERVICE
        wear = np.where(fails | is_serviced, 0, wear)
        alarm = np.clip(np.round(rng.normal(wear, self.alarm_sd)), 0, 5)
        return Step(columns(alarm), speed - is_serviced - self.failure_cost * fails, wear)

    def logger(self, shown: Array, hidden: Array, rng: Rng) -> Array:
        running = columns(0.35, 0.65, np.zeros(len(shown)))
        servicing = self.exploration * (0.1 + 0.5 * shown)
        return (1 - servicing) * running + servicing * np.eye(3)[self.SERVICE]

    def targets(self) -> dict[str, Policy]:
        return {
            "prompt": lambda shown: np.where(shown[:, 0] >= 3, self.SERVICE, self.FAST),
            "to failure": constant(self.FAST),
            "gentle": lambda shown: np.where(shown[:, 0] >= 2, self.SERVICE, self.SLOW),
        }
