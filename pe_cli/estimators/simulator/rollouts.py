"""Running a policy in several learned simulators at once."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pe_cli.estimators.behavior import Behavior
from pe_cli.estimators.simulator.dynamics import NEIGHBOURS, Dynamics, dynamics_by_fold
from pe_cli.estimators.simulator.ending import Ending
from pe_cli.estimators.simulator.manifold import Manifold
from pe_cli.estimators.simulator.steps import Steps
from pe_cli.estimators.study import Study
from pe_cli.system.threads import thread_map

LEAST_FOLD_ROWS = 25
# Where the first share of the steps end an episode, their rewards get a full model of their own.
# From the second, the others may be too few to learn from, and are then ignored.
OFTEN_ENDS, ALWAYS_ENDS = 0.1, 0.995
# Each simulator runs at least the first many rollouts, and more until they have the second many
# steps.
EFFORT = (200, 30_000)
# A policy may last far longer than the logged episodes did, so there are no more than this.
MOST_ROLLOUTS = 2000
# Once the discount has fallen to this, the last rewards are taken to go on.
SPENT, MOST_STEPS = 0.03, 2000
NOVELTY_EVERY = 4


class Actor(Protocol):
    def choose(self, states: np.ndarray, rng: np.random.Generator, once: bool) -> np.ndarray: ...


@dataclass(frozen=True)
class Rollouts:
    starts: np.ndarray  # the row of the sample that each began at
    returns: np.ndarray  # (simulators, rollouts)
    unsupported: float


class Simulators:
    def __init__(self, study: Study, behavior: Behavior) -> None:
        self.study, self.behavior, data = study, behavior, study.sample.data
        self.manifold = Manifold(study.states)
        self.members, self.lasts = self._fitted(are_last=False), []
        ends_often = data.terminals.mean() >= OFTEN_ENDS
        if not self.members or (ends_often and np.ptp(data.rewards[data.terminals])):
            self.lasts = self._fitted(are_last=True)
        ending = self.members if data.terminals.any() else []
        self.endings = list(
            thread_map(lambda each: Ending(study, each.predicted, each.fold), ending)
        )
        self.rewards = data.rewards.min(), data.rewards.max()

    @staticmethod
    def can_learn(study: Study) -> bool:
        always_ends = bool(study.sample.data.terminals.mean() >= ALWAYS_ENDS)
        return _has_rows(study, are_last=always_ends)

    def _fitted(self, are_last: bool) -> list[Dynamics]:
        if not _has_rows(self.study, are_last):
            return []
        steps = Steps(self.study, self.manifold, are_last)
        return dynamics_by_fold(self.study, self.behavior, steps)

    @property
    def unexplained(self) -> float:
        """The share of a state's change that the better simulators miss, in the worst dimension.
        Where episodes end often, their last rewards count too."""
        shares = [each.unexplained[:-1].max() for each in self.members]
        lasts = [each.unexplained[-1] for each in self.lasts]
        return float(max(np.median(each) for each in (shares, lasts) if each))

    @property
    def sharpness(self) -> float:
        """From 0 to 1: how far held-out steps favour networks over smooth fits."""
        firsts = self.members[:1] + self.lasts[:1]
        shares = [each.shares.mean() for first in firsts for each in first.corrections]
        return float(max(shares, default=0))

    def run(self, actor: Actor, seed: int, effort: tuple[int, int] = EFFORT) -> Rollouts:
        study, sample, rng = self.study, self.study.sample, np.random.default_rng([seed, 2])
        gamma, horizon, count = study.question.gamma, study.question.horizon, len(sample.folds)
        fading = math.log(SPENT) / math.log(gamma) if 0 < gamma < 1 else math.inf if gamma else 1
        steps = math.ceil(min(horizon or fading, MOST_STEPS))
        usual = min(steps, sample.n / max(sample.data.terminals.sum(), 1))
        most = MOST_ROLLOUTS if self.members else math.inf
        size = int(max(effort[0], min(effort[1] / usual, most)))
        starts = rng.permutation(sample.starts)[:size]
        starts = np.tile(starts, max(1, round(size / len(starts))))

        live = np.arange(count * len(starts))
        states = np.tile(self.manifold.tamed(study.states[starts]), (count, 1))
        returns, rates, lasting, known = *np.zeros((2, len(live))), *np.ones((2, len(live)))
        unsupported = 0.0
        for step in range(steps):
            actions = study.action_set.draw(actor.choose(states, rng, True), rng)
            if step % NOVELTY_EVERY == 0:
                leaving = known[live] * self.behavior.novelty(states, actions)
                unsupported += gamma**step * lasting[live] @ leaving / len(returns)
                known[live] -= leaving
            cuts = np.searchsorted(live, len(starts) * np.arange(1, count))
            pieces = (
                np.split(each, cuts)
                for each in (states, actions, rng.random((len(live), NEIGHBOURS)))
            )
            moved = thread_map(
                lambda job: self._step(*job), zip(range(count), *pieces, strict=True)
            )
            states, rewards, ending = map(np.concatenate, zip(*moved, strict=True))
            returns[live] += gamma**step * lasting[live] * rewards
            rates[live] += (rewards - rates[live]) / max(1, step + 1 - 3 * steps // 4)
            lasting[live] *= 1 - ending
            # A rollout that has probably ended is dropped, or else stands for those that were.
            is_faint = lasting[live] < 0.1
            lasting[live[is_faint]] = 0.1 * (
                0.1 * rng.random(is_faint.sum()) < lasting[live[is_faint]]
            )
            states, live = states[lasting[live] > 0], live[lasting[live] > 0]
            if not len(live):
                break
            states = self.manifold.nearest(states, rng)
        else:
            rest = float(study.question.span((horizon or math.inf) - steps))
            returns[live] += gamma**steps * lasting[live] * rates[live] * min(rest, 1e9)
        return Rollouts(starts, returns.reshape(count, -1), float(unsupported))

    def _step(
        self, number: int, states: np.ndarray, actions: np.ndarray, fractions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The next states if the episode goes on, the mean rewards, and the chances that it
        ends."""
        after, (rewards, last, ending) = states, np.zeros((3, len(states)))
        if not len(states):
            return after, rewards, ending
        if self.members:
            heading, after, rewards = self.members[number].step(states, actions, fractions)
            if self.endings:
                ending, last = self.endings[number].predict(heading)
        else:
            ending += 1
        if self.lasts:
            last = self.lasts[number].step(states, actions, fractions)[2]
        rewards, last = np.clip([rewards, last], *self.rewards)
        return after, rewards + ending * (last - rewards), ending


def _has_rows(study: Study, are_last: bool) -> bool:
    """Whether every fold has enough steps that end an episode, or else enough that go on."""
    is_own = study.sample.data.terminals == are_last
    return min(is_own[rows].sum() for rows in study.sample.folds) >= LEAST_FOLD_ROWS
