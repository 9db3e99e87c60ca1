"""A crane brings a swinging load to rest. No speed is logged, nor the length of the rope."""

import numpy as np

from benchmarks.yardstick.world import Array, Kind, Policy, Rng, Step, World, columns


class Crane(World):
    """It shows the trolley's place and the rope's angle."""

    kind, is_held_out = Kind.HIDDEN, True
    TICK = 0.25

    def __init__(self, rng: Rng) -> None:
        self.steps, self.drag = int(rng.integers(40, 61)), rng.uniform(0.1, 0.2)
        self.gusts, self.exploration = rng.uniform(0.02, 0.05), rng.uniform(0.4, 0.6)

    def first_shown(self, count: int, rng: Rng) -> Array:
        return columns(rng.uniform(-2, 2, count), rng.normal(0, 0.1, count))

    def first_hidden(self, shown: Array, rng: Rng) -> Array:
        return columns(0, 0, rng.uniform(2, 4, len(shown)))

    def step(self, shown: Array, hidden: Array, actions: Array, rng: Rng) -> Step:
        (place, angle), (speed, spin, rope) = shown.T, hidden.T
        push = 2 * (np.clip(actions[:, 0], -1.5, 1.5) - speed)
        pull = (9.8 * np.sin(angle) + push * np.cos(angle)) / rope
        spin = rng.normal(spin - self.TICK * (pull + self.drag * spin), self.gusts)
        speed = speed + self.TICK * push
        place, angle = place + self.TICK * speed, angle + self.TICK * spin
        cost = abs(place) + 4 * abs(angle)
        return Step(columns(place, angle), -cost, columns(speed, spin, rope))

    def logger(self, shown: Array, hidden: Array, rng: Rng) -> Array:
        return rng.normal(-0.25 * shown[:, :1], self.exploration)

    def targets(self) -> dict[str, Policy]:
        return {
            "damped": lambda shown: columns(np.clip(shown @ [-0.6, 1.5], -1, 1)),
            "blind": lambda shown: -0.3 * shown[:, :1],
            "creeping": lambda shown: -0.05 * shown[:, :1],
        }
