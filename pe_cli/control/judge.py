"""A cautious score for a candidate, by the episodes that the search learns from."""

from collections import deque

import numpy as np

from pe_cli.data.policy import Policy
from pe_cli.estimators import calibration
from pe_cli.estimators.assessment import Assessor
from pe_cli.estimators.estimate import Reason
from pe_cli.estimators.methods.history import bounded
from pe_cli.estimators.methods.returns import logged_returns
from pe_cli.estimators.methods.simulator import simulator_check
from pe_cli.models.crossfit import FOLDS
from pe_cli.models.history.occupancy import Leaving
from pe_cli.models.history.rollouts import Totals
from pe_cli.models.history.world import World
from pe_cli.models.nuisances import Nuisances
from pe_cli.models.target import Target

# Candidates share their random numbers, so few rollouts are needed to compare them.
TARGET_STEPS = 30_000
LEAST_ROLLOUTS = 80
BEYOND_THE_LOGS = Reason.UNSUPPORTED, Reason.MISSES


def world_of(models: Nuisances, actor: Policy | None = None) -> World:
    """The simulators that suit the logs best. They follow the columns that `actor` reads too."""
    histories = models.histories
    assert histories
    world = histories.best_world(actor)
    if world and world.is_smooth:
        check = simulator_check(models, Assessor(models).logged.estimate)
        world = world if check and check.passed else None
    return world or histories.world(actor)


def cautious_value(models: Nuisances, world: World, policy: Policy) -> float:
    """Its corrected estimate, less a standard error and all that it may lose beyond the logs. A
    search exploits what few rows back, and the correction shows that as noise."""
    trust = calibration.KERNELS if world.is_smooth else calibration.CHAINS
    estimate = bounded(world, policy, Target(models), logged_returns(models), trust)
    losses = (each.below for each in estimate.allowances if each.reason in BEYOND_THE_LOGS)
    return estimate.value - estimate.variance**0.5 - sum(losses)


def simulated_score(
    models: Nuisances, world: World, policy: Policy, steps: int = TARGET_STEPS
) -> float:
    """Quicker, for many candidates: its mean return in the simulators, less their spread. Beyond
    the logs it earns the least logged return. With and without their misses, the worse counts."""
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
