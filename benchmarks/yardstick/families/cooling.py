"""A rack's jobs heat a hidden core, which slows itself down once it is hot."""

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
)


class Cooling(World):
    """It shows the exhaust's temperature and the queue of jobs. The action is the clock's step."""

    kind, is_held_out = Kind.HIDDEN, True
    action_count, gamma, steps, is_endless = 4, 0.95, 100, True

    def __init__(self, rng: Rng) -> None:
        self.inertia, self.limit = rng.uniform(0.1, 0.16), rng.uniform(0.65, 0.75)
        self.sensor_sd, self.exploration = rng.uniform(0.1, 0.2), rng.uniform(0.6, 0.9)

    def first_shown(self, count: int, rng: Rng) -> Array:
        return columns(rng.normal(0.3, 0.15, count), rng.poisson(4, count))

    def first_hidden(self, shown: Array, rng: Rng) -> Array:
        return rng.normal((0.3 + shown[:, 0]) / 2, 0.07)

    def step(self, shown: Array, core: Array, actions: Array, rng: Rng) -> Step:
        power = (1 + actions) / 4
        speed = 6 * power * (1 - 0.6 * sigmoid(10 * (core - self.limit)))
        done = np.minimum(rng.poisson(speed), shown[:, 1])
        queue = np.minimum(shown[:, 1] - done + rng.poisson(3.5, len(core)), 20)
        core = core + self.inertia * (power**2 - core) + rng.normal(0, 0.02, len(core))
        exhaust = rng.normal(core, self.sensor_sd)
        return Step(columns(exhaust, queue), done - power, core)

    def logger(self, shown: Array, hidden: Array, rng: Rng) -> Array:
        return epsilon_greedy(np.full(len(shown), 2), 4, self.exploration)

    def targets(self) -> dict[str, Policy]:
        return {
            "by exhaust": lambda shown: 3 - (shown[:, 0] > 0.5),
            "flat out": constant(3),
            "quiet": constant(0),
        }
