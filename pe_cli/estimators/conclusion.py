"""What a solver's weights and the logs together say of the policy."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pe_cli.data.episodes import Episodes
from pe_cli.estimators.answer import Answer
from pe_cli.estimators.appraisal import Appraisal, Appraiser
from pe_cli.estimators.choice import Design
from pe_cli.estimators.combine import SavedModel
from pe_cli.estimators.fit_picture import fit_picture
from pe_cli.estimators.holdout import holdout_errors
from pe_cli.estimators.model import ActionModel
from pe_cli.estimators.setup import Setup
from pe_cli.estimators.state_values import start_features, state_values
from pe_cli.features.onehot import OneHot
from pe_cli.models.fitted import Fitted
from pe_cli.models.nuisances import Nuisances
from pe_cli.models.returns import SPENT_DISCOUNT, Returns
from pe_cli.objective.problem import Problem
from pe_cli.solvers.driver import Driver, Outcome
from pe_cli.solvers.status import Status
from pe_cli.solvers.stopping import DEFAULT_TOLERANCE


class MeanReturn(NamedTuple):
    mean: float
    episodes: int


@dataclass(frozen=True)
class Conclusion:
    """`appraisal` is None where the solver stopped short, and all else too where it broke off."""

    outcome: Outcome
    is_solved: bool  # to the tolerance
    limits: tuple[float, float]  # for the saved model's predictions
    model_value: float | None = None
    appraisal: Appraisal | None = None
    mean_return: MeanReturn | None = None
    projected_rows: int | None = None
    holdout: dict[str, Any] | None = None
    picture: dict[str, Any] | None = None
    acting: ActionModel | None = None

    @property
    def answer(self) -> Answer | None:
        return self.appraisal.effect.answer if self.appraisal else None

    @property
    def status(self) -> Status:
        is_open = self.answer and not self.answer.is_determined
        return Status.UNDETERMINED if is_open else self.outcome.status

    @property
    def message(self) -> str:
        return (self.answer and self.answer.advice) or self.outcome.reason


def conclude(
    setup: Setup, design: Design, driver: Driver, outcome: Outcome, appraiser: Appraiser
) -> Conclusion:
    problem, gap, models = driver.problem, outcome.score.gap, setup.models
    is_solved = outcome.status is Status.CONVERGED or (
        outcome.status is Status.FINISHED and gap is not None and gap <= DEFAULT_TOLERANCE["gap"]
    )
    limits = models.limits if design.choice else (-math.inf, math.inf)
    if outcome.status in (Status.DIVERGED, Status.INTERRUPTED):
        return Conclusion(outcome, is_solved, limits)
    fitted, theta = fitted_by(setup, design, driver, outcome), problem.expand(outcome.theta)
    acting = holdout = pairs = appraisal = None
    if design.coding and setup.actions:
        episodes = setup.mended(design, setup.models.episodes)
        by_state = state_values(episodes, design, design.coding, theta, problem)
        acting = ActionModel(setup.actions, design.coding, *by_state)
    if setup.held:
        population = Nuisances(setup.held, setup.question, setup.seed, setup.actions).episodes
        holdout, pairs = _holdout(setup, design, problem, population, theta, limits)
        holdout |= {"episodes": setup.held.count, "n": setup.held.n}
    projected_rows = fitted.projected_rows()
    if is_solved or (design.choice and outcome.status is not Status.NOT_CONVERGED):
        # A table uses every visit to a state, so it is less noisy than the mean return.
        is_table = isinstance(design.feature_map, OneHot) and is_solved and not projected_rows
        is_table &= not (models.is_off_policy or models.is_reweighted or setup.question.horizon)
        model = SavedModel(fitted.value, not design.choice, is_table, not driver.settings.is_direct)
        setup.target.fitted = fitted if is_solved else None
        appraisal = appraiser.appraise(setup.target, model)
    return Conclusion(
        outcome,
        is_solved,
        limits,
        fitted.value,
        appraisal,
        None if models.is_off_policy else _mean_return(models.returns, len(setup.training.parts)),
        projected_rows,
        holdout,
        fit_picture(design, problem, theta, pairs),
        acting,
    )


def _holdout(
    setup: Setup,
    design: Design,
    problem: Problem,
    held: Episodes,
    theta: np.ndarray,
    limits: tuple[float, float],
) -> tuple[dict[str, Any], np.ndarray]:
    question, seen = setup.models.saved_question, problem.episodes.survey.columns.seen
    if not problem.made_rows:
        return holdout_errors(setup.encode(design, held).chunks, question, theta, seen, limits)
    valued = replace(problem.made_rows, source=held).valued(theta, seen)
    is_value = np.array([True, False])
    return holdout_errors(lambda: [valued], question, 1.0 * is_value, is_value, limits)


def fitted_by(setup: Setup, design: Design, driver: Driver, outcome: Outcome) -> Fitted:
    problem, survey = driver.problem, driver.problem.episodes.survey
    start, values = survey.columns.starts / survey.counts["starts"], None
    if design.coding:
        episodes, theta = setup.mended(design, setup.models.episodes), problem.expand(outcome.theta)
        if rows := problem.made_rows:
            values = rows.start_values(theta)
        else:
            start, values = start_features(episodes, design, theta)
    return Fitted(problem, outcome.theta, driver.solver, start[problem.columns], values)


def _mean_return(returns: Returns, files: int) -> MeanReturn | None:
    """None where timeouts have picked out the short episodes, whose mean would mislead."""
    complete = returns.open_weights <= SPENT_DISCOUNT
    # A file's last episode is often cut only because recording stopped.
    if len(complete) < 2 or (~complete).sum() > min(files, len(complete) // 5):
        return None
    if not (shares := returns.roster.shares * complete).any() or not returns.followed.all():
        return None
    return MeanReturn(float(np.average(returns.totals, weights=shares)), int(complete.sum()))
