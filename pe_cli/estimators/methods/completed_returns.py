"""The logging policy's value where timeouts leave much of it open: the returns, then a model.

    V = mean_i (G_i + w_i V̂(s_i)),    influence_i = (G_i + w_i V̂(s_i) − V) / N + w̄ ψ_i

Episode i timed out in state s_i with the discount w_i left. V̂ is an LSTD fit of the state values,
and ψ_i the episode's influence on its mean at those states. Several fits are pooled, and the
interval also spans the returns completed by age. A table, or a fixed model where no kernel can be
built, values the start states itself. So does LSTD if there is only one episode.

Where the past matters beyond the observation, `history_tails` gives V̂ instead. Both assume that
what follows a timeout is like what the logs show. DRIFT allows for states that still spread out.
"""

import math
from dataclasses import replace

import numpy as np

from pe_cli.estimators import calibration
from pe_cli.estimators.estimate import (
    Allowance,
    Checks,
    Estimate,
    Influence,
    Method,
    Reason,
    pooled,
    spanning,
)
from pe_cli.estimators.methods.counted import counted
from pe_cli.estimators.methods.fitted_model import fitted_model
from pe_cli.estimators.methods.lstd import start_value
from pe_cli.estimators.methods.returns import OpenTail, mean_return, needs_a_model
from pe_cli.features.inputs import Inputs
from pe_cli.models.nuisances import Nuisances
from pe_cli.models.rescoring import rescored
from pe_cli.models.sample import Sample
from pe_cli.models.selection import Candidate, best_ridges
from pe_cli.models.target import Target

MOST_FITS = 4
# One episode must be this long to be cut into blocks.
LEAST_ROWS = 150
# The last rows of an episode are those after this share of it.
LATE = 0.75


def completed_returns(target: Target, returns: Estimate) -> Estimate | None:
    models = target.models
    is_single, tail = len(models.returns.totals) == 1, OpenTail.of(models)
    if not (models.sample.n >= LEAST_ROWS if is_single else needs_a_model(returns)):
        return None
    noise = tuple(each for each in returns.allowances if each.reason is not Reason.TAIL)
    by_age = replace(returns, allowances=noise)
    # Another policy's value needs the test for history anyway, and a table's is cheap.
    is_tested = models.is_off_policy or models.is_tabular
    if not is_single and is_tested and (by_histories := _by_histories(models, tail)):
        return _watching_drift(spanning(by_histories, [by_age]), models, tail)
    if isinstance(estimate := counted(target, returns) or fitted_model(target, returns), Estimate):
        return estimate if is_single else spanning(estimate, [by_age])
    if not models.has_points:
        return None
    fits = best_ridges(models.state_values)[:MOST_FITS]
    fits = [each for each in fits if each.error <= calibration.TAIL_FIT_ERROR * fits[0].error]
    if is_single:
        return pooled([start_value(each)[0] for each in fits])
    estimate = spanning(pooled([completed_by(each, models, tail) for each in fits]), [by_age])
    estimate = _watching_drift(estimate, models, tail)
    is_doubtful = _late_bias(fits[0], tail) > calibration.SLIGHT_BIAS * estimate.interval().width
    if is_doubtful and not is_tested and (by_histories := _by_histories(models, tail)):
        return _watching_drift(spanning(by_histories, [by_age]), models, tail)
    return estimate


def _late_bias(fit: Candidate, tail: OpenTail) -> float:
    """How far the value would be off if the mean TD error of the last rows went on for good.

    Only the mean value at the timeouts counts. Whatever is hidden, a fit of the present has that
    right if its TD errors average 0 there, and then the past is not worth a test.
    """
    sample, errors = fit.basis.sample, fit.td_errors
    lasts = sample.last_rows
    is_late = ~sample.data.terminals[lasts] & (sample.ages >= LATE * sample.ages[lasts])
    late = errors[is_late & ~np.isnan(errors)]
    steps = min(float(tail.question.span()), sample.n / max(sample.data.terminals.sum(), 1))
    return abs(late.mean()) * steps * tail.share if len(late) else 0.0


