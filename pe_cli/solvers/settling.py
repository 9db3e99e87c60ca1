"""Whether the values have stopped moving, where the gap is unknown.

A small residual does not show that: with badly conditioned features, or rare ones, it can hide a
large error in the values.
"""

import numpy as np

from pe_cli.solvers.scoring import Scorer
from pe_cli.solvers.stopping import telling_sizes
from pe_cli.system.state import Stateful

# Over the later half of the work, the values may move by this share of their size, in the mean
# square and at worst.
MOST_DRIFTS = np.array([3e-4, 1e-2])
# No feature's rows may have a mean TD error past this share of the largest reward.
MOST_FEATURE_ERROR = 0.1
# Beside values this many times the largest reward, the rewards are lost in rounding.
MOST_VALUE = 1e9
ROUNDING = 1e-11
# Snapshots lie this factor apart in epochs, so that one is always near half of the work.
SPACING, SNAPSHOTS = 1.2, 6


class Settling(Stateful):
    STATE = {"epochs": "epochs", "values": "values"}

    def __init__(self, scorer: Scorer) -> None:
        self.scorer, self.problem = scorer, scorer.problem
        self.epochs = np.empty(0)
        self.values = np.empty((0, len(self.problem.rows.sample)))
        rewards = self.problem.episodes.survey.rewards
        self.largest_reward = max(rewards.high, -rewards.low)

    def record(self, epoch: float, theta: np.ndarray) -> None:
        if len(self.epochs) and epoch < SPACING * self.epochs[-1]:
            return
        self.epochs = np.append(self.epochs, epoch)[-SNAPSHOTS:]
        self.values = np.vstack([self.values, self.problem.rows.sample @ theta])[-SNAPSHOTS:]

    def is_settled(
        self, epoch: float, theta: np.ndarray, w: np.ndarray | None, residual: float
    ) -> bool:
        if self.is_absurd(theta):
            return False
        if residual <= ROUNDING or not self.largest_reward:
            return True
        earlier = np.flatnonzero(self.epochs <= epoch / 2)
        if not len(earlier):
            return False
        values = self.problem.rows.sample @ theta
        drift = _sizes(values - self.values[earlier[-1]])
        allowed = MOST_DRIFTS * telling_sizes(_sizes(values), _sizes(values - values.mean()))
        return bool((drift <= allowed).all() and self.fits_every_feature(theta, w))

    def is_absurd(self, theta: np.ndarray) -> bool:
        reach = np.abs(theta * self.problem.rows.recipe.scales).max()
        return bool(self.largest_reward and reach > MOST_VALUE * self.largest_reward)

    def fits_every_feature(self, theta: np.ndarray, w: np.ndarray | None) -> bool:
        problem = self.problem
        masses = problem.c_diagonal / problem.rows.recipe.scales[problem.visited]
        longest = problem.episodes.survey.longest_episode
        trace_length = 1 / max(1 - problem.gamma * problem.lam, 1 / longest)
        allowed = MOST_FEATURE_ERROR * self.largest_reward * trace_length * masses
        return bool((np.abs(self.scorer.errors(theta, w)[-1]) <= allowed).all())


def _sizes(values: np.ndarray) -> np.ndarray:
    return np.array([np.sqrt(np.mean(values**2)), np.abs(values).max()])
