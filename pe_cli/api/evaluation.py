"""pe_cli.evaluate"""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Unpack, cast

from pe_cli.api import identity as identities
from pe_cli.api.context import context_of
from pe_cli.api.job import Caller, Destination, Earlier, Job
from pe_cli.api.keywords import Data, Keywords, Location
from pe_cli.api.logs import Logs
from pe_cli.api.result import Evaluation, checked, load
from pe_cli.api.session import resources
from pe_cli.api.settings import RunSettings
from pe_cli.api.start import given_start, require_same_map
from pe_cli.data.policy import with_choices
from pe_cli.estimators.appraisal import Appraiser
from pe_cli.estimators.choice import Design
from pe_cli.estimators.conclusion import Conclusion, conclude
from pe_cli.estimators.model import Model
from pe_cli.estimators.setup import Setup
from pe_cli.features.base import FeatureMap
from pe_cli.objective.routes import HELD_ROWS, Preconditioning
from pe_cli.results.answers import AnswerReport, Value, finite, model_warnings
from pe_cli.results.data import describe_data, feature_warnings
from pe_cli.results.solves import SolveReport
from pe_cli.results.summaries import MeanReturn, RunSummary
from pe_cli.solvers.driver import Driver, Hooks, Outcome, preconditioning_for
from pe_cli.solvers.status import Status
from pe_cli.solvers.stopping import Goal
from pe_cli.store.resume import is_done
from pe_cli.system.errors import InputError
from pe_cli.system.machine import usable_cpus
from pe_cli.system.shortage import Shortages


def evaluate(
    data: Data,
    *,
    check: bool = True,
    progress: bool = False,
    out: Location | None = None,
    overwrite: bool = False,
    resume: bool = False,
    **settings: Unpack[Keywords],
) -> Evaluation:
    """What a policy is worth, from logs.

    Args:
        data: A path or glob, several of them, a mapping of arrays under the file format's names,
            a pandas or Polars frame, or a MinariDataset.
        check: Whether to raise `Unreliable` for a run that the command would not end with 0.
        progress: Whether to show a progress bar.
        out: A folder to write as the run goes, which `resume` can then go on from. Without it
            nothing is written.
        **settings: The flags of `pe run`, such as `gamma=0.99`, with `lam` for --lambda.

    Raises:
        InputError: The data or a setting is bad. The message names the cause.
    """
    to = Destination.of(out, overwrite, resume)
    return checked(run(data, RunSettings.of(settings), to, Caller.in_python(progress)), check)


def run(data: Any, settings: RunSettings, to: Destination | None, caller: Caller) -> Evaluation:
    settings = replace(settings, threads=settings.threads or usable_cpus())
    logs = Logs.of(data, settings, {} if settings.policy is None else {None: settings.policy})
    with (
        Job(to, logs.files, caller) as job,
        resources(settings.threads, settings.scheduler) as mapper,
    ):
        start, start_map = given_start(settings.init)
        logs.cut_as_before(job)
        stored, stored_map, policies = logs.read(mapper)
        policy = next(iter(policies), None)
        stored = with_choices(stored, policy, settings.seed) if policy else stored
        setup = Setup.of(stored, settings, settings.seed, policy)
        if settings.confounding and not setup.models.is_off_policy:
            raise InputError(
                "`confounding` bears only on another policy's value, since the logged returns are "
                "what they are. Give a `policy`, or drop it."
            )
        identity = identities.asked_identity(settings, setup)
        earlier = job.earlier(identity)

        design = identities.earlier_design(earlier, setup, settings) or _design(
            setup, settings, start_map or (stored_map if policy else None)
        )
        feature_map = design.feature_map or stored_map
        require_same_map(
            start_map,
            feature_map,
            "`init` holds weights for the features {}, but this run has {}. Pass the same "
            "`features`, `low` and `high`, or drop `init`.",
        )
        shortages = Shortages()
        shortages.restore((earlier.checkpoint or {}).get("shortages", {}))
        start = stored.header.initial_theta if start is None and not policy else start
        # A run goes on as it began, and earlier releases never preconditioned.
        began_plain = earlier.checkpoint and HELD_ROWS not in shortages.decisions
        preconditioning = Preconditioning.NEVER if began_plain else preconditioning_for(settings)
        problem = setup.problem(design, start, shortages, preconditioning)
        identity |= identities.model_identity(setup, problem, feature_map)
        job.require_same(earlier, identity)
        if to and _is_done(earlier, Goal.of(settings, problem), to):
            return cast(Evaluation, load(to.folder))

        driver = Driver(problem, settings)
        fixed = {"identity": identity, "design": identities.design_record(design, settings)}
        outcome = _solve(job, driver, earlier, fixed, settings.checkpoint_seconds)
        with caller.interrupts.deferred() if caller.interrupts.requested else nullcontext():
            appraiser = Appraiser(setup.models, settings.metric_goals(), settings.confounding)
            ending = conclude(setup, design, driver, outcome, appraiser)
            summary = _summary(job, logs, setup, design, feature_map, driver, ending, identity)
            model = _model(setup, driver, ending, feature_map, settings)
            result = Evaluation(summary, model, driver.history.text)
        job.commit(result, is_partial=outcome.status is Status.INTERRUPTED)
        return result


