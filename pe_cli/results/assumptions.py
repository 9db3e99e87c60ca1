"""What an answer rests on, and which of that the logs could check."""

from dataclasses import dataclass

from pe_cli.estimators import calibration
from pe_cli.estimators.answer import Answer
from pe_cli.estimators.estimate import Method
from pe_cli.estimators.overlap import WEIGHTED
from pe_cli.models.returns import SPENT_DISCOUNT
from pe_cli.models.target import Target


@dataclass(frozen=True)
class Assumption:
    name: str
    text: str  # a sentence
    checked: bool  # whether the logs could test it
    holds: bool | None = None  # what that test found


def assumptions_of(target: Target, answer: Answer) -> tuple[Assumption, ...]:
    models, roster = target.models, target.models.logs.roster
    units = "Clusters" if (roster.units != roster.origins).any() else "Episodes"
    text = f"{units} are independent of each other, and like those that are to come."
    found = [Assumption("independence", text, False)]
    if roster.weights is not None:
        text = "The sampling weights make the logged episodes stand for the population."
        found.append(Assumption("sampling", text, False))
    if models.logs.survey.counts["censored"]:
        text = "Who was lost depends only on what had been logged by then."
        found.append(Assumption("censoring at random", text, False))
    if models.returns.open_weights.mean() > SPENT_DISCOUNT:
        text = "What would have followed a timeout is like what the logs show."
        drifts = answer.checks.drifts
        found.append(
            Assumption("tail", text, drifts is not None, None if drifts is None else not drifts)
        )
    return (*found, *([] if target.is_logging_policy else _of_another_policy(target, answer)))


def _of_another_policy(target: Target, answer: Answer) -> list[Assumption]:
    findings = answer.checks.findings
    if target.has_true_ratios:
        text = "The logged probabilities are those with which the actions were really drawn."
        found = [Assumption("true propensities", text, False)]
    else:
        found = []
    if not (target.has_true_ratios and answer.method in WEIGHTED):
        text = "Whoever chose the logged actions saw nothing that matters and is not in the logs."
        is_tested = bool(findings and target.has_true_ratios and target.has_choices)
        holds = not findings.confounding if findings and is_tested else None
        found.append(Assumption("no hidden confounding", text, is_tested, holds))
    text = "The logs show what the policy would do, wherever it would go."
    found.append(Assumption("overlap", text, True, answer.unsupported <= calibration.THIN_TABLE))
    if answer.method not in WEIGHTED and target.models.returns.lengths.max() > 1:
        if answer.method is Method.HISTORY:
            text = "The last few steps and running means sum up an episode's past."
            found.append(Assumption("history", text, False))
        else:
            text = "The present observation says all that the past does about what follows."
            holds = not findings.history if findings else None
            found.append(Assumption("state", text, bool(findings), holds))
    return found
