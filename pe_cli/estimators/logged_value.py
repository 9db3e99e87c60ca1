"""The logging policy's value. Its returns give it, but for what would have followed a timeout."""

import math
from dataclasses import replace

import numpy as np

from pe_cli.estimators.estimate import Answer, Estimate, hull
from pe_cli.estimators.fitted_value import Fitted
from pe_cli.estimators.question import Question
from pe_cli.estimators.returns import Returns
from pe_cli.estimators.study import Study
from pe_cli.estimators.trials import Trial
from pe_cli.features.inputs import Inputs

# Episodes that were cut early are completed from the others, if they are at most this share.
FEW_CUT = 0.1
# An open tail needs no model if it is bounded by this share of the sampling noise. None is fitted
# just for a tail whose weight is below the second, unless rare rewards make its bounds wide.
SMALL_TAIL, SPENT_DISCOUNT = 0.25, 0.01
# Returns are seldom normal, so their interval is widened by the first, and at most the second.
CAUTION, MOST_WIDENING = 1.05, 1.42
SOUND_ERROR, MOST_MODELS, LEAST_BLOCK_ROWS = 1.2, 4, 150
# States still drift if their mean square grows this much, beyond doubt, over an episode's last
# part.
DRIFT, DRIFT_SCORE = 1.3, 4.0
# Where this share of the episodes terminate, the logs show what the drift leads to.
USUAL_ENDING = 0.25