def _design(setup: Setup, settings: RunSettings, given_map: FeatureMap | None) -> Design:
    """Starting weights bring their own map, and a file's features are not chosen again."""
    space = setup.stored.header.observations
    fits = given_map and space and len(given_map.names) == len(space.names)
    may_widen = preconditioning_for(settings) is not Preconditioning.NEVER
    return setup.design(settings.is_direct, given_map if fits else None, may_widen)


def _is_done(earlier: Earlier, goal: Goal, to: Destination) -> bool:
    """A run that has spent more than the new budget is refused."""
    if isinstance(earlier.summary, RunSummary) and is_done(earlier.summary, goal):
        return True
    epoch = earlier.checkpoint["driver"]["solver"]["epoch"] if earlier.checkpoint else 0
    if epoch > goal.max_epochs:
        raise InputError(
            f"The run in {to.folder} has already done {epoch:g} epochs, more than the "
            f"{goal.max_epochs} now allowed. Raise the budget, or choose another `out`."
        )
    return False


def _solve(
    job: Job, driver: Driver, earlier: Earlier, fixed: dict[str, Any], seconds: float
) -> Outcome:
    """`fixed` is the part of a checkpoint that does not change."""

    def save(state: dict[str, Any]) -> None:
        job.checkpoint(fixed | {"driver": state, "shortages": driver.problem.shortages.state()})

    hooks = Hooks(job.caller.progress, job.caller.interrupts)
    if job.folder:
        hooks = replace(hooks, log=job.log, checkpoint=save, checkpoint_seconds=seconds)
    with job.caller.interrupts.deferred():
        job.begin(keeps_checkpoint=bool(earlier.checkpoint))
        return driver.run(hooks, earlier.checkpoint["driver"] if earlier.checkpoint else None)


def _summary(
    job: Job,
    logs: Logs,
    setup: Setup,
    design: Design,
    feature_map: FeatureMap | None,
    driver: Driver,
    ending: Conclusion,
    identity: dict[str, Any],
) -> RunSummary:
    problem, settings, is_chosen = driver.problem, driver.settings, bool(design.choice)
    warnings = [] if is_chosen else feature_warnings(setup.stored, problem.episodes, feature_map)
    warnings += model_warnings(ending.answer)
    if forgone := problem.shortages.forgone:
        warnings.append(
            f"Memory was too short for {' and '.join(forgone)}, so the weights may differ slightly "
            "from those of a run with more."
        )
    resolved = vars(driver.goal) | {
        "lambda": problem.lam,
        "reg": problem.reg,
        "ridge": problem.ridge,
        "order": settings.row_order if "order" in settings.algorithm.takes else None,
        "features": feature_map and feature_map.spec,
        **driver.solver.resolved(),
    }
    data = describe_data(setup.stored, problem.episodes, feature_map, is_chosen)
    answer = AnswerReport(Value(model_value := finite(ending.model_value)), model_value=model_value)
    if ending.appraisal:
        answer = AnswerReport.in_full(ending.appraisal)
    return RunSummary(
        context=context_of(job, logs, setup, data, warnings, resolved, identity),
        answer=answer,
        solve=SolveReport.of(setup.training, design, driver, ending),
        policy=setup.policy.name if setup.policy else None,
        mean_return=MeanReturn(*ending.mean_return) if ending.mean_return else None,
    )


def _model(
    setup: Setup,
    driver: Driver,
    ending: Conclusion,
    feature_map: FeatureMap | None,
    settings: RunSettings,
) -> Model:
    problem, outcome = driver.problem, ending.outcome
    space = setup.stored.header.observations
    return Model(
        problem.expand(outcome.theta),
        None if outcome.w is None else problem.expand(outcome.w),
        problem.episodes.survey.columns.seen,
        feature_map,
        space is not None,
        ending.status,
        setup.stored.schema,
        ending.limits,
        ending.acting,
        ending.picture,
        keys=settings.keys_to_remember,
    )
