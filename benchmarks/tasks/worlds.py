"""Many copies of an environment, stepped together."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np

Step = tuple[np.ndarray, np.ndarray, np.ndarray]  # the next states, the rewards, and the true ends


class World(ABC):
    """A state is a row of numbers, from which the observation follows."""

    name: str

    @cached_property
    def env(self) -> Any:
        return gymnasium.make(self.name).unwrapped

    @abstractmethod
    def starts(self, count: int, rng: np.random.Generator) -> np.ndarray: ...

    @abstractmethod
    def step(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Step: ...

    def observe(self, states: np.ndarray) -> np.ndarray:
        return states


class Classic(World):
    """Gymnasium's equations on whole arrays, which makes true values quick to find."""

    def require_faithful(self) -> None:
        env, rng = self.env, np.random.default_rng(0)
        env.reset(seed=0)
        env.action_space.seed(0)
        for _ in range(300):
            state, action = np.array(env.state, float)[None], env.action_space.sample()
            ours, reward, ended = self.step(state, np.array([action]), rng)
            theirs = env.step(action)
            assert np.allclose(self.observe(ours)[0], theirs[0], atol=1e-5), self.name
            assert np.allclose([reward[0], ended[0]], theirs[1:3], atol=1e-5), self.name
            if ended[0]:
                env.reset()