def _by_histories(models: Nuisances, tail: OpenTail) -> Estimate | None:
    if tail.share < calibration.TAIL_OF_NOTE or not (histories := models.histories):
        return None
    if not (histories.findings.history and histories.can_simulate):
        return None
    from pe_cli.estimators.methods.history_tails import completed_by_histories

    estimate = completed_by_histories(histories.logged_world, models, tail)
    return replace(estimate, checks=Checks(findings=histories.findings))


def _watching_drift(estimate: Estimate, models: Nuisances, tail: OpenTail) -> Estimate:
    drifts = models.returns.terminated.mean() < calibration.USUAL_ENDING
    drifts = bool(drifts and _still_drifts(models.sample))
    checks = replace(estimate.checks, drifts=drifts)
    estimate = replace(estimate, method=Method.COMPLETED_RETURNS, checks=checks)
    return _allowing_drift(estimate, models, tail) if drifts else estimate


def completed_by(fit: Candidate, models: Nuisances, tail: OpenTail) -> Estimate:
    returns, sample, left = models.returns, models.sample, tail.question.horizon
    weights = returns.open_weights[returns.cut] / returns.open_weights[returns.cut].sum()
    features = fit.basis.feature_map(returns.cut_states.algebra()).algebra()
    values = np.clip(features @ fit.path[left or -1], *tail.question.limits(models.episodes.survey))
    tails = np.full(len(returns.totals), weights @ values)
    tails[returns.cut] = values
    estimate = mean_return(models, tails)
    if found := rescored(fit, weights @ features):
        shift, units, effects = found[:3]
    else:
        effects = sample.by_unit(fit.influence(weights @ features, left)[1])
        shift, units = 0.0, sample.unit_labels
    share = float(returns.roster.shares @ returns.open_weights)
    influence = estimate.influence + Influence.of(units, share * effects)
    return replace(estimate, value=estimate.value + share * shift, influence=influence)


def _allowing_drift(estimate: Estimate, models: Nuisances, tail: OpenTail) -> Estimate:
    returns, survey = models.returns, models.episodes.survey
    ended, bounds = returns.totals.mean(), tail.question.limits(survey)
    worst = Allowance.unknown(Reason.DRIFT, tail.share, estimate.value - ended, bounds)
    if returns.terminated.any() or survey.rewards.low == survey.rewards.high:
        # The drift may lead to the episode's end, and the logs do not show when.
        return replace(estimate.allowing(worst), unsupported=tail.share)
    # The rewards may change again as they did over the whole episode, or the episode may end.
    change = 2 * returns.reward_trend() * tail.share * float(tail.question.span())
    offsets = (
        np.clip(change, -worst.below, worst.above),
        ended - np.clip(ended, *estimate.interval()),
    )
    return estimate.allowing(Allowance.towards(Reason.DRIFT, *offsets))


def _still_drifts(sample: Sample) -> bool:
    """Whether some column's mean square is surely larger late in the cut episodes than midway."""
    data, lasts = sample.data, sample.last_rows
    progress = np.where(data.terminals[lasts], 0, (sample.ages + 1) / (sample.ages[lasts] + 1))
    squares = Inputs.fit(sample.points)(sample.points[: data.n]) ** 2
    windows = [np.flatnonzero((progress > low) & (progress <= low + 0.15)) for low in (0.85, 0.45)]
    both = np.intersect1d(lasts[windows[0]], lasts[windows[1]])
    if len(both) < 4:
        return False
    means = []
    for rows in windows:
        episodes, firsts, sizes = np.unique(lasts[rows], return_index=True, return_counts=True)
        sums = np.add.reduceat(squares[rows], firsts)
        means.append((sums / sizes[:, None])[np.isin(episodes, both)])
    late, midway = means
    errors = (late - midway).std(axis=0) / math.sqrt(len(both))
    is_sure = (late - midway).mean(axis=0) > calibration.DRIFT_SCORE * errors
    is_large = late.mean(axis=0) > calibration.DRIFT_GROWTH * midway.mean(axis=0)
    return bool((is_sure & is_large).any())
