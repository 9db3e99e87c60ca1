"""Which methods may value another policy, given what the logs reveal about themselves.

Each list runs from the fewest assumptions to the most, which is the order that `combine` needs.
"""

from collections.abc import Callable

from pe_cli.estimators import calibration
from pe_cli.estimators.estimate import Declined, Estimate, Estimator
from pe_cli.estimators.methods.counted import counted
from pe_cli.estimators.methods.cross_fitted import CrossFitted, cross_fitted
from pe_cli.estimators.methods.doubly_robust import doubly_robust
from pe_cli.estimators.methods.fitted_model import fitted_model
from pe_cli.estimators.methods.history import simulated_histories
from pe_cli.estimators.methods.importance import importance_sampling
from pe_cli.estimators.methods.lstd import lstd
from pe_cli.estimators.methods.one_step import one_step
from pe_cli.estimators.methods.simulator import simulated
from pe_cli.estimators.methods.stagewise import stagewise
from pe_cli.models.target import Target

WEIGHTED = importance_sampling, doubly_robust
Run = Callable[..., list[Estimate | Declined]]


def estimates_of(target: Target, baseline: Estimate) -> list[Estimate | Declined]:
    def run(*methods: Estimator) -> list[Estimate | Declined]:
        return [found for method in methods if (found := method(target, baseline))]

    models = target.models
    if isinstance(target.policy, CrossFitted):
        return cross_fitted(target, baseline)
    if target.policy and target.policy.has_memory and not models.sample.data.terminals.all():
        return _with_memory(target, run)
    if not (histories := models.histories):
        return _markov(run)
    findings, has_choices = histories.findings, target.has_choices
    is_bandit = has_choices and histories.is_one_step and bool(models.action_set.count)
    is_state = not (findings.history or findings.confounding)
    is_full_table = has_choices and is_state and models.is_tabular and not histories.has_thin_cells
    if has_choices and not is_full_table and (short := run(stagewise)):
        return run(importance_sampling) + short
    if findings.confounding:
        return run(one_step) if is_bandit else run(*WEIGHTED)
    if findings.history:
        # A model of the present only lessens the noise of true weights, and a table's is cheap.
        weighted = WEIGHTED if models.is_tabular and target.has_true_ratios else WEIGHTED[:1]
        return run(*weighted, simulated_histories)
    if not has_choices:
        return _markov(run)

    table = run(counted)
    is_thin = any(each.unsupported > calibration.THIN_TABLE for each in _answered(table))
    if is_bandit and (not table or is_thin or histories.has_thin_cells or models.is_reweighted):
        weighed = run(one_step)
        return weighed if _answered(weighed) else weighed + (table or run(simulated_histories))
    if table:
        # One column may be ids, which have no neighbours to borrow from.
        borrows = is_thin and findings.is_noisy and len(histories.columns) > 1
        return run(*WEIGHTED) + (run(simulated_histories) if borrows else []) + table
    return run(importance_sampling, simulated_histories) if histories.suits else _markov(run)


def _markov(run: Run) -> list[Estimate | Declined]:
    """These take the observation for the state. Of the models for continuous states, each stands in
    only where the more accurate ones before it give nothing."""
    if table := run(counted):
        return run(*WEIGHTED) + table
    found: list[Estimate | Declined] = []
    for method in simulated, simulated_histories, lstd, fitted_model:
        found += [] if _answered(found) else run(method)
    return run(*WEIGHTED) + found


def _with_memory(target: Target, run: Run) -> list[Estimate | Declined]:
    """Its values are no function of the observation, even where that is the state. So it must be
    weighted along the logs, or carried through rollouts."""
    models, histories = target.models, target.models.histories
    if histories and histories.findings.confounding:
        return run(importance_sampling)
    if histories and (histories.suits or models.is_tabular or histories.findings.history):
        return run(importance_sampling, simulated_histories)
    found = run(simulated)
    return run(importance_sampling) + found + ([] if _answered(found) else run(simulated_histories))


def _answered(results: list[Estimate | Declined]) -> list[Estimate]:
    return [each for each in results if isinstance(each, Estimate)]
