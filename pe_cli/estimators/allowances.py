"""Bounds on errors that several methods share."""

import math

import numpy as np

from pe_cli.estimators import calibration
from pe_cli.estimators.estimate import Allowance, Estimate, Reason
from pe_cli.models.target import Target

MANY_UNITS = 1000


def skew(estimate: Estimate) -> Allowance:
    """The first Cornish–Fisher term for a studentised mean, (2z² + 1) κ₃ / (6 σ²), shifts the
    interval towards the long tail. Added to the margin in squares, it gives Poisson's mid-p
    interval for a rare event.

    With few units the skew itself is uncertain. So the short side then stays where it was, and both
    get a little more, for the later terms.
    """
    effects, variance, margin = estimate.influence.effects, estimate.variance, estimate.margin()
    third = float(np.square(effects) @ effects) / variance if variance else 0.0
    shift, doubt = (2 * 1.96**2 + 1) / 6 * third, min(1, MANY_UNITS / len(effects)) ** 2
    rest = calibration.NON_NORMALITY * doubt * margin
    if doubt < 1:
        rest += (1 - doubt) * (math.hypot(margin, shift) - margin)
    return Allowance(
        Reason.SKEW, *(rest + max(each, (1 - doubt) * each) for each in (-shift, shift))
    )


def rare_event(value: float, count: float, limits: tuple[float, float]) -> Allowance:
    """The rule of three: up to 3 episodes in `count` could differ, though none was seen to."""
    offsets = [min(3 / count, 1) * (limit - value) for limit in limits if math.isfinite(limit)]
    return Allowance.towards(Reason.RARE, 0.0, *offsets)


def unsupported(estimate: Estimate, target: Target) -> Allowance:
    """Beyond the logs, an episode may be worth as little or as much as any logged one was."""
    models, share = target.models, estimate.unsupported
    bounds = models.limits if target.is_logging_policy or not share else models.return_range
    return Allowance.unknown(Reason.UNSUPPORTED, share, share * estimate.value, bounds)
