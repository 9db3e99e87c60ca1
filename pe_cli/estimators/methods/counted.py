"""Discrete states: the policy's value in the counted MDP (certainty equivalence).

    V = d₀ᵀ (I − γ P̂_π)⁻¹ r̂_π,    influence_i = Σ_t d(s_t) π(a_t|s_t) δ_t / n(s_t, a_t) + start_i

d is the policy's discounted visits, n counts a pair's rows, δ_t = r_t + γ V(s'_t) − Q(s_t, a_t),
and start_i is the effect of the episode's own start state. Under a horizon each step has its own d
and δ.

It assumes that the observation is the state. The logged actions stand in for any that a state's
rows never show, and UNSUPPORTED lets what follows such an action be as bad or as good as any
return.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pe_cli.estimators import calibration
from pe_cli.estimators.estimate import Allowance, Estimate, Footprint, Influence, Method, Reason
from pe_cli.models.lstd import step_groups
from pe_cli.models.target import Target

if TYPE_CHECKING:
    from pe_cli.models.tabular import CountedMdp


def counted(target: Target, baseline: Estimate) -> Estimate | None:
    models = target.models
    if not models.is_tabular:
        return None
    mdp, question = target.mdp, models.question
    policy = mdp.counting.table(target.choices)
    if question.gamma == 1 and not question.horizon:
        # A loop that the counts never leave has no value, and usually just lacks data.
        policy[mdp.chance_of_ending(mdp.completed(policy)) < 1e-6] = 0
    shown, chances = policy * mdp.coverage, mdp.completed(policy)
    values = mdp.values(chances)
    estimate = _with_noise(mdp, chances, values)

    missing = 1 - shown.sum(axis=1)
    if missing.max() < 1e-9:
        return estimate
    visits = mdp.visits(shown)  # up to the first step that the logs do not show
    leaving = visits @ (missing * (missing > 1e-9))
    share = min(float(leaving.sum()), 1)
    assumed = estimate.value - float(visits.sum(axis=0) @ mdp.chain(shown)[0])
    bounds = models.limits if target.is_logging_policy else models.return_range
    # What is left of a horizon shrinks as it passes, and rewards by the step shrink with it.
    left = float(np.linspace(1, 0, len(leaving) + 1)[:-1] @ leaving)
    offsets = [part * bound - assumed for part in (share, left) for bound in bounds if part]
    allowance = Allowance.towards(Reason.UNSUPPORTED, 0.0, *offsets)
    return replace(estimate.allowing(allowance), unsupported=share)


def _with_noise(mdp: "CountedMdp", chances: np.ndarray, values: np.ndarray) -> Estimate:
    counting, visits = mdp.counting, mdp.visits(chances)
    sample, pairs = counting.sample, counting.pairs

    def td_errors(next_values: np.ndarray) -> np.ndarray:
        targets = sample.data.rewards + counting.discounts * next_values[counting.there]
        return targets - mdp.action_values(next_values).flat[pairs]

    firsts, middles = step_groups(len(visits))
    effects = mdp.row_weights * sum(
        (group[:, None] * chances).flat[pairs] * td_errors(values[len(visits) - middle - 1])
        for group, middle in zip(np.add.reduceat(visits, firsts), middles, strict=True)
    )
    starts = values[-1][counting.here[sample.starts]]
    influence = Influence.of(
        sample.unit_labels, sample.by_unit(effects) + sample.start_effects(starts)
    )

    # A pair with few rows hides its own noise, so its variance is shrunk towards the pooled one.
    is_seen, prior = mdp.counts.ravel() > 0, calibration.PRIOR_ROWS
    errors = td_errors(values[len(values) // 2])
    pooled = errors @ errors / max(sample.n - is_seen.sum(), 1)
    rows = 1 / np.bincount(pairs, mdp.row_weights**2, len(is_seen))[is_seen]
    weights = (visits.sum(axis=0)[:, None] * chances).ravel()[is_seen]
    hidden = weights * np.sqrt(prior / (rows - 1 + prior) / rows)
    estimate = Estimate(Method.COUNTED, float(starts.mean()), influence)
    return replace(
        estimate,
        extra_variance=float(pooled * hidden @ hidden),
        footprint=Footprint(Method.COUNTED, hidden) if len(counting.actions) > 1 else None,
    )
