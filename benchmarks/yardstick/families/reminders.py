"""Reminders get a learner to practise, and practice builds a hidden habit that feeds on itself."""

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


class Reminders(World):
    """It shows whether the learner practised yesterday, and the weekday."""

    kind, is_held_out = Kind.HIDDEN, True
    action_count, gamma, steps, is_endless = 2, 0.95, 70, True
    logs_propensities = True

    def __init__(self, rng: Rng) -> None:
        self.nudge, self.habit_speed = rng.uniform(0.8, 1.1), rng.uniform(0.08, 0.14)
        self.weekdays, self.rate = rng.normal(0, 0.3, 7), rng.uniform(0.3, 0.5)

    def first_shown(self, count: int, rng: Rng) -> Array:
        return columns(0, rng.integers(7, size=count))

    def first_hidden(self, shown: Array, rng: Rng) -> Array:
        return columns(rng.normal(-1.8, 0.3, len(shown)), 0.1)

    def step(self, shown: Array, hidden: Array, actions: Array, rng: Rng) -> Step:
        day, (keenness, habit) = shown[:, 1].astype(int), hidden.T
        logits = keenness + self.weekdays[day] + self.nudge * actions + 2.5 * habit
        practises = happens(sigmoid(logits), rng)
        habit = habit + self.habit_speed * (practises - habit)
        rewards = practises - 0.05 * actions
        return Step(columns(practises, (day + 1) % 7), rewards, columns(keenness, habit))

    def logger(self, shown: Array, hidden: Array, rng: Rng) -> Array:
        return epsilon_greedy(np.zeros(len(shown)), 2, 2 * self.rate)

    def targets(self) -> dict[str, Policy]:
        return {
            "daily": constant(1),
            "never": constant(0),
            "on three days": lambda shown: 1 * (shown[:, 1] < 3),
        }
