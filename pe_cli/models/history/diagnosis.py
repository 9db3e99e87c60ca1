"""Two tests of what the present observation and action leave out.

Does the past predict a step's reward, ending or next observation? And do the logged propensities,
which would show that the logger saw something that the log lacks?

Each is a test of conditional covariance (Shah and Peters, 2020): both sides are regressed on what
is known, and the residuals are compared. A poor regression can pass for either finding. So unless
it was a table's exact one, a finding must outlast a network's better fit.
"""

import statistics
from dataclasses import dataclass, replace

import numpy as np

from pe_cli.models.crossfit import Fold
from pe_cli.models.history.coding import products, standardised
from pe_cli.models.history.conditionals import Expectation
from pe_cli.models.history.findings import Dependence, Findings
from pe_cli.models.history.memory import MEANS, USUAL_LAGS, remembered
from pe_cli.models.history.scores import (
    CellMeans,
    Regression,
    Smoother,
    critical_score,
    row_scores,
    unit_score,
)
from pe_cli.models.history.steps import Encoder, Steps
from pe_cli.models.question import Question

FALSE_ALARMS = 0.002
# A policy that keeps up an action magnifies its slow effect, so to miss that costs the most. It has
# a test of its own, with few terms and this many false alarms.
HABIT_ALARMS = 0.05
# Less than this share of an outcome's variance is not worth a model.
NEGLIGIBLE = 1e-4
MOST_RECHECKED = 3
# A finding stands if this share of it outlasts the network. One that still explains HELPFUL of the
# network's errors stands too, if a network that is given the past leaves only FAR_BETTER.
LASTING = 0.5
HELPFUL = 0.1
FAR_BETTER = 0.25
# Where the present leaves less than this, that is mostly the regression's own error. The past must
# then explain LASTING of it.
NEARLY_EXACT = 0.02
# An outcome is noisy if the present leaves this share of its variance.
NOISY = 0.25
# Propensities vary freely if the history leaves this share of their logarithms' variance.
LEAST_UNEXPLAINED = 0.05
# Of a surprise, the last value, a running mean and the episode's mean are tried.
SURPRISE_FILTERS = [1, MEANS - 1, MEANS]
MOST_ACTION_TERMS = 8


@dataclass(frozen=True)
class Evidence:
    """The logged steps, in the forms that the tests need."""

    steps: Steps
    units: np.ndarray
    fold: Fold
    base: Regression  # on the present observation and action
    present: np.ndarray
    past: np.ndarray
    actions: np.ndarray
    outcomes: np.ndarray  # standardised
    left: np.ndarray  # of those, by the base
    names: list[str | int]

    def network_errors(self, inputs: np.ndarray, values: np.ndarray) -> np.ndarray:
        return (values - Expectation(inputs, values, self.fold)(inputs))[:, None]


def diagnose(
    steps: Steps,
    question: Question,
    units: np.ndarray,
    fold: Fold,
    columns: np.ndarray,
    states: np.ndarray | None,
    log_propensities: np.ndarray | None,
) -> Findings:
    """`columns` are those that matter. `states` number the rows' states, if they make a table."""
    steps = steps.only(columns)
    encoder = Encoder(steps, question, USUAL_LAGS if steps.ages.any() else 0)
    outcomes, varies = steps.outcomes(encoder.changing)
    if not len(varies):
        return Findings()
    every_name: list[str | int] = ["reward", "ending", *columns[encoder.changing].tolist()]
    names, is_last = [every_name[each] for each in varies], encoder.is_last(steps.ages)
    logged = encoder.logged(steps)
    present = np.column_stack([encoder.present(steps.here, logged.folds), is_last])
    past, actions = encoder.past(logged), encoder.actions(steps.actions)
    base: Regression
    if states is None:
        base = Smoother(present, actions)
    else:
        base = CellMeans(np.column_stack([states, is_last, steps.actions]))
    left = base.residuals(outcomes)
    evidence = Evidence(steps, units, fold, base, present, past, actions, outcomes, left, names)

    history = _history(evidence) if encoder.lags else None
    reads_rewards = False
    if history and steps.rewards.std() > 0:
        rewards = remembered(standardised(steps.rewards[:, None]), steps.ages)[:, :, 0]
        if reads_rewards := _predict_actions(rewards, evidence):
            evidence = replace(evidence, past=np.hstack([past, rewards]))
    confounding = None
    if log_propensities is not None and log_propensities.std() > 1e-9:
        logs = standardised(log_propensities[:, None])
        confounding = _confounding(evidence, logs, bool(history))
    shares = np.square(left).sum(axis=0) / max(base.freedom, len(left) / 2)
    noises = [share for name, share in zip(names, shares, strict=True) if name != "ending"]
    is_noisy = bool(noises) and statistics.median_low(noises) > NOISY
    return Findings(history, confounding, reads_rewards, bool(is_noisy))