def logged_value(study: Study, returns: Returns, fitted: Fitted | None, has_trials: bool) -> Answer:
    """`has_trials` says that the study's models cost nothing more."""
    weights, (least, most) = returns.open_weights, study.limits
    tails = returns.tails_by_age()
    is_early = (weights > 0) & (returns.lengths < returns.lengths.max())
    is_open = (weights > 0) & ~(is_early & (is_early.sum() <= max(1, FEW_CUT * len(weights))))
    if len(weights) == 1:
        return _of_one_episode(study, returns, fitted)
    by_age = returns.totals + weights * tails
    answer = _from_returns(
        "the logged returns",
        by_age if np.isfinite(by_age).all() else returns.totals,
        study,
        returns,
    )
    if not (share := float(weights[is_open].sum() / len(weights))):
        return replace(answer, is_observed=True)

    horizon = study.question.horizon
    left = horizon and max(
        1, round(horizon - np.average(returns.lengths[is_open], weights=weights[is_open]))
    )
    least, most = Question(study.question.gamma, left).limits(study.episodes.survey)
    known = float(np.mean(returns.totals + weights * np.where(is_open, 0, tails)))
    low, high = (
        known + share * least - (answer.value - answer.low),
        known + share * most + (answer.high - answer.value),
    )
    width, noise = share * (most - least), answer.lead.margin
    is_spent = share <= SPENT_DISCOUNT and width <= max(noise, 2 * SPENT_DISCOUNT * abs(known))
    if width <= SMALL_TAIL * noise or (is_spent and not has_trials):
        return replace(answer, low=low, high=high, is_observed=True)

    models, unsupported = _modelled(study, returns, fitted, left, (least, most))
    if not models:
        return replace(answer, low=low, high=high, unsupported=share)
    estimates = models + answer.estimates * bool(np.isfinite(by_age).all())
    lead = sorted(models, key=lambda each: each.value)[len(models) // 2]
    bounds = hull(estimates)
    ending = returns.terminated.mean()
    may_drift = ending < USUAL_ENDING and not study.is_table and study.has_points
    if drifts := bool(may_drift and _still_drifts(study)):
        rewards = study.episodes.survey.rewards
        if ending or rewards.low == rewards.high:
            unsupported = share
        else:  # the rewards may go on changing as they did, or the episode may end
            change = (
                2
                * share
                * float(Question(study.question.gamma, left).span())
                * returns.reward_trend()
            )
            ends = (*bounds, bounds[0] + change, bounds[1] + change, known)
            bounds = min(ends), max(ends)
    # What the logs never show may be anything that the rewards allow.
    blind = min(unsupported / share, 1)
    if blind > 1e-3:
        bounds = (
            bounds[0] + blind * min(low - bounds[0], 0),
            bounds[1] + blind * max(high - bounds[1], 0),
        )
    low, high = max(bounds[0], low), min(bounds[1], high)
    return Answer(lead, low, high, unsupported, estimates, checks={"drifts": drifts})


def _from_returns(method: str, values: np.ndarray, study: Study, returns: Returns) -> Answer:
    count, mean = len(values), float(values.mean())
    plain = Estimate.of(method, mean, (values - mean) / count)
    estimate = replace(plain, margin=CAUTION * plain.margin, shares=None)
    if not np.ptp(values) > 1e-12 * abs(mean):
        # Up to 3 episodes in `count` could differ without one's having been seen.
        is_repeated = np.ptp(returns.lengths) == 0 and (
            study.sample.state_ids[: study.sample.n].max() < 2 * returns.lengths[0]
        )
        rare = 0 if is_repeated else min(3 / count, 1)
        low, high = (
            mean + rare * (limit - mean) if math.isfinite(limit) else mean for limit in study.limits
        )
        return Answer(estimate, low, high, 0.0, [estimate])
    # Skewed returns move the true mean's bounds towards their long tail (Cornish and Fisher).
    skew = np.mean(((values - mean) / values.std()) ** 3)
    extra = (
        np.clip(
            0.75 * skew / math.sqrt(count), *(2 * (MOST_WIDENING - CAUTION) * np.array([-1, 1]))
        )
        * plain.margin
    )
    return Answer(
        estimate, estimate.low + min(extra, 0), estimate.high + max(extra, 0), 0.0, [estimate]
    )


def _modelled(
    study: Study,
    returns: Returns,
    fitted: Fitted | None,
    left: int | None,
    limits: tuple[float, float],
) -> tuple[list[Estimate], float]:
    """Estimates whose tails come from models, and the chance of leaving the data."""
    if study.is_table:
        answer = study.counted_model.answer(None, study.limits)[0]
        return answer.estimates, answer.unsupported
    if not study.has_points:
        found = fitted.estimate() if fitted else None
        return ([found[0]], found[1]) if found else ([], 0.0)
    weights, estimates = returns.open_weights, []
    cut = weights[returns.cut]
    for trial in _sound(study.state_trials):
        features = trial.family.feature_map(returns.cut_states.algebra()).algebra()
        values = np.clip(features @ trial.path[left or -1], *limits)
        tails = np.full(len(weights), cut @ values / cut.sum())
        tails[returns.cut] = values
        own = _from_returns(
            f"the logged returns, then {trial}", returns.totals + weights * tails, study, returns
        ).lead
        noise = trial.sensitivity(cut @ features / cut.sum(), left)[1]
        margin = (
            weights.mean() * Estimate.of("", 0, study.sample.by_unit(np.nan_to_num(noise))).margin
        )
        estimates.append(replace(own, margin=own.margin + margin))
    return estimates, 0.0


def _of_one_episode(study: Study, returns: Returns, fitted: Fitted | None) -> Answer:
    """One return says nothing of its own noise, but a long episode shows the states many times."""
    value = float(
        returns.totals[0]
        + np.nan_to_num(returns.open_weights * returns.tails_by_age(), posinf=0, neginf=0)[0]
    )
    alone, sample, unsupported = Estimate("the logged return", value, math.inf), study.sample, 0.0
    if sample.n < LEAST_BLOCK_ROWS:
        return Answer(alone, *study.limits, 0.0, [alone])
    if study.is_table or not study.has_points:
        models, unsupported = _modelled(study, returns, fitted, None, study.limits)
    else:
        models = []
        for trial in _sound(study.state_trials):
            start = trial.family.phi[sample.starts].mean(axis=0)
            noise = np.nan_to_num(trial.sensitivity(start)[1])
            models.append(Estimate.of(str(trial), start @ trial.path[-1], sample.by_unit(noise)))
    return (
        Answer(models[0], *hull(models), unsupported, models)
        if models
        else Answer(alone, *study.limits, 0.0, [alone])
    )


def _sound(trials: list[Trial]) -> list[Trial]:
    """Of the best trials, one for each map and λ."""
    picks: dict[tuple[int, float], Trial] = {}
    for trial in trials:
        if trial.error <= SOUND_ERROR * trials[0].error:
            picks.setdefault((id(trial.family), trial.lam), trial)
    return list(picks.values())[:MOST_MODELS]


def _still_drifts(study: Study) -> bool:
    """If so, what follows a timeout is unlike anything before it."""
    sample = study.sample
    data, episode = sample.data, np.cumsum(sample.data.firsts) - 1
    lasts = np.flatnonzero(data.ends)
    progress = np.where(
        data.terminals[lasts][episode], 0, (sample.ages + 1) / (sample.ages[lasts] + 1)[episode]
    )
    squares = Inputs.fit(study.states)(study.states[: data.n]) ** 2
    late, earlier = (
        np.flatnonzero((progress > low) & (progress <= low + 0.15)) for low in (0.85, 0.45)
    )
    both = np.intersect1d(episode[late], episode[earlier])
    if len(both) < 4:
        return False
    means = []
    for rows in (late, earlier):
        sums = np.zeros((len(lasts), squares.shape[1]))
        np.add.at(sums, episode[rows], squares[rows])
        means.append(sums[both] / np.bincount(episode[rows])[both, None])
    growth = means[0] - means[1]
    is_sure = growth.mean(axis=0) * math.sqrt(len(both)) > DRIFT_SCORE * growth.std(axis=0)
    return bool((is_sure & (means[0].mean(axis=0) > DRIFT * means[1].mean(axis=0))).any())
