"""Running a policy in several learned simulators at once."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from pe_cli.estimators.behavior import Behavior
from pe_cli.estimators.simulator.dynamics import NEIGHBOURS, Dynamics, Regression
from pe_cli.estimators.simulator.ending import Ending
from pe_cli.estimators.simulator.manifold import Manifold
from pe_cli.estimators.study import Study
from pe_cli.system.threads import thread_map

LENGTHS = (1.5, 4.0)
# Rollouts in each simulator: the first many if episodes are long, and up to the second if short.
LEAST_ROLLOUTS, MOST_ROLLOUTS, ROLLOUT_ROWS = 200, 2000, 30_000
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
    """One for each fold that is left out, with kernels of two lengths in turn."""

    def __init__(self, study: Study, behavior: Behavior) -> None:
        self.study, self.behavior, data = study, behavior, study.sample.data
        self.manifold = Manifold(study.states)
        self.members: list[Dynamics] = []
        for number, length in enumerate(LENGTHS):
            regression = Regression(study, self.manifold, length)
            folds = range(number, len(study.sample.folds), len(LENGTHS))
            self.members += thread_map(partial(Dynamics, regression, behavior=behavior), folds)
            del regression  # so that the next can have its memory
        ending = self.members if data.terminals.any() else []
        self.endings = list(
            thread_map(lambda each: Ending(study, each.predicted, each.fold), ending)
        )
        self.rewards = data.rewards.min(), data.rewards.max()

    @property
    def unexplained(self) -> float:
        """The share of a state's change that the better simulators miss, in the worst dimension."""
        return float(np.median([member.unexplained[:-1].max() for member in self.members]))

    def run(self, actor: Actor, seed: int, most: int = MOST_ROLLOUTS) -> Rollouts:
        study, rng, count = self.study, np.random.default_rng([seed, 2]), len(self.members)
        gamma, horizon, sample = study.question.gamma, study.question.horizon, study.sample
        fading = math.log(SPENT) / math.log(gamma) if 0 < gamma < 1 else math.inf if gamma else 1
        steps = math.ceil(min(horizon or fading, MOST_STEPS))
        usual = min(steps, sample.n / max(sample.data.terminals.sum(), 1))
        size = int(np.clip(ROLLOUT_ROWS / usual, LEAST_ROLLOUTS, MOST_ROLLOUTS))
        size = min(size, most)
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
        member, ending = self.members[number], np.zeros(len(states))
        if not len(states):
            return states, ending, ending
        heading, rewards = member.predict(states, actions)
        rewards = np.clip(rewards, *self.rewards)
        if self.endings:
            ending, last = self.endings[number].predict(heading)
            rewards += ending * (last - rewards)
        return heading + member.noise_near(heading, fractions), rewards, ending
