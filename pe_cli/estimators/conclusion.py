"""What a solver's weights and the logs together say of the policy."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from pe_cli.estimators.assessment import Assessor, answer_record
from pe_cli.estimators.choice import Design
from pe_cli.estimators.estimate import Answer
from pe_cli.estimators.fit_picture import fit_picture
from pe_cli.estimators.fitted_value import Fitted
from pe_cli.estimators.holdout import holdout_errors
from pe_cli.estimators.logged_value import SPENT_DISCOUNT
from pe_cli.estimators.model import ActionModel
from pe_cli.estimators.returns import Returns
from pe_cli.estimators.setup import Setup
from pe_cli.estimators.state_values import start_features, state_values
from pe_cli.features.onehot import OneHot
from pe_cli.objective.block import Block
from pe_cli.solvers.driver import Driver, Outcome
from pe_cli.solvers.status import Status
from pe_cli.solvers.stopping import DEFAULT_TOLERANCE

# An estimate may pass what the rewards allow by this share of their range.
SLACK = 0.05


@dataclass
class Conclusion:
    status: Status
    message: str
    record: dict[str, Any]
    limits: tuple[float, float] = (-math.inf, math.inf)
    acting: ActionModel | None = None
    picture: dict[str, Any] | None = None
    warnings: list[str] = field(default_factory=list)


def conclude(setup: Setup, design: Design, driver: Driver, outcome: Outcome) -> Conclusion:
    problem, gap = driver.problem, outcome.score.gap
    is_solved = outcome.status is Status.CONVERGED or (
        outcome.status is Status.FINISHED and gap is not None and gap <= DEFAULT_TOLERANCE["gap"]
    )
    record: dict[str, Any] = {
        "question": str(setup.question),
        "horizon": setup.question.horizon,
        "policy": setup.policy and setup.policy.name,
        "solved": is_solved,
        "value": dict.fromkeys(("estimate", "low", "high", "method")),
        **dict.fromkeys(
            ("model_value", "gain", "unsupported", "mean_return", "projected_rows", "holdout")
        ),
        "estimates": [],
        "checks": {},
        "choice": design.choice,
    }
    ending = Conclusion(
        outcome.status,
        outcome.reason,
        record,
        setup.study.limits if design.choice else (-math.inf, math.inf),
    )
    if outcome.status in (Status.DIVERGED, Status.INTERRUPTED):
        return ending
    theta, columns = problem.expand(outcome.theta), problem.episodes.survey.columns
    start, variance = columns.starts / problem.episodes.survey.counts["starts"], None
    if design.coding and setup.actions:
        episodes = setup.mended(design, setup.training)
        ending.acting = ActionModel(
            setup.actions, design.coding, *state_values(episodes, design, design.coding, theta)
        )
        start, variance = start_features(episodes, design, theta)
    fitted = Fitted(problem, outcome.theta, driver.solver.system, start[problem.columns], variance)
    record["value"]["estimate"] = record["model_value"] = fitted.value
    record["projected_rows"] = _projected_rows(fitted)
    pairs = None
    if setup.held:
        held = setup.encode(design, setup.held)
        record["holdout"], pairs = holdout_errors(
            held, setup.question, theta, columns.seen, ending.limits
        )
    ending.picture = fit_picture(design, problem, theta, pairs)

    assessor = Assessor(setup.study, driver.settings.seed)
    if not setup.study.is_off_policy:
        record["mean_return"] = _mean_return(assessor.returns, len(setup.training.parts))
    if not is_solved and (not design.choice or outcome.status is Status.NOT_CONVERGED):
        return ending
    answer = _answer(setup, design, assessor, fitted if is_solved else None)
    if not design.choice:
        answer = beside_a_fixed_model(answer, fitted.value, setup, ending.warnings)
    elif _is_plain_table(setup, design) and is_solved and not record["projected_rows"]:
        # The table uses every visit to a state, so it is the better estimate if the returns agree.
        agrees = answer.low <= fitted.value <= answer.high
        answer = (
            replace(answer, lead=replace(answer.lead, value=fitted.value)) if agrees else answer
        )
    record |= answer_record(answer)
    if not design.choice:
        record["value"]["estimate"] = fitted.value
    if setup.study.is_off_policy:
        record["gain"] = assessor.gain(answer)
    if answer.doubt and (design.choice or driver.settings.algo == "auto"):
        ending.status, ending.message = Status.UNDETERMINED, answer.doubt
    elif answer.doubt:
        ending.warnings.append(f"The value is not to be trusted, since {answer.doubt}")
    record["trusted"] = not answer.doubt
    return ending


def _is_plain_table(setup: Setup, design: Design) -> bool:
    return isinstance(design.feature_map, OneHot) and not (
        setup.study.is_off_policy or setup.question.horizon
    )


def _answer(setup: Setup, design: Design, assessor: Assessor, fitted: Fitted | None) -> Answer:
    study = setup.study
    if not study.is_off_policy:
        return assessor.logged(fitted, has_trials=bool(design.choice))
    return assessor.target(setup.policy, study.sample.data.choices, design.trials, fitted)


def beside_a_fixed_model(
    answer: Answer, value: float, setup: Setup, warnings: list[str], policy: str = ""
) -> Answer:
    """The logs' answer, with a doubt or a warning if the model's `value` is at odds with it."""
    least, most = setup.study.limits
    slack = SLACK * (most - least if math.isfinite(most - least) else abs(answer.value)) + 1e-9 * (
        1 + abs(answer.value)
    )
    slack = max(slack, SLACK * abs(answer.value))
    if not least - slack <= value <= most + slack:
        return replace(
            answer,
            doubt=f"these rewards allow values from {least:.4g} to {most:.4g}, and these features "
            f"give {value:.4g}. Leave the features to pe, or use fewer.",
        )
    width = answer.high - answer.low
    if max(answer.low - value, value - answer.high) > max(width, 0.01 * abs(answer.value), 1e-9):
        warnings.append(
            f"{policy}{': ' * bool(policy)}This model values the start states at {value:.6g}, but "
            f"the logs put their value near {answer.value:.6g}. Its features or its penalty do "
            "not suit them."
        )
        return answer
    return replace(answer, low=min(answer.low, value), high=max(answer.high, value))


def _projected_rows(fitted: Fitted) -> int:
    problem = fitted.problem
    survey, span = problem.episodes.survey, problem.projection.span
    spans_all = problem.visited.all() and (span is None or len(span.basis) == problem.d)
    if spans_all or not (survey.truncated or problem.episodes.header.actions):
        return 0
    return problem.rows.total(_OutsideCount(problem.projection))


@dataclass(frozen=True)
class _OutsideCount:
    projection: Any

    def __call__(self, block: Block) -> int:
        return len(self.projection.outside_rows(block))


def _mean_return(returns: Returns, files: int) -> dict[str, Any] | None:
    """Fair only where timeouts have not picked out the short episodes."""
    complete = returns.open_weights <= SPENT_DISCOUNT
    # A file's last episode is often cut only because recording stopped.
    if len(complete) < 2 or (~complete).sum() > min(files, len(complete) // 5):
        return None
    return {"mean": float(returns.totals[complete].mean()), "episodes": int(complete.sum())}
