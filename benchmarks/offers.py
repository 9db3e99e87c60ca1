"""One-step logs of any size, with any number of columns, actions and policies."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import softmax

Logs = dict[str, Any]
TASTES = 3
TRUTH_ROWS = 1_000_000


class Offers:
    """One offer for each customer. Its worth follows three of the columns, and not linearly."""

    ANNOTATIONS = {"by": "region", "metric": ["cost", "calls"]}

    def __init__(self, columns: int, actions: int) -> None:
        rng = np.random.default_rng([columns, actions])
        self.columns, self.actions = columns, actions
        self.traits, self.habits = rng.normal(0, 0.5, (2, TASTES, actions))

    def means(self, shown: np.ndarray, actions: np.ndarray) -> np.ndarray:
        match = (np.tanh(shown[:, :TASTES]) * self.traits.T[actions]).sum(axis=1)
        return match + 0.5 * np.abs(shown[:, 0]) + 0.3 * shown[:, 1] * shown[:, 2]

    def logs(self, rows: int, has_propensities: bool = True) -> Logs:
        rng = np.random.default_rng(rows)
        shown, actions, chances = rng.normal(size=(rows, self.columns)), [], []
        for some in np.array_split(shown, 1 + rows // 2000):
            logger = softmax(0.6 * some[:, :TASTES] @ self.habits, axis=1)
            actions.append((logger.cumsum(axis=1)[:, :-1] < rng.random((len(some), 1))).sum(axis=1))
            chances.append(logger[np.arange(len(some)), actions[-1]])
        taken = np.concatenate(actions)
        logs = {"observations": shown, "actions": taken, "terminals": np.ones(rows, bool)}
        logs |= {"rewards": rng.normal(self.means(shown, taken)), "gamma": 1.0}
        return logs | ({"behavior_probs": np.concatenate(chances)} if has_propensities else {})

    def annotated(self, logs: Logs) -> Logs:
        """With five segments and two metrics."""
        rng, rewards = np.random.default_rng(0), logs["rewards"]
        metrics = {"cost": rng.normal(logs["actions"] % 3), "calls": 1.0 * (rewards < 0)}
        return logs | metrics | {"region": rng.integers(5, size=len(rewards))}

    def policies(self, count: int) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
        """Each is greedy for its own guess of the traits."""
        guesses = np.random.default_rng(0).normal(self.traits, 0.3, (count, *self.traits.shape))
        return {
            f"policy {number}": lambda shown, guess=guess: (shown[:, :TASTES] @ guess).argmax(1)
            for number, guess in enumerate(guesses, 1)
        }

    def value(self, policy: Callable[[np.ndarray], np.ndarray]) -> float:
        """Of one of its own `policies`."""
        shown = np.random.default_rng(1).normal(size=(TRUTH_ROWS, TASTES))
        return float(self.means(shown, policy(shown)).mean())
