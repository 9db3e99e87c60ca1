"""The mean value of K policies, each found without one fold of the episodes and judged by it.

    V = Σ_k p_k V̂_k(π_k),    variance = Σ_k p_k² Var V̂_k + ρ Var(V − logged)

p_k is the fold's share of the episodes. No episode judges a policy that it helped to find, so the
search cannot flatter itself, and yet every episode counts (van der Laan and Luedtke, 2015).
Weighted estimates run on all the rows at once, each with its own fold's choices. Models are fitted
to each fold alone.

One fold leaves some of a table's cells empty that the other folds fill. The logged actions stand in
there. Such cells are missing by chance, and so are like the rest: if they hold the share f of the
policy's departures from the logs, EXTRAPOLATION is f / (1 − f) of the gain. Only what none of the
folds shows is UNSUPPORTED.

A fold's luck also shapes the other folds' policies, so their errors are correlated. That adds the
share ρ of the gain's variance in which the policies vary by chance: 0 if the search always finds
the same one, and at most 1.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from operator import add
from typing import cast

import numpy as np

from pe_cli.data.policy import Policy
from pe_cli.estimators.assessment import Assessor
from pe_cli.estimators.estimate import (
    Allowance,
    Declined,
    Estimate,
    Footprint,
    Influence,
    Method,
    Reason,
)
from pe_cli.estimators.methods.counted import counted
from pe_cli.estimators.methods.importance import importance_sampling
from pe_cli.estimators.methods.one_step import one_step
from pe_cli.models.nuisances import Nuisances
from pe_cli.models.target import Target

# With more of its departures missing than this, for each that is shown, they could be anything.
MOST_MISSING = 0.25


class CrossFitted(Policy):
    """The logs' rows carry its choices."""

    name, can_act = "improved", False
    policies: list[Policy]

    def choose(
        self, states: np.ndarray, rng: np.random.Generator, once: bool = False
    ) -> np.ndarray:
        raise TypeError("Each episode has its own policy, so it cannot act at a state alone.")

    @abstractmethod
    def by_fold(self, models: Nuisances) -> Iterator[tuple[int, float, Target]]:
        """Each fold's number, its share of these logs, and its policy on that fold alone."""


def cross_fitted(target: Target, baseline: Estimate) -> list[Estimate | Declined]:
    models, policy = target.models, target.policy
    assert isinstance(policy, CrossFitted)
    is_bandit = bool(models.sample.data.terminals.all() and models.action_set.count)
    method: Callable = one_step if is_bandit else importance_sampling
    results = [each for each in [method(target, baseline)] if each]
    rng = np.random.default_rng(models.seed)
    choices = [each.in_chunk(models.sample.data, rng) for each in policy.policies]
    if not (is_bandit and results and isinstance(results[0], Estimate)):
        folds = policy.by_fold(models)
        if is_a_plain_table(models) and not any(each.has_memory for each in policy.policies):
            wholes = [Target(models, each) for each in choices]
            for each in wholes:
                each.mdp = wholes[0].mdp
            found = [(share, _counted(wholes[k], own, baseline)) for k, share, own in folds]
        else:
            found = [(share, _assessed(own)) for _, share, own in folds]
        results.append(_mean(found))
    moves = _moves(models, choices)
    footprint = None if moves is None else Footprint(CrossFitted, moves.ravel())
    instability = 1.0 if moves is None else _instability(moves)

    def widened(estimate: Estimate) -> Estimate:
        variance = estimate.extra_variance + instability * (estimate - baseline).variance
        return replace(estimate, extra_variance=variance, footprint=footprint)

    return [widened(each) if isinstance(each, Estimate) else each for each in results]


def is_a_plain_table(models: Nuisances) -> bool:
    """Whether counts alone answer: nothing is hidden, and thin cells have no neighbours to ask."""
    if not (models.is_tabular and (histories := models.histories)):
        return models.is_tabular
    findings = histories.findings
    borrows = histories.has_thin_cells and findings.is_noisy and len(histories.columns) > 1
    return not (findings.history or findings.confounding or borrows)


def _assessed(target: Target) -> Estimate | Declined:
    answer = Assessor(target.models).assess(target)
    if answer.estimates:
        return replace(answer.estimate, checks=answer.checks)
    return next(iter(answer.declined), Declined(Method.RETURNS, "a fold has too few episodes"))


def _counted(whole: Target, target: Target, baseline: Estimate) -> Estimate | Declined:
    """`target` is on one fold, and `whole` is the same policy on all the logs."""
    estimate, bounds = (cast(Estimate, counted(each, baseline)) for each in (target, whole))
    mdp = target.mdp
    policy = mdp.counting.table(target.choices)
    visits = np.minimum(mdp.visits(mdp.completed(policy)).sum(axis=0), mdp.counts.sum(axis=1))
    missing = visits @ (1 - (policy * mdp.coverage).sum(axis=1))
    shown = visits @ (np.maximum(policy - mdp.logged, 0) * mdp.coverage).sum(axis=1)
    if missing > MOST_MISSING * shown:
        return estimate
    error = abs(estimate.value - baseline.value) * missing / (shown or 1)
    estimate = replace(estimate, allowances=bounds.allowances, unsupported=bounds.unsupported)
    return estimate.allowing(Allowance(Reason.EXTRAPOLATION, error, error))


def _mean(folds: list[tuple[float, Estimate | Declined]]) -> Estimate | Declined:
    """Noise averages out. Bounds on bias are only averaged."""
    for _, declined in folds:
        if isinstance(declined, Declined):
            return declined
    parts = [(share, each) for share, each in folds if isinstance(each, Estimate)]
    influences = [replace(e.influence, effects=share * e.influence.effects) for share, e in parts]
    influence: Influence = reduce(add, influences)
    bounds: dict = {}
    for share, estimate in parts:
        for reason, *sides in estimate.allowances:
            bounds[reason] = bounds.get(reason, 0) + share * np.array(sides)
    return Estimate(
        parts[0][1].method,
        sum(share * each.value for share, each in parts),
        replace(influence, freedom=sum(each.freedom for each in influences)),
        jackknife=np.linalg.norm([share * each.jackknife for share, each in parts], axis=0),
        extra_variance=sum(share**2 * each.extra_variance for share, each in parts),
        allowances=tuple(Allowance(reason, *sides.tolist()) for reason, sides in bounds.items()),
        unsupported=sum(share * each.unsupported for share, each in parts),
        is_check=any(each.is_check for _, each in parts),
        checks=parts[0][1].checks,
    )


def _moves(models: Nuisances, choices: list[np.ndarray]) -> np.ndarray | None:
    """For each policy, how it departs from the logging one at each of the sample's rows."""
    if not (actions := models.action_set).count:
        usual, spread = models.clone.mean_choice(models.sample.points), models.taken.choices.std(0)
        return np.array(
            [(each[:, : actions.width] - usual) / (spread + 1e-300) for each in choices]
        )
    ratios = [Target(models, each).importance_ratios for each in choices]
    return None if any(each is None for each in ratios) else np.array(ratios) - 1


def _instability(moves: np.ndarray) -> float:
    """ρ, from how much the policies differ from each other, beside how much from the logs. Any two
    share all but two of their folds, so they differ less than independent ones would."""
    apart = np.square(moves - np.roll(moves, 1, axis=0)).mean()
    return min(math.sqrt(len(moves) - 1) / 2 * apart / (np.square(moves).mean() or 1), 1.0)
