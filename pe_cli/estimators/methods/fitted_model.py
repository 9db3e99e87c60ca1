"""The value of the user's own features, where states are too wide or too few to build kernels on.

    V = φ̄₀ᵀ θ,    influence_i = Σ_t yᵀ z_t q_t δ_t / n + start_i,    Aᵀ y = φ̄₀

θ solves A θ = b on all rows, with no penalty. It assumes that the features can represent the
values: nothing else checks their bias. SOLVER is what is left of the solver's error, to first
order.
"""

import numpy as np

from pe_cli.estimators.estimate import Allowance, Declined, Estimate, Influence, Method, Reason
from pe_cli.estimators.methods.lstd import allowing_for_a_fit
from pe_cli.models.returns import Returns
from pe_cli.models.target import Target


def fitted_model(target: Target, baseline: Estimate) -> Estimate | Declined | None:
    models, fitted = target.models, target.fitted
    if not fitted or models.is_tabular or target.has_kernels:
        return None
    if models.question.step_limit:
        return Declined(Method.FITTED, "episodes end by a step count that the features do not show")
    if not (found := fitted.linearised()):
        return Declined(Method.FITTED, "its standard error cannot be found from these logs")
    value, effects, outside = found
    error, episodes = abs(float(effects.sum())), models.episodes
    units = episodes.roster.units
    # Blocks of one episode are numbered after it, as a sample's are.
    influence = Influence.of(
        units + 1 + np.arange(len(effects)) if len(units) == 1 else units, effects
    )
    if (starts := fitted.start_values) is not None and len(starts) > 1:
        started = Returns.of(episodes, models.asked).roster.units
        influence += Influence.of(started, starts / len(starts))
    estimate = Estimate(Method.FITTED, value, influence, unsupported=outside)
    estimate = estimate.allowing(Allowance(Reason.SOLVER, error, error))
    return allowing_for_a_fit(estimate, target, baseline)
