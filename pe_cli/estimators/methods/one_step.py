"""One-step logs with discrete actions: the doubly robust estimate (Dudík, Langford and Li, 2011).

    V = mean_i (d_i + w_i (r_i − q_i) − β₁ (w_i − 1) − β₂ (w_i q_i − d_i))
    w_i = π(a_i|x_i) / μ(a_i|x_i),    q_i = q̂(x_i, a_i),    d_i = Σ_a π(a|x_i) q̂(x_i, a)

It runs over all the rows. q̂, and μ unless it is logged, are networks on the columns that matter,
and each row is scored by those that never saw it. The mean has the sampling weights, and w those
for censoring.

β₂ is 0 and β₁ the weighted mean error, which normalises the weights. With logged propensities both
terms have mean 0 whatever q̂ is, so least squares may choose the β that leaves less noise (Tan,
2006). Weighting alone is one such choice, and so is no narrower.

With logged propensities it assumes only overlap, whatever the logger saw. With estimated ones the
logger must have seen only what is logged, and either they or q̂ must be right. Where there is
overlap w averages 1, and UNSUPPORTED allows for a shortfall.
"""

from typing import NamedTuple

import numpy as np

from pe_cli.data.roster import effective_size
from pe_cli.estimators import calibration
from pe_cli.estimators.allowances import rare_event, skew, unsupported
from pe_cli.estimators.estimate import Checks, Declined, Estimate, Influence, Method
from pe_cli.estimators.thin_labels import without_label_bias
from pe_cli.models.target import Target


class Terms(NamedTuple):
    """For each row."""

    direct: np.ndarray  # the policy's predicted reward
    predicted: np.ndarray  # that of the logged action
    weights: np.ndarray
    rewards: np.ndarray


def one_step(target: Target, baseline: Estimate) -> Estimate | Declined | None:
    models, rows = target.models, target.models.rows
    if not (target.policy and rows.can_learn) or rows.propensities is None:
        return None
    ledger, roster = rows.ledger, models.logs.roster
    direct, predicted = target.row_values
    shares = roster.shares
    weights = np.asarray(target.row_ratios) * (rows.followed if rows.is_censored else 1)

    effective = effective_size(shares * weights)
    checks = Checks(effective_episodes=effective if target.has_true_ratios else None)
    if effective < calibration.LEAST_EFFECTIVE_EPISODES:
        reason = f"the weights leave only {effective:.3g} effective episodes"
        return Declined(Method.ONE_STEP, reason, checks)
    shortfall = 1 - shares @ weights
    noise = np.linalg.norm(Influence.of(roster.units, shares * (weights - 1 + shortfall)).effects)
    is_short = shortfall > calibration.SHORTFALL_SCORE * noise + 1e-9
    share = float(max(shares @ target.untried, is_short * shortfall))

    terms = Terms(direct, predicted, weights, ledger.rewards)
    value, effects = normalised(terms, shares)
    if target.has_true_ratios and not (share or rows.is_censored):
        value, effects = min((value, effects), regressed(terms, shares), key=lambda e: e[1] @ e[1])
    influence = Influence.of(roster.units, effects)
    estimate = Estimate(Method.ONE_STEP, value, influence, unsupported=share, checks=checks)
    if not target.has_true_ratios:
        estimate = without_label_bias(estimate, target, ledger.rewards - predicted)
    rare = skew(estimate)
    if not np.ptp(ledger.rewards[shares * weights > 0]):
        rare = rare_event(value, effective, models.limits)
    return estimate.allowing(rare, unsupported(estimate, target))


def normalised(terms: Terms, shares: np.ndarray) -> tuple[float, np.ndarray]:
    """The value, and each row's effect on it."""
    own, errors = shares * terms.weights / (shares @ terms.weights), terms.rewards - terms.predicted
    direct, correction = shares @ terms.direct, own @ errors
    return float(direct + correction), shares * (terms.direct - direct) + own * (
        errors - correction
    )


def regressed(terms: Terms, shares: np.ndarray) -> tuple[float, np.ndarray]:
    """The intercept of w r on the two terms of mean 0. A row's effect is by leaving it out, so that
    a β that rests on a few large weights shows as noise."""
    direct, predicted, weights, rewards = terms
    center = shares @ direct
    controls = np.array([weights - 1, weights * (predicted - center) - (direct - center)])
    scores = weights * (rewards - center)
    means = controls @ shares
    centred = (controls - means[:, None]) * shares
    outcomes = (scores - shares @ scores) * shares
    inverse = np.linalg.pinv(centred @ centred.T, 1e-10, hermitian=True)
    slopes = inverse @ (centred @ outcomes)
    leverages = np.minimum((inverse @ centred * centred).sum(axis=0), 1 - 1e-6)
    effects = (outcomes - slopes @ centred) / (1 - leverages)
    return float(center + shares @ scores - means @ slopes), effects