class CartPole(Classic):
    name = "CartPole-v1"

    def starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(-0.05, 0.05, (count, 4))

    def step(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Step:
        _, speed, angle, spin = states.T
        push = (20.0 * actions - 10 + 0.05 * spin**2 * np.sin(angle)) / 1.1
        turn = (9.8 * np.sin(angle) - np.cos(angle) * push) / (2 / 3 - np.cos(angle) ** 2 / 22)
        after = states + 0.02 * np.column_stack(
            [speed, push - turn * np.cos(angle) / 22, spin, turn]
        )
        return (
            after,
            np.ones(len(after)),
            (abs(after[:, 0]) > 2.4) | (abs(after[:, 2]) > np.pi / 15),
        )


class MountainCar(Classic):
    name = "MountainCar-v0"

    def starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.column_stack([rng.uniform(-0.6, -0.4, count), np.zeros(count)])

    def step(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Step:
        place, speed = states.T
        speed = np.clip(speed + 0.001 * (actions - 1) - 0.0025 * np.cos(3 * place), -0.07, 0.07)
        place = np.clip(place + speed, -1.2, 0.6)
        speed[(place == -1.2) & (speed < 0)] = 0
        return np.column_stack([place, speed]), -np.ones(len(place)), (place >= 0.5) & (speed >= 0)


class Pendulum(Classic):
    name = "Pendulum-v1"

    def starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform([-np.pi, -1], [np.pi, 1], (count, 2))

    def step(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Step:
        (angle, spin), torque = states.T, np.clip(actions[:, 0], -2, 2)
        cost = _wrapped(angle) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
        spin = np.clip(spin + 0.05 * (15 * np.sin(angle) + 3 * torque), -8, 8)
        return np.column_stack([angle + 0.05 * spin, spin]), -cost, np.zeros(len(cost), bool)

    def observe(self, states: np.ndarray) -> np.ndarray:
        return np.column_stack([np.cos(states[:, 0]), np.sin(states[:, 0]), states[:, 1]])


class Acrobot(Classic):
    name = "Acrobot-v1"

    def starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(-0.1, 0.1, (count, 4))

    def step(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Step:
        def slope(state: np.ndarray) -> np.ndarray:
            first, second, spin, twist = state
            whole, shared = 3.5 + np.cos(second), 1.25 + 0.5 * np.cos(second)
            lower = 4.9 * np.sin(first + second)
            upper = lower + 14.7 * np.sin(first) - np.sin(second) * twist * (twist / 2 + spin)
            drive = actions - 1 + shared / whole * upper - np.sin(second) * spin**2 / 2 - lower
            bend = drive / (1.25 - shared**2 / whole)
            return np.array([spin, twist, -(shared * bend + upper) / whole, bend])

        slopes = [slope(states.T)]
        for share in (0.1, 0.1, 0.2):
            slopes.append(slope(states.T + share * slopes[-1]))
        after = states + np.tensordot([1, 2, 2, 1], slopes, 1).T / 30
        limits = np.pi * np.array([4, 9])
        after = np.hstack([_wrapped(after[:, :2]), np.clip(after[:, 2:], -limits, limits)])
        ended = -np.cos(after[:, 0]) - np.cos(after[:, 0] + after[:, 1]) > 1
        return after, ended - 1.0, ended

    def observe(self, states: np.ndarray) -> np.ndarray:
        turns = [wave(states[:, joint]) for joint in (0, 1) for wave in (np.cos, np.sin)]
        return np.column_stack([*turns, states[:, 2:]])


class Plant(World):
    """A noisy linear system with 12 states, 3 controls and a quadratic cost."""

    def __init__(self) -> None:
        rng = np.random.default_rng(1)
        self.drift = 0.95 * np.linalg.qr(rng.normal(size=(12, 12)))[0]
        self.control = rng.normal(size=(3, 12)) / 4

    def starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(size=(count, 12))

    def step(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Step:
        after = states @ self.drift + actions @ self.control + rng.normal(0, 0.2, states.shape)
        cost = (states**2).mean(axis=1) + 0.05 * (actions**2).sum(axis=1)
        return after, -cost, np.zeros(len(cost), bool)


class Corridor(World):
    """A sparse reward at one end. Beside the place there are readings that mean nothing: noise in
    large units, a constant, a category, and a sensor that now and then gives a wild number."""

    def starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._with_readings(rng.uniform(-0.3, 0.1, count), rng)

    def step(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Step:
        place = states[:, 0] + 0.05 * (2 * actions - 1) + rng.normal(0, 0.15, len(states))
        return self._with_readings(place, rng), 1.0 * (place > 1), abs(place) > 1

    def _with_readings(self, place: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        noise = rng.normal(size=(len(place), 4)) * [1e4, 1, 1, 1e-3]
        noise[rng.random(len(place)) < 2e-4, 1] = 1e6
        return np.column_stack(
            [place, noise, np.full(len(place), 7), rng.integers(3, size=len(place))]
        )


class Mujoco(World):
    """A state is the observation, and then the simulator's own positions and speeds."""

    def __init__(self, name: str) -> None:
        self.name = name

    def starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        self.env.np_random = rng
        return np.array([self._state(self.env.reset()[0]) for _ in range(count)])

    def step(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Step:
        env, steps = self.env, []
        for state, action in zip(states[:, self._width :], actions, strict=True):
            env.data.qpos[:], env.data.qvel[:] = state[: env.model.nq], state[env.model.nq :]
            observation, reward, ended, _, _ = env.step(action)
            steps.append((self._state(observation), reward, ended))
        after, rewards, ends = map(np.array, zip(*steps, strict=True))
        return after, rewards.astype(float), ends

    def observe(self, states: np.ndarray) -> np.ndarray:
        return states[:, : self._width]

    @property
    def _width(self) -> int:
        return self.env.observation_space.shape[0]

    def _state(self, observation: np.ndarray) -> np.ndarray:
        return np.concatenate([observation, self.env.data.qpos, self.env.data.qvel])


class Finite(World):
    """A table of transitions, so that values are exact."""

    def __init__(self, name: str) -> None:
        self.name = name

    @cached_property
    def model(self) -> tuple[np.ndarray, ...]:
        """The starts, and by (state, action, outcome) the chance, next state, reward and end."""
        if "Sepsis" in self.name:
            import icu_sepsis  # noqa: F401  (registers it)

            chances, rewards, starts = (
                self.env.dynamics[key] for key in ("tx_mat", "r_mat", "d_0")
            )
            after = np.broadcast_to(np.arange(len(starts)), chances.shape)
            return starts, chances, after, rewards, after >= len(starts) - 3
        table = self.env.P
        outcomes = np.zeros((len(table), len(table[0]), 3, 4))
        for state, row in table.items():
            for action, listed in row.items():
                outcomes[state, action, : len(listed)] = listed
        chances, after, rewards, ends = np.moveaxis(outcomes, -1, 0)
        return self.env.initial_state_distrib, chances, after.astype(int), rewards, ends > 0

    def starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(len(self.model[0]), count, p=self.model[0])

    def step(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Step:
        _, chances, after, rewards, ends = self.model
        taken = states, actions, draw(chances[states, actions], rng)
        return after[taken], rewards[taken], ends[taken]

    def action_values(self, policy: np.ndarray | None, gamma: float, steps: int) -> np.ndarray:
        """Of a table of probabilities, or else of the best policy."""
        from scipy import sparse

        _, chances, after, rewards, ends = self.model
        (count, actions, _), listed = chances.shape, np.nonzero(chances * ~ends)
        pairs = listed[0] * actions + listed[1]
        moves = sparse.csr_array(
            (chances[listed], (pairs, after[listed])), (count * actions, count)
        )
        means, values = (chances * rewards).sum(axis=2), np.zeros(count)
        for _ in range(steps):
            by_action = means + gamma * (moves @ values).reshape(count, actions)
            values = by_action.max(axis=1) if policy is None else (policy * by_action).sum(axis=1)
        return by_action


def draw(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One column for each row."""
    totals = chances.cumsum(axis=1)
    return (totals < totals[:, -1:] * rng.random((len(totals), 1))).sum(axis=1)


def _wrapped(angles: np.ndarray) -> np.ndarray:
    return (angles + np.pi) % (2 * np.pi) - np.pi
