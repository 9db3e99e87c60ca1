"""Where a policy goes in the simulators, and what each history is worth to it there."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from pe_cli.data.matrices import Dense
from pe_cli.data.transitions import Transitions, number_successors
from pe_cli.models.crossfit import Fold
from pe_cli.models.history.bases import phases
from pe_cli.models.history.rollouts import Totals, Visit
from pe_cli.models.history.world import Surprises, World
from pe_cli.models.lstd import Basis, Equations
from pe_cli.models.question import Question
from pe_cli.models.sample import Sample
from pe_cli.system.once import cached_property

LAMBDA = 0.8
VALUE_RIDGE = 1e-4


class Leaving(NamedTuple):
    share: float  # the discounted chance of going beyond the logs
    assumed: float  # the part of the value that the simulators give for what follows

    @classmethod
    def of(cls, world: World, visits: list[Visit]) -> Self:
        gamma, count = world.question.gamma, len(visits[0].rollouts)
        is_known, share, totals = np.ones(count, bool), 0.0, Totals(count, world.question)
        for visit in visits:
            leaving = visit.rollouts[world.is_beyond(visit)]
            share += gamma**visit.step * is_known[leaving].sum() / count
            is_known[leaving] = False
            totals.add(visit._replace(rewards=visit.rewards * ~is_known[visit.rollouts]))
        return cls(share, float(totals.returns.mean()))


@dataclass(frozen=True)
class Occupancy:
    world: World
    mean_pair: np.ndarray  # the discounted sum of the features of its histories and actions
    values: np.ndarray  # (phases, features): the weights of its state values

    @classmethod
    def of(cls, world: World, visits: list[Visit]) -> Self:
        gamma, count = world.question.gamma, len(visits[0].rollouts)
        sums = (gamma**each.step * world.pairs(each).sum(axis=0, dtype=float) for each in visits)
        return cls(world, sum(sums, np.zeros(len(world.gram))) / count, _values(world, visits))

    def residuals(self, surprises: Surprises, ages: np.ndarray) -> np.ndarray:
        """r + γ V(h') less the simulator's expectation of it, for each logged row."""
        question = self.world.question
        onward = (surprises.features @ self.values.T * phases(ages + 1, question.horizon)).sum(
            axis=1
        )
        if question.horizon:
            onward *= (ages + 1) % question.horizon > 0
        return surprises.rewards + question.gamma * onward


class _Simulated(Sample):
    @cached_property
    def folds(self) -> list[Fold]:
        """Rollouts are plentiful, so none is held out."""
        return [Fold.whole(self.n).reversed()]


def _values(world: World, visits: list[Visit]) -> np.ndarray:
    """By LSTD(λ), with the rollouts as its episodes."""
    question, totals = world.question, Totals.of(len(visits[0].rollouts), world.question, visits)
    rollouts = np.concatenate([each.rollouts for each in visits])
    order = np.argsort(rollouts, kind="stable")
    states, rewards, ended = (
        np.concatenate([getattr(each, name) for each in visits])[order]
        for name in ("states", "rewards", "ended")
    )
    steps = np.repeat(np.arange(len(visits)), [len(each.rollouts) for each in visits])[order]
    features, shapes = world.bases.of_states(states), phases(steps, question.horizon)
    if len(visits) == 1:
        return np.zeros((shapes.shape[1], features.shape[1]), np.float32)
    features = (shapes[:, :, None] * features[:, None, :]).reshape(len(features), -1)
    # A rollout that was cut off ends with the value of its rest.
    ends = np.append(steps[1:] == 0, True)
    rewards[ends] += question.gamma * totals.rest * totals.late * ~ended[ends]
    successors = number_successors(ends, np.zeros(len(ends), bool))
    data = Transitions(Dense(features), successors, rewards, ends, ends)
    sample = _Simulated(world.sample.source, data, np.arange(ends.sum()), world.sample.seed)
    equations = Equations(Basis(sample, None), Question(question.gamma), lam=LAMBDA)
    return equations.path(VALUE_RIDGE)[-1].astype(np.float32).reshape(shapes.shape[1], -1)
