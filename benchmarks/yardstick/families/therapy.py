"""A therapy that helps some patients and harms others. The sicker ones were given it more often."""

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


class Therapy(World):
    """It shows age, severity, a marker, other illnesses and the hospital."""

    kind = Kind.ONE_STEP
    action_count, steps = 2, 1

    def __init__(self, rng: Rng) -> None:
        self.hospitals, self.benefit = rng.normal(0, 0.4, 8), rng.uniform(0.7, 1.1)
        self.selection, self.irrelevant_columns = rng.uniform(0.7, 1.5), int(rng.integers(10, 101))
        self.logs_propensities = rng.random() < 0.5

    def first_shown(self, count: int, rng: Rng) -> Array:
        age, (severity, marker) = rng.uniform(30, 90, count), rng.normal(size=(2, count))
        return columns(age, severity, marker, rng.poisson(age / 40), rng.integers(8, size=count))

    def step(self, shown: Array, hidden: Array, treated: Array, rng: Rng) -> Step:
        age, severity, marker, illnesses, hospital = shown.T
        frailty = ((age - 50) / 30) ** 2 + 0.2 * illnesses * np.exp(severity / 2)
        effect = self.benefit * (0.3 + np.tanh(2 * marker) - 0.5 * (age > 75))
        health = 1 + self.hospitals[hospital.astype(int)] - severity - frailty + treated * effect
        return Step(shown, 1.0 * happens(sigmoid(health), rng), ended=True)

    def logger(self, shown: Array, hidden: Array, rng: Rng) -> Array:
        treats = 0.02 + 0.96 * sigmoid(self.selection * shown[:, 1] - 0.02 * (shown[:, 0] - 50))
        return columns(1 - treats, treats)

    def targets(self) -> dict[str, Policy]:
        return {
            "by marker": lambda shown: 1 * (shown[:, 2] > 0),
            "everyone": constant(1),
            "no one": constant(0),
        }
