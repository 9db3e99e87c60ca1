"""Where a policy goes in the simulators, and what each history is worth to it there."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from pe_cli.models.history.bases import phases
from pe_cli.models.history.rollouts import Stretch, Totals, Visit, stretches
from pe_cli.models.history.world import Surprises, World

LAMBDA = 0.8
VALUE_RIDGE = 1e-4


class Leaving(NamedTuple):
    share: float  # the discounted chance of going beyond the logs
    assumed: float  # the part of the value that the simulators give for what follows

    @classmethod
    def of(cls, world: World, visits: list[Visit]) -> Self:
        count = len(visits[0].rollouts)
        left_at = np.full(count, np.inf)
        for stretch in stretches(visits):
            known = stretch.take(np.isinf(left_at[stretch.rollouts]))
            is_beyond = world.is_beyond(known)
            np.minimum.at(left_at, known.rollouts[is_beyond], known.steps[is_beyond])
        if np.isinf(left_at).all():
            return cls(0.0, 0.0)
        later = (e._replace(rewards=e.rewards * (e.step >= left_at[e.rollouts])) for e in visits)
        share = (world.question.gamma ** left_at[np.isfinite(left_at)]).sum() / count
        return cls(float(share), float(Totals.of(count, world.question, later).returns.mean()))


@dataclass(frozen=True)
class Occupancy:
    world: World
    mean_pair: np.ndarray  # the discounted sum of the features of its histories and actions
    values: np.ndarray  # (phases, features): the weights of its state values

    @classmethod
    def of(cls, world: World, visits: list[Visit]) -> Self:
        gamma, count = world.question.gamma, len(visits[0].rollouts)
        sums = (
            (gamma**each.steps).astype(np.float32) @ world.pairs(each.states, each.actions)
            for each in stretches(visits)
        )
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
    from pe_kernels.histories import advance_traces

    question, count, last = world.question, len(visits[0].rollouts), visits[-1]
    gamma, totals = float(question.gamma), Totals.of(count, question, visits)
    shapes = phases(np.arange(len(visits)), question.horizon)
    width = world.bases.of_states(visits[0].states[:1]).shape[1]
    if len(visits) == 1:
        return np.zeros((shapes.shape[1], width), np.float32)
    # A rollout that was cut off ends with the value of its rest.
    rest = gamma * totals.rest * totals.late[last.rollouts] * ~last.ended
    visits = [*visits[:-1], last._replace(rewards=last.rewards + rest)]
    size, b = shapes.shape[1] * width, np.zeros((shapes.shape[1], width))
    by_phase, traces = np.zeros((len(b), size, width)), np.zeros((count, *b.shape), np.float32)
    # Steps can share a product only if they share their phases.
    for each in (Stretch.of([e]) for e in visits) if question.horizon else stretches(visits):
        features, shape = world.bases.of_states(each.states), shapes[each.steps[0]]
        changes = np.empty((len(features), *b.shape), np.float32)
        advance_traces(
            features, shape, each.rollouts, each.rewards, gamma, LAMBDA, traces, changes, b
        )
        product = changes.reshape(-1, size).T @ features
        for total, share in zip(by_phase, shape, strict=True):
            total += share * product
    a = np.hstack(list(by_phase))
    ridges = np.append(1e-12, np.full(size - 1, VALUE_RIDGE))  # which spare the constant
    a += sum(len(each.rollouts) for each in visits) * np.diag(ridges)
    return np.linalg.solve(a, b.ravel()).astype(np.float32).reshape(-1, width)