def _history(evidence: Evidence) -> Dependence | None:
    base, left, held = evidence.base, evidence.left, evidence.fold.held
    terms = base.residuals(np.hstack([evidence.past, _recalled(left, evidence.steps)]))
    if (habits := _habits(evidence)).size:
        habits = base.residuals(habits)

    def shares_of(residuals: np.ndarray) -> np.ndarray:
        slow = _shares(habits, residuals, evidence.units, HABIT_ALARMS)
        return np.maximum(slow, _shares(terms, residuals, evidence.units))

    shares = shares_of(left)
    for outcome in _strongest(shares):
        found = Dependence(evidence.names[outcome], float(shares[outcome] / left[:, outcome].var()))
        if isinstance(base, CellMeans):
            return found
        if left[:, outcome].var() < NEARLY_EXACT and found.share < LASTING:
            continue
        inputs = np.hstack([evidence.present, evidence.actions])
        errors = evidence.network_errors(inputs, evidence.outcomes[:, outcome])
        lasting = shares_of(base.residuals(errors))[0]
        if lasting >= LASTING * shares[outcome]:
            return found
        if lasting > HELPFUL * errors.var():
            inputs = np.hstack([inputs, evidence.past])
            informed = evidence.network_errors(inputs, evidence.outcomes[:, outcome])
            if informed[held].var() < FAR_BETTER * errors[held].var():
                return found
    return None


def _habits(evidence: Evidence) -> np.ndarray:
    """A running mean of the actions, alone and times the present action."""
    actions = evidence.actions[:, :MOST_ACTION_TERMS]
    means = remembered(actions, evidence.steps.ages, 1)[:, 1]
    return np.hstack([means, products(actions, means)])


def _predict_actions(rewards: np.ndarray, evidence: Evidence) -> bool:
    """Whether the memory of the rewards does, beyond the rest of the history."""
    actions = evidence.actions[:, :MOST_ACTION_TERMS]
    if not actions.size:
        return False
    base = Smoother(np.hstack([evidence.present, evidence.past]), actions[:, :0])
    terms, left = base.residuals(rewards), base.residuals(actions)
    if not _shares(terms, left, evidence.units).any():
        return False
    # A reward that follows from what is logged tells the logger nothing new.
    return bool(terms[:, MEANS].var() > LEAST_UNEXPLAINED)


def _confounding(evidence: Evidence, logs: np.ndarray, recalls: bool) -> Dependence | None:
    """A logger may also vary for reasons that touch nothing else, such as a falling ε. So what the
    history leaves of the propensities must predict an outcome."""
    base, units = evidence.base, evidence.units
    if (free := base.residuals(logs)).var() < NEGLIGIBLE:
        return None
    if not (shares := _shares(_by_action(free, evidence), evidence.left, units)).any():
        return None
    inputs = np.hstack([evidence.present, evidence.actions, *[evidence.past] * recalls])
    free = base.residuals(evidence.network_errors(inputs, logs[:, 0]))
    if free.var() < LEAST_UNEXPLAINED:
        return None
    terms = _by_action(free, evidence)
    for outcome in _strongest(shares):
        errors = base.residuals(evidence.network_errors(inputs, evidence.outcomes[:, outcome]))
        lasting = _shares(terms, errors, units)[0]
        if lasting and (isinstance(base, CellMeans) or lasting >= LASTING**2 * shares[outcome]):
            return Dependence(evidence.names[outcome], float(lasting / errors.var()))
    return None


def _by_action(free: np.ndarray, evidence: Evidence) -> np.ndarray:
    """A hidden cause that makes one action likelier makes another less so. It may also act late."""
    terms = np.hstack([free, free * evidence.actions[:, :MOST_ACTION_TERMS]])
    return evidence.base.residuals(np.hstack([terms, _recalled(terms, evidence.steps)]))


def _strongest(shares: np.ndarray) -> np.ndarray:
    return np.argsort(-shares)[: min(np.count_nonzero(shares), MOST_RECHECKED)]


def _recalled(signals: np.ndarray, steps: Steps) -> np.ndarray:
    memory = remembered(signals.astype(np.float32), steps.ages, 1)
    return memory[:, SURPRISE_FILTERS].reshape(
        len(signals), len(SURPRISE_FILTERS) * signals.shape[1]
    )


def _shares(
    terms: np.ndarray, residuals: np.ndarray, units: np.ndarray, false_alarms: float = FALSE_ALARMS
) -> np.ndarray:
    """The variance of each residual that the terms explain, or 0 where that may be chance."""
    terms = terms[:, terms.std(axis=0) > 1e-6]
    if not terms.size:
        return np.zeros(residuals.shape[1])
    scores, (rows, count) = row_scores(terms, residuals), terms.shape
    least = critical_score(scores.size, false_alarms)
    is_sure = [
        min(scores[term, k], unit_score(terms[:, term], residuals[:, k], units)) > least
        for k, term in enumerate(scores.argmax(axis=0))
    ]
    moments = terms.T @ residuals
    slopes = np.linalg.solve(terms.T @ terms + 0.01 * np.eye(count), moments)
    explained = ((slopes * moments).sum(axis=0) - count * residuals.var(axis=0)) / rows
    # One sure term explains this much, however many idle ones stand beside it.
    explained = np.maximum(
        explained, (moments**2 / np.square(terms).sum(axis=0)[:, None]).max(axis=0) / rows
    )
    return explained * is_sure * (explained > NEGLIGIBLE)
