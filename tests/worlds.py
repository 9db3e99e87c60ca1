"""Small worlds whose true values are known exactly."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from pe_cli.data.actions import ActionSet
from pe_cli.models.nuisances import Nuisances
from pe_cli.models.question import Question
from pe_cli.models.target import Target
from pe_cli.policies.function import Function
from support import episodes_of, write


@dataclass
class Table:
    """A random MDP in which every step may end the episode."""

    seed: int = 0
    states: int = 8
    actions: int = 3
    gamma: float = 0.9
    ending: float = 0.1

    def __post_init__(self):
        rng = np.random.default_rng(self.seed)
        self.moves = rng.dirichlet(np.full(self.states, 0.5), (self.states, self.actions))
        self.rewards = rng.normal(size=(self.states, self.actions))
        self.uniform = np.full((self.states, self.actions), 1 / self.actions)
        self.greedy = np.eye(self.actions)[self.rewards.argmax(axis=1)]

    def value(self, policy, horizon=2000):
        """Of state 0, where episodes start."""
        values = np.zeros(self.states)
        for _ in range(horizon):
            onward = self.gamma * (1 - self.ending) * self.moves @ values
            values = (policy * (self.rewards + onward)).sum(axis=1)
        return values[0]

    def logs(self, episodes=200, limit=40, policy=None, seed=0):
        rng, rows = np.random.default_rng(seed), []
        policy = self.uniform if policy is None else policy
        choices, moves = policy.cumsum(axis=1)[:, :-1], self.moves.cumsum(axis=2)[..., :-1]
        for _ in range(episodes):
            state = 0
            for step, (coin, die, end) in enumerate(rng.random((limit, 3))):
                action = np.searchsorted(choices[state], coin)
                after, ends = np.searchsorted(moves[state, action], die), end < self.ending
                reward = self.rewards[state, action] + rng.normal(0, 0.3)
                rows.append((state, action, reward, after, ends, step == limit - 1 and not ends))
                state = after
                if ends:
                    break
        names = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
        return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True)) | {
            "gamma": self.gamma
        }


@dataclass
class Regulator:
    """x' = 0.8 x + 0.5 a + noise at a cost of x² + 0.1 a², under a = −gain x + jitter."""

    gamma: float = 0.9
    noise: float = 0.2

    def values(self, states, gain=0.3, jitter=0.5, horizon=2000):
        squares, total = np.asarray(states, float) ** 2, 0
        for step in range(horizon):
            total -= self.gamma**step * (squares * (1 + 0.1 * gain**2) + 0.1 * jitter**2)
            squares = (0.8 - 0.5 * gain) ** 2 * squares + (0.5 * jitter) ** 2 + self.noise**2
        return total

    def value(self, **policy):
        """Episodes start from a standard normal."""
        return float(self.values(1.0, **policy))

    def logs(self, episodes=60, limit=25, seed=0):
        rng, states = np.random.default_rng(seed), np.empty((episodes, limit + 1))
        states[:, 0], actions = rng.normal(size=episodes), rng.normal(0, 0.5, (episodes, limit))
        for step in range(limit):
            actions[:, step] -= 0.3 * states[:, step]
            drift = 0.8 * states[:, step] + 0.5 * actions[:, step]
            states[:, step + 1] = rng.normal(drift, self.noise)
        return {
            "observations": states[:, :-1].reshape(-1, 1).copy(),
            "next_observations": states[:, 1:].reshape(-1, 1).copy(),
            "actions": actions.reshape(-1, 1),
            "rewards": -(states[:, :-1] ** 2 + 0.1 * actions**2).ravel(),
            "timeouts": np.arange(episodes * limit) % limit == limit - 1,
            "gamma": self.gamma,
        }


def target_of(logs, policy=None, horizon=None, seed=0, **options):
    """`policy` is a function of the observations, a table of probabilities, or None."""
    episodes = episodes_of(logs, actions=policy is not None, **options)
    question = Question(logs["gamma"], horizon)
    if policy is None:
        return Target(Nuisances(episodes, question, seed))
    models = Nuisances(episodes, question, seed, ActionSet.of(episodes))
    function = policy if callable(policy) else policy.__getitem__
    policy = Function("target", function, models.actions, episodes.header.observations)
    choices = policy.in_chunk(models.sample.data, np.random.default_rng(0))
    return Target(models, choices, policy=policy)


def holds(value, truth):
    return value.low <= truth <= value.high


def assert_coverage(hits):
    """95% intervals fail this at most one time in fifty. Of 200, at least 183 must hold."""
    assert stats.binom.cdf(sum(hits), len(hits), 0.95) > 0.02


def save(logs, path="logs.h5"):
    return write(path, {k: v for k, v in logs.items() if k != "gamma"}, gamma=logs["gamma"])
