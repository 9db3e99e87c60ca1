"""A drug lowers blood sugar after a delay, by each patient's hidden sensitivity."""

import numpy as np

from benchmarks.yardstick.world import (
    Array,
    Kind,
    Policy,
    Rng,
    Step,
    World,
    columns,
    unit_lognormal,
)


class Dosing(World):
    """It shows a noisy reading and the meal to come. Very low sugar is rare, and costly."""

    kind = Kind.HIDDEN

    def __init__(self, rng: Rng) -> None:
        self.steps, self.absorption = int(rng.integers(30, 51)), rng.uniform(0.3, 0.5)
        self.sensor_sd, self.variation = rng.uniform(0.3, 0.6), rng.uniform(0.15, 0.3)
        self.exploration, self.irrelevant_columns = rng.uniform(0.5, 0.7), int(rng.integers(6))

    def first_shown(self, count: int, rng: Rng) -> Array:
        return columns(rng.normal(9, 1.5, count), 0)

    def first_hidden(self, shown: Array, rng: Rng) -> Array:
        sensitivity = unit_lognormal(self.variation, len(shown), rng)
        return columns(rng.normal(shown[:, 0], self.sensor_sd), 0, sensitivity)

    def step(self, shown: Array, hidden: Array, actions: Array, rng: Rng) -> Step:
        meal, (sugar, on_board, sensitivity) = shown[:, 1], hidden.T
        absorbed = self.absorption * on_board
        sugar = sugar + 0.15 * (10 - sugar) + meal - sensitivity * absorbed
        on_board = on_board - absorbed + np.maximum(actions[:, 0], 0)
        cost = 0.1 * (sugar - 6) ** 2 + 10 * (sugar < 3.5)
        meal = (rng.random(len(meal)) < 0.2) * rng.uniform(0.5, 2, len(meal))
        shown = columns(rng.normal(sugar, self.sensor_sd), meal)
        return Step(shown, -cost, columns(sugar, on_board, sensitivity))

    def logger(self, shown: Array, hidden: Array, rng: Rng) -> Array:
        return columns(np.maximum(rng.normal(0.15 * (shown[:, 0] - 5.5), self.exploration), 0))

    def targets(self) -> dict[str, Policy]:
        def basal_bolus(shown: Array) -> Array:
            return columns(np.clip(0.45 + 0.15 * (shown[:, 0] - 6) + 0.5 * shown[:, 1], 0, 2))

        return {
            "basal and bolus": basal_bolus,
            "sliding scale": lambda shown: columns(np.clip(0.2 * (shown[:, 0] - 5.7), 0, 2)),
            "timid": lambda shown: np.full((len(shown), 1), 0.3),
        }
