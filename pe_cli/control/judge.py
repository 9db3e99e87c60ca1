"""A cautious score for a candidate, by the episodes that the search learns from."""

from collections import deque

import numpy as np

from pe_cli.data.policy import Policy
from pe_cli.estimators.assessment import Assessor
from pe_cli.estimators.methods.simulator import simulator_check
from pe_cli.models.crossfit import FOLDS
from pe_cli.models.history.occupancy import Leaving
from pe_cli.models.history.rollouts import Totals
from pe_cli.models.history.world import World
from pe_cli.models.nuisances import Nuisances

# Candidates share their random numbers, so few rollouts are needed to compare them.
TARGET_STEPS = 30_000
LEAST_ROLLOUTS = 80


def world_of(models: Nuisances, actor: Policy | None = None) -> World:
    """The simulators that suit the logs best. They follow the columns that `actor` reads too."""
    histories = models.histories
    assert histories
    world = histories.best_world(actor)
    if world and world.is_smooth:
        check = simulator_check(models, Assessor(models).logged.estimate)
        world = world if check and check.passed else None
    return world or histories.world(actor)


def simulated_score(
    models: Nuisances, world: World, policy: Policy, steps: int = TARGET_STEPS
) -> float:
    """Its mean return in the simulators, less their spread. Beyond the logs it earns the least
    logged return. Where a few logged steps show what the simulators miss, the worse case counts."""
    sample, scores = world.sample, []
    for misses in (None, *filter(None, [world.misses])):
        rng = np.random.default_rng([sample.seed, 10])
        starts = np.tile(world.some_starts(LEAST_ROLLOUTS // FOLDS, steps // FOLDS, rng), FOLDS)
        visits = list(world.run(policy, sample, starts, rng, misses))
        returns = Totals.of(len(starts), world.question, visits).returns
        means, leaving = returns.reshape(FOLDS, -1).mean(axis=1), Leaving.of(world, visits)
        loss = max(leaving.assumed - leaving.share * models.return_range[0], 0)
        scores.append(float(means.mean() - means.std() - loss))
    return min(scores)


def visited(world: World, policy: Policy) -> np.ndarray:
    """States at which the policy acts in the simulators, each as often as it counts."""
    sample, rng = world.sample, np.random.default_rng([world.sample.seed, 12])
    shown: list[np.ndarray] = []

    class Watched:
        def choose(self, states: np.ndarray, rng: np.random.Generator, once: bool) -> np.ndarray:
            shown.append(states[rng.random(len(states)) < world.question.gamma ** len(shown)])
            return policy.choose(states, rng, once)

    starts = world.some_starts(LEAST_ROLLOUTS, TARGET_STEPS, rng)
    deque(world.run(Watched(), sample, starts, rng), maxlen=0)
    return np.concatenate(shown)


def steady_discount(models: Nuisances) -> float:
    """For policy iteration, whose policies cannot tell the time. It looks as far as the horizon."""
    question = models.asked
    return min(question.gamma, 1 - 1 / (question.horizon or np.inf))


def is_confounded(models: Nuisances) -> bool:
    """Whether the logged propensities show that the logger saw more than the logs do."""
    has_propensities = models.sample.data.behavior is not None
    return bool(has_propensities and models.histories and models.histories.findings.confounding)
