"""Discrete states: the policy's value in the counted MDP (certainty equivalence).

    V = d₀ᵀ (I − γ P̂_π)⁻¹ r̂_π,    influence_i = Σ_t d(s_t) π(a_t|s_t) δ_t / n(s_t, a_t) + start_i

d is the policy's discounted visits, n counts a pair's rows, δ_t = r_t + γ V(s'_t) − Q(s_t, a_t),
and start_i is the effect of the episode's own start state. Under a horizon each step has its own d
and δ. Where the logs have more rows than were counted, the sum runs over them all, and is
added to V.

It assumes that the observation is the state. The logged actions stand in for any that a state's
rows never show, and UNSUPPORTED lets what follows such an action be as bad or as good as any
return.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pe_cli.estimators import calibration
from pe_cli.estimators.estimate import Allowance, Estimate, Footprint, Influence, Method, Reason
from pe_cli.estimators.sums import Sums
from pe_cli.models.history.batches import batches
from pe_cli.models.lstd import step_groups
from pe_cli.models.target import Target
from pe_cli.system.progress import report

if TYPE_CHECKING:
    from pe_cli.models.tabular import CountedMdp, Moves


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
    value = values[-1][mdp.sample_moves.starts].mean()
    assumed = float(value - visits.sum(axis=0) @ mdp.chain(shown)[0])
    bounds = models.limits if target.is_logging_policy else models.return_range
    # What is left of a horizon shrinks as it passes, and rewards by the step shrink with it.
    left = float(np.linspace(1, 0, len(leaving) + 1)[:-1] @ leaving)
    offsets = [part * bound - assumed for part in (share, left) for bound in bounds if part]
    allowance = Allowance.towards(Reason.UNSUPPORTED, 0.0, *offsets)
    return replace(estimate.allowing(allowance), unsupported=share)


def _with_noise(mdp: "CountedMdp", chances: np.ndarray, values: np.ndarray) -> Estimate:
    counting, visits = mdp.counting, mdp.visits(chances)
    sample, pairs, (firsts, middles) = counting.sample, counting.pairs, step_groups(len(visits))
    groups = np.add.reduceat(visits, firsts)

    def td_errors(moves: "Moves", next_values: np.ndarray) -> np.ndarray:
        targets = moves.rewards + moves.discounts * next_values[moves.there]
        return targets - mdp.action_values(next_values).flat[moves.pairs]

    def effects(moves: "Moves") -> np.ndarray:
        return moves.weights * sum(
            (group[:, None] * chances).flat[moves.pairs]
            * td_errors(moves, values[len(visits) - middle - 1])
            for group, middle in zip(groups, middles, strict=True)
        )

    starts, share = values[-1][mdp.sample_moves.starts], 1.0
    if sample.n == sample.source.n or not sample.has_enough_episodes:
        by_unit = sample.by_unit(effects(mdp.sample_moves)) + sample.start_effects(starts)
        value, influence = starts.mean(), Influence.of(sample.unit_labels, by_unit)
    else:
        errors, returns, share = Sums(), Sums(), sample.n / sample.source.n
        for batch in batches(sample):
            report("scoring the counted model on all rows")
            moves = mdp.moves_in(batch.sample)
            errors.add(batch.labels, share * effects(moves))
            own = np.where(moves.starts < 0, starts.mean(), values[-1][moves.starts])
            returns.add(batch.labels[batch.sample.starts], own)
        value = returns.total / returns.count + errors.total
        influence = errors.influence() + returns.influence(1 / returns.count)

    # A pair with few rows hides its own noise, so its variance is shrunk towards the pooled one.
    is_seen, prior = mdp.counts.ravel() > 0, calibration.PRIOR_ROWS
    left = td_errors(mdp.sample_moves, values[len(values) // 2])
    pooled = left @ left / max(sample.n - is_seen.sum(), 1)
    rows = 1 / np.bincount(pairs, mdp.row_weights**2, len(is_seen))[is_seen]
    weights = (visits.sum(axis=0)[:, None] * chances).ravel()[is_seen]
    hidden = weights * np.sqrt(prior / (rows - 1 + prior) / rows)
    estimate = Estimate(Method.COUNTED, float(value), influence)
    return replace(
        estimate,
        extra_variance=float(share * pooled * hidden @ hidden),
        footprint=Footprint(Method.COUNTED, hidden) if len(counting.actions) > 1 else None,
    )
