"""The logging policy's value where timeouts leave much of it open, and the past matters.

    V = mean_i (G_i + w_i T_i),    jackknife_k = √((K − 1) / K) w̄ (T̄_k − T̄)

T_i is the mean return of rollouts that carry on from the whole history of episode i, in simulators
that include the logging policy. T̄_k is their mean in the simulator that left fold k out.

It assumes that what follows a timeout is like what the logs show.
"""

import math
from dataclasses import replace

import numpy as np

from pe_cli.estimators.estimate import Estimate, Method
from pe_cli.estimators.methods.returns import OpenTail, mean_return
from pe_cli.models.history.rollouts import Totals, step_count, visits
from pe_cli.models.history.world import World
from pe_cli.models.nuisances import Nuisances

TARGET_STEPS = 100_000
MOST_TIMEOUTS = 5000


def completed_by_histories(world: World, models: Nuisances, tail: OpenTail) -> Estimate:
    sample, steps, encoder, returns = world.sample, world.steps, world.encoder, models.returns
    rng, count = np.random.default_rng([sample.seed, 9]), len(world.members)
    rows = rng.permutation(np.flatnonzero(sample.data.ends & ~steps.terminals))[:MOST_TIMEOUTS]
    cut = encoder.after(world.logged.take(rows), steps.actions[rows], steps.there[rows])
    repeats = math.ceil(TARGET_STEPS / (step_count(tail.question) * count * len(rows)))
    starts = cut.take(np.tile(np.arange(len(rows)), count * repeats))

    def act(step: int, live: np.ndarray, observations: np.ndarray) -> np.ndarray:
        return np.zeros((len(live), 0))

    run = visits(world, starts, act, tail.question, rng)
    totals = Totals.of(len(starts.ages), tail.question, run).returns.reshape(count, repeats, -1)
    # An episode that the sample lacks, or holds only the start of, gets the mean.
    numbers = sample.roster.origins[np.cumsum(sample.data.firsts)[rows] - 1]
    by_episode = np.full(models.logs.roster.origins.max() + 1, totals.mean())
    by_episode[numbers] = totals.mean(axis=(0, 1))
    spread = returns.open_weights.mean() * (totals.mean(axis=(1, 2)) - totals.mean())
    estimate = mean_return(models, by_episode[returns.roster.origins])
    jackknife = math.sqrt(1 - 1 / count) * spread
    return replace(estimate, method=Method.COMPLETED_RETURNS, jackknife=jackknife)
