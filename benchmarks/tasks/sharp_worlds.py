"""Worlds whose rewards or moves have edges, which a smooth model blurs."""

import numpy as np
from scipy.special import expit

from benchmarks.tasks.policies import Rule
from benchmarks.tasks.worlds import Pendulum, Step, World


class Goal(World):
    """A point on a plane earns 1 for each step that lands in a small disc."""

    center = np.array([0.6, 0.6])

    def starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(-1, 0, (count, 2))

    def step(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Step:
        after = np.clip(states + 0.1 * actions + rng.normal(0, 0.02, states.shape), -1, 1)
        is_inside = np.linalg.norm(after - self.center, axis=1) < 0.12
        return after, 1.0 * is_inside, np.zeros(len(after), bool)


class Prices(World):
    """One step: a customer buys at the price asked, or does not."""

    def starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(size=(count, 3))

    def step(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Step:
        buys = rng.random(len(states)) < expit(3 * (0.7 * states[:, 0] - actions[:, 0]))
        return states, (2 + actions[:, 0]) * buys, np.ones(len(states), bool)


class Upright(World):
    """Gymnasium's pendulum, with a reward only while it is near the top and slow."""

    pendulum = Pendulum()

    def starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.pendulum.starts(count, rng)

    def step(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Step:
        after, _, ended = self.pendulum.step(states, actions, rng)
        return after, 1.0 * (np.cos(states[:, 0]) > 0.995) * (abs(states[:, 1]) < 0.3), ended

    def observe(self, states: np.ndarray) -> np.ndarray:
        return self.pendulum.observe(states)


class Reservoir(World):
    """The state is the level, the inflow and a price. Released water earns the price, and a spill
    or a low level costs a fine."""

    def starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform([30, 4, 0.5], [70, 8, 1.5], (count, 3))

    def step(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Step:
        level, inflow, price = states.T
        released = np.minimum(4.0 * actions, level)
        level = level + inflow - released
        inflow = 0.7 * inflow + rng.gamma(1.5, 1.2, len(level))
        rewards = 0.1 * price * released - 3.0 * (level > 100) - 1.0 * (level < 25)
        price = 1 + 0.6 * (price - 1) + rng.normal(0, 0.25, len(level))
        after = np.column_stack([np.minimum(level, 100), inflow, price])
        return after, rewards, np.zeros(len(level), bool)


class Rebates(World):
    """One step: a rebate wins over only the customers whose doubt it just outweighs."""

    def starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(size=(count, 5))

    def step(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Step:
        doubt = np.abs(states[:, 0]) - 0.5 * states[:, 1] + rng.logistic(0, 0.15, len(states))
        rebate = 1 + actions[:, 0]
        return states, (3 - rebate) * (rebate > doubt), np.ones(len(states), bool)


def toward(*place: float) -> Rule:
    return lambda observations: 5 * (np.array(place) - observations)


def hold_level(level: float, eagerness: float = 0.0) -> Rule:
    """It releases more above the level, and with `eagerness` when the price is high."""
    return lambda seen: np.clip(2 + (seen[:, 0] - level) / 12 + eagerness * (seen[:, 2] - 1), 0, 3)


def affine(constant: float, *weights: float) -> Rule:
    return lambda seen: constant + seen[:, : len(weights)] @ np.array(weights)[:, None]


def match_doubt(seen: np.ndarray) -> np.ndarray:
    return np.abs(seen[:, :1]) - 0.5 * seen[:, 1:2] - 0.7
