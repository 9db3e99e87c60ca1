"""Continuous states: least-squares temporal differences on several kernel maps.

    V = φ̄₀ᵀ θ,    influence_i = Σ_t φ̄₀ᵀ A⁻¹ φ_t q_t δ_t / n + start_i

φ̄₀ is the mean of the start states' features, and δ_t the TD error, out of fold. For a policy's
choices the features are of states and actions, which is LSTDQ (Lagoudakis and Parr, 2003). For
importance ratios q_t they are of states. `models.lstd` has A, θ and the form for a horizon.

It assumes that the observation is the state, and that some map can represent the values. The fits
are pooled. A smooth fit understates how far a policy is from the logging one, which SHRINKAGE
allows for. Simulators are the more accurate, so it stands in only where none can be learned.
"""

from dataclasses import replace

import numpy as np

from pe_cli.estimators import calibration
from pe_cli.estimators.allowances import unsupported
from pe_cli.estimators.estimate import (
    Allowance,
    Declined,
    Estimate,
    Influence,
    Method,
    Reason,
    pooled,
)
from pe_cli.models.rescoring import rescored
from pe_cli.models.selection import Candidate
from pe_cli.models.target import Target


def lstd(target: Target, baseline: Estimate) -> Estimate | Declined | None:
    if not target.has_kernels:
        return None
    models = target.models
    data, (least, most) = models.sample.data, models.limits
    leaving = models.question.gamma * ~data.terminals * target.novelty[data.successors]
    slack, members = calibration.MODEL_SLACK * (most - least), []
    for fit in target.value_fits():
        estimate, weights = start_value(fit)
        # The expected number of steps beyond the logs, taken as a Poisson count.
        exits = np.maximum(weights, 0) @ leaving + target.novelty[models.sample.starts].mean()
        if least - slack <= estimate.value <= most + slack:
            members.append(replace(estimate, unsupported=1 - float(np.exp(-exits))))
    if not members:
        return Declined(Method.LSTD, "every fit gives a value that the rewards rule out")
    return allowing_for_a_fit(pooled(members), target, baseline)


def start_value(fit: Candidate) -> tuple[Estimate, np.ndarray]:
    """The estimate of one fit, and how much each row's reward counts in it."""
    sample = fit.basis.sample
    features = fit.basis.at(sample.starts, fit.equations.choices)[:]
    values = (features @ fit.path[-1]).astype(float)
    weights, effects = fit.influence(features.mean(axis=0))
    if found := rescored(fit, features.mean(axis=0)):
        starts = found.start_values
        influence = Influence.of(found.units, found.effects)
        influence += Influence.of(found.start_units, starts / len(starts))
        return Estimate(Method.LSTD, float(starts.mean() + found.shift), influence), weights
    effects = sample.by_unit(effects) + sample.start_effects(values)
    influence = Influence.of(sample.unit_labels, effects)
    return Estimate(Method.LSTD, float(values.mean()), influence), weights


def allowing_for_a_fit(estimate: Estimate, target: Target, baseline: Estimate) -> Estimate:
    """The allowances of a linear fit of the values."""
    shrinkage = 0.0
    if not target.is_logging_policy:
        shrinkage = calibration.LSTD_SHRINKAGE * (estimate.value - baseline.value)
    return estimate.allowing(
        Allowance.towards(Reason.SHRINKAGE, shrinkage), unsupported(estimate, target)
    )
