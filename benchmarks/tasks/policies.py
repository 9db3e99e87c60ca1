"""Simple controllers. A discrete one gives probabilities, and a continuous one actions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from benchmarks.tasks.worlds import Finite, Plant

Rule = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Greedy:
    """It follows the rule, but for a share of random actions."""

    rule: Rule
    actions: int
    epsilon: float = 0.0

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        chosen = np.eye(self.actions)[self.rule(observations).astype(int)]
        return self.epsilon / self.actions + (1 - self.epsilon) * chosen


@dataclass(frozen=True)
class Noisy:
    rule: Rule
    limit: float
    noise: float = 0.0
    gain: float = 1.0

    def __call__(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        actions = self.gain * np.clip(self.rule(observations), -self.limit, self.limit)
        noisy = actions + self.noise * rng.normal(size=actions.shape)
        return np.clip(noisy, -self.limit, self.limit)


def balance(*weights: float) -> Rule:
    return lambda observations: observations @ np.array(weights) > 0


def rock(observations: np.ndarray) -> np.ndarray:
    return 2 * (observations[:, 1] >= 0)


def pump(observations: np.ndarray) -> np.ndarray:
    return 2 * (observations[:, 5] > 0)


def swing_up(observations: np.ndarray) -> np.ndarray:
    height, side, spin = observations.T
    energy = spin**2 / 2 + 15 * (height - 1)
    holding = -(10 * np.arctan2(side, height) + 2 * spin)
    return np.where(height > 0.9, holding, -0.5 * energy * np.tanh(3 * spin + 0.1))[:, None]


def reach(observations: np.ndarray) -> np.ndarray:
    """It pulls the fingertip towards the target, and damps the joints."""
    first, second = (np.arctan2(observations[:, 2 + j], observations[:, j]) for j in (0, 1))
    outer = 0.11 * np.column_stack([-np.sin(first + second), np.cos(first + second)])
    whole = outer + 0.1 * np.column_stack([-np.sin(first), np.cos(first)])
    pulls = [(lever * observations[:, 8:10]).sum(axis=1) for lever in (whole, outer)]
    return -12 * np.column_stack(pulls) - 0.03 * observations[:, 6:8]


def linear(*rows: list[float]) -> Rule:
    return lambda observations: observations @ np.array(rows).T


def stand(observations: np.ndarray) -> np.ndarray:
    return -observations[:, 2:5] - 0.05 * observations[:, 8:11]


def stiffen(observations: np.ndarray) -> np.ndarray:
    return -observations[:, 2:8] - 0.05 * observations[:, 11:17]


def paddle(observations: np.ndarray) -> np.ndarray:
    return np.tanh(3 * np.column_stack([-observations[:, 2], observations[:, 1]]) + 0.1)


def regulate(plant: Plant) -> Rule:
    return lambda observations: -observations @ plant.drift @ np.linalg.pinv(plant.control)


def best_in(world: Finite, gamma: float) -> Rule:
    table = cache(lambda: world.action_values(None, gamma, 1000).argmax(axis=1))
    return lambda states: table()[states.astype(int).ravel()]


def clinicians(world: Finite, power: float = 1.0, best: float = 0.0) -> Rule:
    """A power below 1 spreads their choices out. `best` is a share of the best actions."""
    optimal = Greedy(best_in(world, 1), 25)

    def policy(states: np.ndarray) -> np.ndarray:
        world.model  # noqa: B018  (loads the package)
        weights = world.env.expert_policy[states.astype(int).ravel()] ** power + 1e-300
        return (1 - best) * weights / weights.sum(axis=1, keepdims=True) + best * optimal(states)

    return policy
