"""Pushing pays at once, and builds a hidden strain. Its harm may bend beyond what the logs show."""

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


class Strain(World):
    """It shows a level of output. The seed draws the shape of the harm, and what it falls on."""

    kind = Kind.HIDDEN
    action_count, steps = 2, 30

    def __init__(self, rng: Rng) -> None:
        self.shape = rng.choice(["linear", "cubic", "threshold", "saturating"])
        self.victim = rng.choice(["pay", "output", "survival"])
        self.speed, self.rate = rng.uniform(0.1, 0.25), rng.uniform(0.35, 0.5)
        self.noise = rng.uniform(0.4, 0.8)

    def first_shown(self, count: int, rng: Rng) -> Array:
        return rng.normal(size=(count, 1))

    def first_hidden(self, shown: Array, rng: Rng) -> Array:
        return np.full(len(shown), 0.2)

    def step(self, shown: Array, strain: Array, pushes: Array, rng: Rng) -> Step:
        harm = {
            "linear": strain,
            "cubic": strain**3,
            "threshold": sigmoid(10 * (strain - 0.75)),
            "saturating": 1 - np.exp(-3 * strain),
        }[self.shape]
        to_pay, to_output, to_survival = (
            harm * (self.victim == each) for each in ("pay", "output", "survival")
        )
        output = rng.normal(0.5 * shown[:, 0] - to_output, 0.5)
        rewards = rng.normal(0.3 + 0.6 * output + pushes * (0.8 - to_pay), self.noise)
        ends = happens(0.01 + 0.1 * to_survival, rng)
        return Step(columns(output), rewards, strain + self.speed * (pushes - strain), ends)

    def logger(self, shown: Array, hidden: Array, rng: Rng) -> Array:
        chances = sigmoid(np.log(self.rate / (1 - self.rate)) + 0.4 * shown[:, 0])
        return columns(1 - chances, chances)

    def targets(self) -> dict[str, Policy]:
        return {
            "always": constant(1),
            "never": constant(0),
            "when high": lambda shown: 1 * (shown[:, 0] > -0.6),
        }
