"""The policy's mean return in learned simulators, corrected by their errors on the logs.

    V = mean_j G_j + s C,    C = Σ_t w_t δ_t,    influence_i = Σ_{t in i} w_t δ_t + start_i
    δ_t = r_t + γ V̂(h_{t+1}) − Ê[r + γ V̂(h') | h_t, a_t],    w_t = φ_tᵀ (Σ φφᵀ + λ I)⁻¹ φ̄

G_j is a rollout's return, which is Robins's g-formula. The sum runs over all logged rows, and Ê is
by a simulator that never saw the row. V̂ is fitted to the rollouts, and φ̄ is their discounted sum of
features. So w is a Riesz representer (Chernozhukov et al., 2022): the ratio of the policy's visits
to the logged ones, as in double reinforcement learning (Kallus and Uehara, 2020). The first-order
bias of the simulators cancels as far as φ can see it, and few rows behind a much-used step make w,
and the interval, large. s = C² / (C² + Var C) drops a correction that is mere noise, and keeps a
sure one whole. The variance also counts what the ridge leaves unbalanced, and the folds' spread.

It assumes that the logging policy saw only what is logged, and that lags and running means sum up
the history. EXTRAPOLATION allows for the bias that φ cannot see, and for a trend that may bend
beyond the logs. MISSES allows for a thin wall.
"""

from dataclasses import replace

import numpy as np

from pe_cli.data.policy import Actor
from pe_cli.estimators import calibration
from pe_cli.estimators.allowances import skew
from pe_cli.estimators.estimate import (
    Allowance,
    Declined,
    Estimate,
    Footprint,
    Method,
    Reason,
)
from pe_cli.estimators.sums import Sums
from pe_cli.models.crossfit import FOLDS
from pe_cli.models.history.misses import Misses
from pe_cli.models.history.occupancy import Leaving, Occupancy
from pe_cli.models.history.rollouts import Totals, Visit
from pe_cli.models.history.row_weights import LocalWeights, RowWeights
from pe_cli.models.history.world import World
from pe_cli.models.layers import growth
from pe_cli.models.sample import Sample
from pe_cli.models.target import Target

# Rollouts of about PILOT_STEPS steps in all give V̂ and φ̄. Those that give the returns take at least
# TARGET_STEPS, and use every start state LEAST_REPEATS times.
PILOT_STEPS = 50_000
TARGET_STEPS = 120_000
LEAST_ROLLOUTS = 200
LEAST_REPEATS = 2
FOOTPRINT_ROWS = 5000
# Logs of fewer rows have more noise of their own, and get fewer steps, down to this share.
# Larger logs get more.
FULL_ROWS = 20_000
LEAST_EFFORT = 0.25


def simulated_histories(target: Target, baseline: Estimate) -> Estimate | Declined | None:
    histories = target.models.histories
    if not histories or target.choices is None:
        return None
    if not histories.can_simulate:
        return Declined(Method.HISTORY, "too few steps go on to learn what follows them")
    actor: Actor
    if target.policy and target.policy.can_act:
        actor = target.policy
    else:
        from pe_cli.models.history.lookup import Lookup

        actor = Lookup(target.models.sample, target.choices)
    return bounded(histories.world(actor), actor, target, baseline, calibration.CHAINS)


def bounded(
    world: World, actor: Actor, target: Target, baseline: Estimate, trust: calibration.Trust
) -> Estimate:
    """The corrected estimate, with allowances for what the correction cannot see."""
    pilot = _pilot(world, actor, world.misses)
    shift = _mean_return(world, pilot)
    # Rollouts that met no miss are just as they would be without any.
    pilot = _pilot(world, actor) if any(each.is_overruled for each in pilot) else pilot
    estimate, leaving = corrected(world, actor, pilot, trust), Leaving.of(world, pilot)
    # Rows that the simulators never saw still serve the correction, so they count for less.
    rows = (world.learned_from.n * world.learned_from.source.n) ** 0.5
    rows *= min(1, target.models.logs.n / target.models.episodes.n)  # but for repeats
    share = trust.extrapolation * (calibration.USUAL_ROWS / rows) ** calibration.BIAS_RATE
    error = min(share, calibration.MOST_EXTRAPOLATION) * abs(estimate.value - baseline.value)
    plain = _mean_return(world, pilot)
    if confined := world.confined(pilot):
        error += calibration.TREND * abs(_mean_return(confined, _pilot(confined, actor)) - plain)
    return replace(estimate, unsupported=leaving.share).allowing(
        skew(estimate),
        Allowance(Reason.EXTRAPOLATION, error, error),
        Allowance.unknown(Reason.UNSUPPORTED, *leaving, target.models.return_range),
        Allowance.towards(Reason.MISSES, shift - plain),
    )


