"""Simulators for states that are fully shown and move smoothly, and the world that runs them."""

from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from pe_cli.data.actions import ActionSet
from pe_cli.data.policy import Actor
from pe_cli.models.history.findings import Findings
from pe_cli.models.history.rollouts import Outcome, Totals
from pe_cli.models.history.steps import Situation
from pe_cli.models.history.world import World
from pe_cli.models.question import Question
from pe_cli.models.sample import Sample, Taken
from pe_cli.models.simulator.dynamics import NEIGHBOURS, Dynamics, dynamics_by_fold
from pe_cli.models.simulator.ending import Ending
from pe_cli.models.simulator.manifold import Manifold
from pe_cli.models.simulator.steps import Steps
from pe_cli.models.support import Cells
from pe_cli.system.threads import thread_map

LEAST_FOLD_ROWS = 25
# The reward at a step limit may be unlike all others, so it gets a model even from few rows.
LEAST_FINAL_ROWS = 2
# Where this share of the steps end an episode, their rewards get a full model of their own.
OFTEN_ENDS = 0.1
# From this share, the steps that go on are ignored if they are too few to learn from.
ALWAYS_ENDS = 0.995
# Each simulator runs enough rollouts for about TARGET_STEPS steps.
LEAST_ROLLOUTS = 50
TARGET_STEPS = 10_000


@dataclass(frozen=True)
class SmoothMember:
    """The simulator of one fold. Each of its parts is None where the logs have no such steps."""

    going_on: Dynamics | None
    ending: Ending | None
    last: Dynamics | None  # for the rewards of steps that end an episode
    final: Dynamics | None  # for those at the step limit
    manifold: Manifold
    actions: ActionSet
    step_limit: int | None
    rewards: tuple[float, float]
    draws = 3  # its steps have little noise

    @property
    def randoms(self) -> tuple[int]:
        return (1 + NEIGHBOURS + int(self.manifold.is_whole.sum()),)

    def step(
        self, now: Situation, actions: np.ndarray, inputs: np.ndarray, uniforms: np.ndarray
    ) -> Outcome:
        states = after = self.manifold.tamed(now.observations)
        if self.actions.count:
            actions = 1.0 * (actions == np.arange(self.actions.count + 1))
        luck, fractions, roundings = np.split(uniforms, [1, 1 + NEIGHBOURS], axis=1)
        is_final, rewards = now.ages + 1 == (self.step_limit or 0), np.zeros(len(states))
        ended = is_final | (not self.going_on)
        if self.going_on:
            heading, after, rewards = self.going_on.step(states, actions, fractions)
            after = self.manifold.nearest(after, roundings)
            if self.ending:
                chances, lasts = self.ending.predict(heading, rewards)
                ends = (luck[:, 0] < chances) & ~is_final
                ended, rewards = ended | ends, np.where(ends, lasts, rewards)
        for model, own in (self.last, ended & ~is_final), (self.final, is_final):
            if model and own.any():
                rewards[own] = model.step(states[own], actions[own], fractions[own])[2]
        after = np.where(ended[:, None], now.observations, after)
        return Outcome(ended, after, np.clip(rewards, *self.rewards))


class Simulators:
    """One simulator for each fold that is left out."""

    def __init__(
        self, sample: Sample, question: Question, actions: ActionSet, cells: Cells
    ) -> None:
        data, manifold = sample.data, Manifold(sample.points)
        taken = Taken(actions, actions.as_choices(np.asarray(data.actions)))

        def fitted(mask: np.ndarray, least: int = LEAST_FOLD_ROWS) -> list[Dynamics]:
            if not _has_rows(sample, mask, least):
                return []
            return dynamics_by_fold(Steps(sample, taken, manifold, mask), cells)

        def ending(member: Dynamics) -> Ending:
            fold = sample.folds[member.fold.number or 0].within(~at_limit)
            return Ending(sample, member.predicted, member.rewards, fold)

        at_limit = sample.at_limit(question)
        terminals = data.terminals & ~at_limit
        self.going_on = fitted(~data.terminals)
        ends_often = terminals.mean() >= OFTEN_ENDS and np.ptp(data.rewards[terminals])
        self.lasts = fitted(terminals) if ends_often or not self.going_on else []
        finals = fitted(at_limit & question.reaches_limit, LEAST_FINAL_ROWS)
        endings = list(thread_map(ending, self.going_on if terminals.any() else []))
        shared = manifold, actions, question.step_limit, (data.rewards.min(), data.rewards.max())
        members = [
            SmoothMember(
                self.going_on[number] if self.going_on else None,
                endings[number] if endings else None,
                self.lasts[number] if self.lasts else None,
                finals[number] if finals else None,
                *shared,
            )
            for number in range(len(sample.folds))
        ]
        columns = np.arange(sample.points.shape[1])
        self.world = World(sample, actions, question, columns, Findings(), members)

    def for_logs(self, sample: Sample, has_own_rewards: bool) -> Self:
        adapted = copy(self)
        adapted.world = self.world.for_logs(sample, has_own_rewards)
        return adapted

    @staticmethod
    def can_learn(sample: Sample, question: Question) -> bool:
        terminals, at_limit = sample.data.terminals, sample.at_limit(question)
        if question.reaches_limit and at_limit.any():
            return _has_rows(sample, at_limit, LEAST_FINAL_ROWS) and _has_rows(sample, ~terminals)
        always_ends = (terminals & ~at_limit).mean() >= ALWAYS_ENDS
        return _has_rows(sample, terminals if always_ends else ~terminals)

    @property
    def unexplained(self) -> float:
        """The held-out share of variance that the median simulator misses, in the worst column of
        the next state. Last rewards count too, where they have their own model."""
        shares = [each.unexplained[:-1].max() for each in self.going_on]
        lasts = [each.unexplained[-1] for each in self.lasts]
        return float(max(np.median(each) for each in (shares, lasts) if each))

    def run(self, actor: Actor) -> np.ndarray:
        """Plain returns, with no correction, in the shape (simulators, rollouts)."""
        world, count = self.world, len(self.world.members)
        rng = np.random.default_rng([world.sample.seed, 2])
        starts = np.tile(world.some_starts(LEAST_ROLLOUTS, TARGET_STEPS, rng), count)
        visits = world.run(actor, world.sample, starts, rng)
        return Totals.of(len(starts), world.question, visits).returns.reshape(count, -1)


def _has_rows(sample: Sample, mask: np.ndarray, least: int = LEAST_FOLD_ROWS) -> bool:
    return min(mask[fold.held].sum() for fold in sample.folds) >= least
