"""Spraying kills pests, and breeds a hidden resistance that fades when the spraying stops."""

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
    sigmoid,
    unit_lognormal,
)


class Spraying(World):
    """It shows the pests in a trap, and the week's warmth. The dose is none, half or full."""

    kind, is_held_out = Kind.HIDDEN, True
    action_count, steps = 3, 25

    def __init__(self, rng: Rng) -> None:
        self.selection, self.fading = rng.uniform(0.3, 0.4), rng.uniform(0.04, 0.07)
        self.trap_size, self.exploration = rng.uniform(6, 14), rng.uniform(0.5, 0.8)
        self.logs_propensities = rng.random() < 0.5

    def first_shown(self, count: int, rng: Rng) -> Array:
        trapped = rng.poisson(self.trap_size * rng.gamma(8, 1 / 16, count))
        return columns(trapped, rng.normal(size=count))

    def first_hidden(self, shown: Array, rng: Rng) -> Array:
        pests = rng.gamma(8 + shown[:, 0], 1 / (16 + self.trap_size))  # their posterior
        return columns(pests, rng.normal(-2.5, 0.3, len(shown)))

    def step(self, shown: Array, hidden: Array, actions: Array, rng: Rng) -> Step:
        warmth, (pests, resistance), dose, count = shown[:, 1], hidden.T, actions / 2, len(shown)
        pests = pests * (1 - 0.6 * dose * (1 - sigmoid(resistance)))
        growth = (0.35 + 0.1 * warmth) * (1 - pests)
        pests = (pests + 0.02) * np.exp(growth) * unit_lognormal(0.1, count, rng)
        resistance = resistance + self.selection * dose - self.fading * (resistance + 2.5)
        warmth = 0.6 * warmth + 0.8 * rng.normal(size=count)
        crop = rng.normal(2 - 2 * pests, 0.3) - 0.3 * dose
        trapped = rng.poisson(self.trap_size * pests)
        return Step(columns(trapped, warmth), crop, columns(pests, resistance))

    def logger(self, shown: Array, hidden: Array, rng: Rng) -> Array:
        return epsilon_greedy(self._when_infested(shown), 3, self.exploration)

    def targets(self) -> dict[str, Policy]:
        return {
            "when infested": self._when_infested,
            "every week": constant(2),
            "when warm": lambda shown: 1 * (shown[:, 1] > 0.8),
        }

    def _when_infested(self, shown: Array) -> Array:
        return 2 * (shown[:, 0] > 0.6 * self.trap_size)
