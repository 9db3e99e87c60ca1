"""The logging policy's value by Monte Carlo: the mean of the logged returns.

    V = mean_i (G_i + w_i T_i),    influence_i = (G_i + w_i T_i − V) / N

G_i is episode i's discounted return, and w_i the discount left when it timed out, or 0. T_i is what
other episodes earned from that age on. The TAIL allowance lets T be anything that the rewards
allow, so the only assumption is that episodes are independent. A few episodes that were cut off
early, as when recording stops, are taken to be like the others. Sampling weights enter every mean,
and `Rows.completed` has G_i for logs with censoring.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pe_cli.data.roster import effective_size
from pe_cli.estimators import calibration
from pe_cli.estimators.allowances import rare_event, skew
from pe_cli.estimators.estimate import Allowance, Estimate, Influence, Method, Reason
from pe_cli.models.nuisances import Nuisances
from pe_cli.models.question import Question


class OpenTail(NamedTuple):
    """The part of the value that lies beyond the timeouts."""

    weights: np.ndarray  # each episode's share of it
    question: Question  # the sum that is left after a typical timeout

    @classmethod
    def of(cls, models: Nuisances) -> "OpenTail":
        returns = models.returns
        weights = returns.open_weights
        is_early = (weights > 0) & (returns.lengths < returns.lengths.max())
        if is_early.sum() <= max(1, calibration.FEW_CUT * len(weights)):
            weights = weights * ~is_early
        left = None
        weights = weights * returns.roster.shares
        if (horizon := models.asked.horizon) and weights.any():
            horizon = models.question.horizon or horizon
            left = max(1, round(horizon - np.average(returns.lengths, weights=weights)))
        return cls(weights, Question(models.asked.gamma, left))

    @property
    def share(self) -> float:
        return float(self.weights.sum())


def logged_returns(models: Nuisances) -> Estimate:
    tail, tails = OpenTail.of(models), models.returns.tails_by_age()
    tails = tails if np.isfinite(tails).all() else np.zeros(len(tails))
    estimate, bounds = mean_return(models, tails), tail.question.limits(models.logs.survey)
    allowance = Allowance.unknown(Reason.TAIL, tail.share, float(tail.weights @ tails), bounds)
    estimate = estimate.allowing(allowance)
    return replace(estimate, unsupported=tail.share) if needs_a_model(estimate) else estimate


def needs_a_model(returns: Estimate) -> bool:
    """Whether the bounds on the tail are wide beside the noise."""
    width = sum(a.below + a.above for a in returns.allowances if a.reason is Reason.TAIL)
    return width > calibration.SMALL_TAIL * returns.margin()


def mean_return(models: Nuisances, tails: np.ndarray) -> Estimate:
    """`tails` has the value of the state in which each episode timed out."""
    returns = models.returns
    values = returns.totals + returns.open_weights * tails
    shares = returns.roster.shares
    count, mean = effective_size(shares), float(np.average(values, weights=returns.roster.weights))
    influence = Influence.of(returns.roster.units, shares * (values - mean))
    estimate = Estimate(Method.RETURNS, mean, influence)
    if np.ptp(values) > 1e-12 * abs(mean):
        return estimate.allowing(skew(estimate))
    # Episodes that all retrace one path show that the process has no chance in it.
    sample, length = models.sample, returns.lengths[0]
    if np.ptp(returns.lengths) == 0 and sample.state_ids[: sample.n].max() < 2 * length:
        return estimate
    return estimate.allowing(rare_event(mean, count, models.limits))
