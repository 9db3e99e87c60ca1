"""pe_cli.rank"""

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any, Unpack

import numpy as np

from pe_cli.api.context import context_of
from pe_cli.api.job import Caller, Destination, Job
from pe_cli.api.keywords import Data, Location, PolicySpec, RankKeywords
from pe_cli.api.logs import Logs
from pe_cli.api.result import Ranking, checked
from pe_cli.api.session import resources
from pe_cli.api.settings import FIXED_MODEL_SETTINGS, RankSettings
from pe_cli.data.episodes import Episodes
from pe_cli.data.policy import Policy, with_choices
from pe_cli.estimators.appraisal import Appraisal, Appraiser
from pe_cli.estimators.combine import SavedModel
from pe_cli.estimators.comparison import compare
from pe_cli.estimators.conclusion import fitted_by
from pe_cli.estimators.setup import Setup
from pe_cli.features.base import FeatureMap
from pe_cli.models.fitted import Fitted
from pe_cli.models.target import Target
from pe_cli.results.answers import AnswerReport, model_warnings
from pe_cli.results.data import describe_data
from pe_cli.results.summaries import LOGGED, Ranked, RankingSummary
from pe_cli.solvers.driver import Driver
from pe_cli.store.rankings import RankingFolder
from pe_cli.system.errors import InputError
from pe_cli.system.progress import Progress
from pe_cli.system.shortage import Shortages


def rank(
    data: Data,
    policies: Mapping[str, PolicySpec],
    *,
    check: bool = True,
    progress: bool = False,
    out: Location | None = None,
    overwrite: bool = False,
    **settings: Unpack[RankKeywords],
) -> Ranking:
    """Which of several policies is best, from logs.

    `policies` gives each by name, in any form that `evaluate` takes as its `policy`. The other
    arguments are as for `evaluate`, and `Unreliable` is raised if any policy is undetermined.
    """
    to, caller = Destination.of(out, overwrite), Caller.in_python(progress)
    return checked(ranked(data, policies, RankSettings.of(settings), to, caller), check)


def ranked(
    data: Any,
    specs: Mapping[str, Any],
    settings: RankSettings,
    to: Destination | None,
    caller: Caller,
) -> Ranking:
    if not isinstance(specs, Mapping) or not specs or LOGGED in specs:
        raise InputError(f"Give at least one `policy`, each with a name other than '{LOGGED}'.")
    logs = Logs.of(data, settings, {str(name): spec for name, spec in specs.items()})
    with (
        Job(to, logs.files, caller, RankingFolder) as job,
        resources(settings.threads, settings.scheduler) as mapper,
        closing(Progress("rank", len(specs), caller.progress, "policy")) as bar,
    ):
        episodes, stored_map, policies = logs.read(mapper)
        setup = Setup.of(episodes, settings, settings.seed, policies[0])
        answers, reports = {}, {}
        for name, appraisal in _appraisals(setup, policies, settings, stored_map, bar):
            answers[name], reports[name] = appraisal.effect.answer, AnswerReport.in_full(appraisal)
        standings = compare(answers, settings.minimize).standings
        rows = [Ranked(each.name, reports[each.name], list(each.beats)) for each in standings]
        warnings = [
            f"{name}: {text}" for name, each in answers.items() for text in model_warnings(each)
        ]
        context = context_of(job, logs, setup, describe_data(episodes), warnings, {}, {})
        ranking = Ranking(RankingSummary(context, rows))
        job.begin()
        job.commit(ranking)
        return ranking


def _appraisals(
    setup: Setup,
    policies: list[Policy],
    settings: RankSettings,
    stored_map: FeatureMap | None,
    bar: Progress,
) -> Iterator[tuple[str, Appraisal]]:
    episodes = setup.stored
    is_fixed = settings.features or stored_map or not episodes.header.observations
    if not is_fixed:
        refusal = "In a ranking, `{}` applies to fixed `features`. Name some, or drop it."
        settings.refuse(FIXED_MODEL_SETTINGS, refusal)
    appraiser = Appraiser(setup.models, settings.metric_goals(), settings.confounding)
    sample = setup.models.sample.data
    # Every policy is asked first, so that a fault in the last shows at once.
    choices = [
        policy.in_chunk(sample, np.random.default_rng([settings.seed, 0, 0])) for policy in policies
    ]
    yield LOGGED, appraiser.appraise(Target(setup.models))
    for number, (policy, own) in enumerate(zip(policies, choices, strict=True)):
        fitted = _fitted(episodes, policy, settings, stored_map) if is_fixed else None
        target = Target(setup.models, own, policy=policy, fitted=fitted)
        is_iterate = not settings.is_direct
        model = SavedModel(fitted.value, True, is_iterate=is_iterate) if fitted else None
        yield policy.name, appraiser.appraise(target, model)
        bar.update(number + 1)


def _fitted(
    episodes: Episodes, policy: Policy, settings: RankSettings, stored_map: FeatureMap | None
) -> Fitted:
    setup = Setup.of(with_choices(episodes, policy, settings.seed), settings, settings.seed, policy)
    design = setup.design(settings.is_direct, stored_map)
    driver = Driver(setup.problem(design, None, Shortages()), settings)
    outcome = driver.run()
    if not outcome.status.is_success:
        raise InputError(f"The fit for {policy.name} ended as {outcome.status}: {outcome.reason}")
    return fitted_by(setup, design, driver, outcome)