def corrected(
    world: World,
    actor: Actor,
    pilot: list[Visit] | None = None,
    trust: calibration.Trust = calibration.CHAINS,
) -> Estimate:
    """Without a `pilot` it runs its own, and also finds the chance of leaving the logs."""
    if not pilot:
        pilot = _pilot(world, actor)
        estimate = corrected(world, actor, pilot, trust)
        return replace(estimate, unsupported=Leaving.of(world, pilot).share)
    source, seed, ridge = world.sample.source, world.sample.seed, trust.ridge
    occupancy = Occupancy.of(world, pilot)
    if world.steps.terminals.all() and not world.steps.is_discrete:
        weights_of: RowWeights = LocalWeights(occupancy, ridge, actor)
    else:
        weights_of = RowWeights(occupancy, ridge)
    wanted = (
        _effort(world)
        * growth(world.sample.n) ** 0.5
        * max(2 * LEAST_ROLLOUTS, TARGET_STEPS / world.rollout_length)
    )
    repeats = max(LEAST_REPEATS, round(wanted / source.survey.counts["starts"]))

    errors, returns, squares, luck = Sums(), Sums(), 0.0, 0.0
    for number, (batch, surprises) in enumerate(world.surprises()):
        residuals = occupancy.residuals(surprises, batch.sample.ages)
        weights = weights_of(batch, surprises)
        terms = weights * residuals
        errors.add(batch.labels, terms, np.bincount(batch.folds, terms, FOLDS))
        squares += residuals @ residuals
        if not number:
            footprint = weights[:: 1 + len(terms) // FOOTPRINT_ROWS].astype(float)
        if len(starts := batch.sample.starts):
            # A fresh stream, so that the luck of these rollouts is the same for every policy.
            rng = np.random.default_rng([seed, 7, number])
            means, by_fold, own_luck = _returns(world, actor, batch.sample, repeats, rng)
            returns.add(batch.labels[starts], means, by_fold)
            luck += own_luck

    correction, noise, count = errors.total, errors.influence().effects, returns.count
    share = correction**2 / (correction**2 + noise @ noise or 1)
    share *= correction**2 >= trust.least_score**2 * (noise @ noise)
    # A full jackknife has the simulators' noise, so the correction adds only that of its share.
    used = share if trust.is_jackknife else 1.0
    influence = errors.influence(used)
    if count > 1:
        influence += returns.influence(1 / count)
    # The folds' simulators differ. With many rows, their own corrections bring them together.
    plain = FOLDS * returns.by_fold / count
    spreads = (each - each.mean() for each in (plain, plain + used * FOLDS * errors.by_fold))
    spread = min(spreads, key=lambda each: each @ each)
    # Part of that is only the luck of the rollouts, which the starts' influence has already.
    spread *= max(0, 1 - FOLDS * (FOLDS - 1) * luck / count**2 / (spread @ spread or 1)) ** 0.5
    return Estimate(
        Method.HISTORY,
        float(returns.total / count + share * correction),
        influence,
        jackknife=trust.fold_spread * spread,
        extra_variance=float(used**2 * squares / source.n * weights_of.unbalanced),
        footprint=Footprint((world.is_smooth, *world.columns), footprint - footprint.mean()),
    )


def _effort(world: World) -> float:
    return min(max(world.sample.n / FULL_ROWS, LEAST_EFFORT), growth(world.sample.n))


def _pilot(world: World, actor: Actor, misses: Misses | None = None) -> list[Visit]:
    rng = np.random.default_rng([world.sample.seed, 6])
    starts = world.some_starts(LEAST_ROLLOUTS // 2, int(_effort(world) * PILOT_STEPS), rng)
    return list(world.run(actor, world.sample, starts, rng, misses))


def _mean_return(world: World, visits: list[Visit]) -> float:
    return float(Totals.of(len(visits[0].rollouts), world.question, visits).returns.mean())


def _returns(
    world: World, actor: Actor, sample: Sample, repeats: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """Each start state's mean return, the sum of each simulator's differences from those, and the
    variance that luck alone gives all those sums."""
    order = rng.permutation(repeats * len(sample.starts)) % len(sample.starts)
    run = world.run(actor, sample, sample.starts[order], rng)
    returns = Totals.of(len(order), world.question, run).returns
    means = np.bincount(order, returns) / repeats
    members = ((np.arange(len(order)) + 1) * FOLDS - 1) // len(order)
    differences = (returns - means[order]) / (repeats - 1)
    return means, np.bincount(members, differences, FOLDS), float(differences @ differences)
