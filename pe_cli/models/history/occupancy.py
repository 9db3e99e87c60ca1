"""Where a policy goes in the simulators, and what each history is worth to it there."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from pe_cli.models.history.bases import phases
from pe_cli.models.history.rollouts import Totals, Visit
from pe_cli.models.history.world import Surprises, World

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


def _values(world: World, visits: list[Visit]) -> np.ndarray:
    """By LSTD(λ), with the rollouts as its episodes. Since φ_t is the step's phases times the
    state's features, and no φ follows a rollout's last step,

        A = Σ z_t (φ_t − γ φ_{t+1})ᵀ = Σ (z_t − γ z_{t−1}) φ_tᵀ

    needs products only with those features.
    """
    question, count = world.question, len(visits[0].rollouts)
    gamma, totals = question.gamma, Totals.of(count, question, visits)
    shapes = phases(np.arange(len(visits)), question.horizon)
    width = world.bases.of_states(visits[0].states[:1]).shape[1]
    if len(visits) == 1:
        return np.zeros((shapes.shape[1], width), np.float32)
    size = shapes.shape[1] * width
    a, b, traces = np.zeros((size, size)), np.zeros(size), np.zeros((count, size), np.float32)
    for visit, shape in zip(visits, shapes, strict=True):
        features, rewards = world.bases.of_states(visit.states), visit.rewards
        if visit is visits[-1]:  # a rollout that was cut off ends with the value of its rest
            rewards = rewards + gamma * totals.rest * totals.late[visit.rollouts] * ~visit.ended
        changes = (shape[:, None] * features[:, None, :]).reshape(traces.shape)
        changes += np.float32(gamma * (LAMBDA - 1)) * traces
        traces *= np.float32(gamma)
        traces += changes
        a += np.kron(shape, changes.T @ features)
        b += rewards.astype(np.float32) @ traces
        traces = traces[~visit.ended] if visit.ended.any() else traces
    ridges = np.append(1e-12, np.full(size - 1, VALUE_RIDGE))  # which spare the constant
    a += sum(len(each.rollouts) for each in visits) * np.diag(ridges)
    return np.linalg.solve(a, b).astype(np.float32).reshape(-1, width)
