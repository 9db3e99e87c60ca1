"""Running a policy in several learned simulators at once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count as count_up
from itertools import islice
from typing import NamedTuple

import numpy as np

from pe_cli.data.policy import Actor, started
from pe_cli.models.luck import Luck
from pe_cli.models.question import Question
from pe_cli.models.sample import Sample, Taken
from pe_cli.models.simulator.dynamics import NEIGHBOURS, Dynamics, dynamics_by_fold
from pe_cli.models.simulator.ending import Ending
from pe_cli.models.simulator.manifold import Manifold
from pe_cli.models.simulator.steps import Steps
from pe_cli.models.support import Support
from pe_cli.system.threads import thread_map

LEAST_FOLD_ROWS = 25
# The reward at a step limit may be unlike all others, so it gets a model even from few rows.
LEAST_FINAL_ROWS = 2
# Where this share of the steps end an episode, their rewards get a full model of their own.
OFTEN_ENDS = 0.1
# From this share, the steps that go on are ignored if they are too few to learn from.
ALWAYS_ENDS = 0.995
# Each simulator runs enough rollouts for about TARGET_STEPS steps, within these bounds.
LEAST_ROLLOUTS = 200
MOST_ROLLOUTS = 2000
TARGET_STEPS = 30_000
# A rollout stops at this discount, or after MOST_STEPS. Its late rewards are then continued.
SPENT_DISCOUNT = 0.03
MOST_STEPS = 2000
# A rollout carries its chance of not having ended. Below this it plays Russian roulette.
FAINT = 0.1
NOVELTY_EVERY = 4


class Move(NamedTuple):
    """One step of all the rollouts that still run."""

    step: int
    rollouts: np.ndarray  # their numbers
    states: np.ndarray
    actions: np.ndarray  # as choices
    rewards: np.ndarray
    ended: np.ndarray
    lasting: np.ndarray  # (2, rollouts): the chance of not having ended, before it and after


@dataclass(frozen=True)
class Rollouts:
    starts: np.ndarray  # the row of the sample that each began at
    returns: np.ndarray  # (simulators, rollouts)
    unsupported: float  # the discounted chance of leaving what the logs show


class Simulators:
    """One simulator for each fold that is left out."""

    def __init__(self, sample: Sample, question: Question, taken: Taken, support: Support) -> None:
        self.sample, self.question, self.taken, self.support = sample, question, taken, support
        data, self.manifold = sample.data, Manifold(sample.points)
        at_limit = sample.at_limit(question)
        terminals = data.terminals & ~at_limit
        self.members = self._fitted(~data.terminals)
        self.lasts: list[Dynamics] = []  # for the rewards of steps that end an episode
        ends_often = terminals.mean() >= OFTEN_ENDS
        if not self.members or (ends_often and np.ptp(data.rewards[terminals])):
            self.lasts = self._fitted(terminals)
        self.finals = self._fitted(at_limit & question.reaches_limit, LEAST_FINAL_ROWS)

        def ending(member: Dynamics) -> Ending:
            fold = sample.folds[member.fold.number or 0].within(~at_limit)
            return Ending(sample, member.predicted, member.rewards, fold)

        self.endings = list(thread_map(ending, self.members if terminals.any() else []))
        self.rewards = data.rewards.min(), data.rewards.max()

    @staticmethod
    def can_learn(sample: Sample, question: Question) -> bool:
        terminals, at_limit = sample.data.terminals, sample.at_limit(question)
        if question.reaches_limit and at_limit.any():
            return _has_rows(sample, at_limit, LEAST_FINAL_ROWS) and _has_rows(sample, ~terminals)
        always_ends = (terminals & ~at_limit).mean() >= ALWAYS_ENDS
        return _has_rows(sample, terminals if always_ends else ~terminals)

    def _fitted(self, mask: np.ndarray, least: int = LEAST_FOLD_ROWS) -> list[Dynamics]:
        if not _has_rows(self.sample, mask, least):
            return []
        steps = Steps(self.sample, self.taken, self.manifold, mask)
        return dynamics_by_fold(steps, self.support.cells)

    @property
    def unexplained(self) -> float:
        """The held-out share of variance that the median simulator misses, in the worst column of
        the next state. Last rewards count too, where they have their own model."""
        shares = [each.unexplained[:-1].max() for each in self.members]
        lasts = [each.unexplained[-1] for each in self.lasts]
        return float(max(np.median(each) for each in (shares, lasts) if each))

    @property
    def sharpness(self) -> float:
        """From 0 to 1: how far held-out steps favour networks over smooth fits."""
        firsts = self.members[:1] + self.lasts[:1]
        shares = [each.shares.mean() for first in firsts for each in first.corrections]
        return float(max(shares, default=0))

    def run(
        self, actor: Actor, least_rollouts: int = LEAST_ROLLOUTS, target_steps: int = TARGET_STEPS
    ) -> Rollouts:
        """Every call draws the same random numbers, so that policies' errors tend to cancel."""
        sample, question = self.sample, self.question
        gamma, horizon, count = question.gamma, question.horizon, len(sample.folds)
        rng = np.random.default_rng([sample.seed, 2])
        fading = math.log(SPENT_DISCOUNT, gamma) if 0 < gamma < 1 else math.inf if gamma else 1
        steps = math.ceil(min(horizon or fading, MOST_STEPS))
        usual = min(steps, sample.n / max(sample.data.terminals.sum(), 1))
        most = MOST_ROLLOUTS if self.members else math.inf
        size = int(max(least_rollouts, min(target_steps / usual, most)))
        starts = rng.permutation(sample.starts)[:size]
        starts = np.tile(starts, max(1, round(size / len(starts))))

        returns, late_rewards = np.zeros((2, count * len(starts)))
        # Each rollout's chance of not having left what the logs show.
        known, unsupported = np.ones(len(returns)), 0.0
        rest = min(float(question.span((horizon or math.inf) - steps)), 1e9)
        moves = self.moves(actor, np.tile(sample.points[starts], (count, 1)), rng)
        for step, live, states, actions, rewards, _, (before, after) in islice(moves, steps):
            if step % NOVELTY_EVERY == 0:
                leaving = known[live] * self.support.novelty(states, actions)
                unsupported += gamma**step * before @ leaving / len(returns)
                known[live] -= leaving
            returns[live] += gamma**step * before * rewards
            late_rewards[live] += (rewards - late_rewards[live]) / max(1, step + 1 - 3 * steps // 4)
            if step + 1 == steps:
                returns[live] += gamma**steps * after * late_rewards[live] * rest
        return Rollouts(starts, returns.reshape(count, -1), float(unsupported))

    def moves(
        self, actor: Actor, states: np.ndarray, rng: np.random.Generator, faint: float = FAINT
    ) -> Iterator[Move]:
        """Until all have ended. The simulators take equal runs of the `states`, in order. With a
        `faint` of 1 a rollout simply ends or goes on."""
        count, size = len(self.sample.folds), len(states)
        live, lasting, states = np.arange(size), np.ones(size), self.manifold.tamed(states)
        choose, luck = started(actor, size), Luck(rng, size)
        for step in count_up():
            actions = self.taken.actions.draw(choose(states, live, rng), luck.of(live))
            cuts = np.searchsorted(live, size * np.arange(1, count) // count)
            uniforms = luck.of(live).random((len(live), NEIGHBOURS + 1))
            fractions = np.ascontiguousarray(uniforms[:, 1:])
            pieces = (np.split(each, cuts) for each in (states, actions, fractions))
            is_final = bool(self.finals) and step + 1 == self.question.step_limit
            jobs = zip(range(count), *pieces, [is_final] * count, strict=True)
            moved = thread_map(lambda job: self._step(*job), jobs)
            after, rewards, ending = map(np.concatenate, zip(*moved, strict=True))
            left = lasting * (1 - ending)
            left = np.where(left < faint, faint * (faint * uniforms[:, 0] < left), left)
            yield Move(step, live, states, actions, rewards, left == 0, np.array([lasting, left]))
            live, lasting = live[left > 0], left[left > 0]
            if not len(live):
                return
            states = self.manifold.nearest(after[left > 0], luck.of(live))

    def _step(
        self,
        number: int,
        states: np.ndarray,
        actions: np.ndarray,
        fractions: np.ndarray,
        is_final: bool,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The next states if the episode goes on, the mean rewards, and the chances that it
        ends."""
        after, (rewards, last, ending) = states, np.zeros((3, len(states)))
        if not len(states):
            return after, rewards, ending
        if self.members and not is_final:
            heading, after, rewards = self.members[number].step(states, actions, fractions)
            if self.endings:
                ending, last = self.endings[number].predict(heading, rewards)
        else:
            ending += 1
        if lasts := self.finals if is_final else self.lasts:
            last = lasts[number].step(states, actions, fractions)[2]
        rewards, last = np.clip([rewards, last], *self.rewards)
        return after, rewards + ending * (last - rewards), ending


def _has_rows(sample: Sample, mask: np.ndarray, least: int = LEAST_FOLD_ROWS) -> bool:
    return min(mask[fold.held].sum() for fold in sample.folds) >= least
