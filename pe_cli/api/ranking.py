"""pe_cli.rank"""

from collections.abc import Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple, Self, Unpack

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
from pe_cli.data.transitions import Transitions
from pe_cli.data.whole import whole_episodes
from pe_cli.estimators.answer import Answer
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
from pe_cli.solvers.driver import Driver, preconditioning_for
from pe_cli.store.rankings import RankingFolder
from pe_cli.system.errors import InputError, PeError
from pe_cli.system.once import fitting
from pe_cli.system.progress import Progress
from pe_cli.system.shortage import Shortages
from pe_cli.system.spreading import spread, spreading_over

# A policy that is sent to a cluster must give the same answers there, at about so many rows.
PROBE_ROWS = 2000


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
        resources(settings.threads),
        spreading_over(settings.scheduler),
        closing(Progress("rank", len(specs), caller.progress, "policy")) as bar,
    ):
        episodes, stored_map, policies = logs.read(None)
        setup = Setup.of(episodes, settings, settings.seed, policies[0])
        judged = _judged(setup, policies, settings, stored_map, bar)
        answers = {name: each.answer for name, each in judged.items()}
        standings = compare(answers, settings.minimize).standings
        rows = [Ranked(each.name, judged[each.name].report, list(each.beats)) for each in standings]
        warnings = [
            f"{name}: {text}" for name, each in answers.items() for text in model_warnings(each)
        ]
        context = context_of(job, logs, setup, describe_data(episodes), warnings, {}, {})
        ranking = Ranking(RankingSummary(context, rows))
        job.begin()
        job.commit(ranking)
        return ranking


class Judged(NamedTuple):
    answer: Answer
    report: AnswerReport

    @classmethod
    def of(cls, appraisal: Appraisal) -> Self:
        return cls(appraisal.effect.answer, AnswerReport.in_full(appraisal))


@dataclass(frozen=True)
class Candidate:
    policy: Policy
    logs: Episodes

    def __reduce__(self) -> tuple:
        """Another process imports a policy's modules afresh, so its copy may be another policy."""
        probe = next(whole_episodes(self.logs.chunks(), PROBE_ROWS))
        return _arrived, (self.policy, probe, _probed(self.policy, probe))


@dataclass(frozen=True)
class Judge:
    appraiser: Appraiser
    settings: RankSettings
    stored_map: FeatureMap | None
    is_fixed: bool  # whether each policy also has a model on fixed features

    def __call__(self, candidate: Candidate) -> Judged:
        policy, models, fitted, model = candidate.policy, self.appraiser.models, None, None
        # One object that remembers cannot run two sets of episodes at once.
        with fitting(self, "memory") if policy.has_memory else nullcontext():
            if self.is_fixed:
                fitted = _fitted(models.logs, policy, self.settings, self.stored_map)
                model = SavedModel(fitted.value, True, is_iterate=not self.settings.is_direct)
            target = Target(models, policy=policy, fitted=fitted)
            return Judged.of(self.appraiser.appraise(target, model))


def _judged(
    setup: Setup,
    policies: list[Policy],
    settings: RankSettings,
    stored_map: FeatureMap | None,
    bar: Progress,
) -> dict[str, Judged]:
    is_fixed = bool(settings.features or stored_map or not setup.stored.header.observations)
    if not is_fixed:
        refusal = "In a ranking, `{}` applies to fixed `features`. Name some, or drop it."
        settings.refuse(FIXED_MODEL_SETTINGS, refusal)
    appraiser = Appraiser(setup.models, settings.metric_goals(), settings.confounding)
    judge = Judge(appraiser, settings, stored_map, is_fixed)
    first, *others = (Candidate(each, setup.stored) for each in policies)
    # The first policy goes alone. It fits the models that all share, and those are spread instead.
    found = [Judged.of(appraiser.appraise(Target(setup.models))), judge(first)]
    bar.update(1)
    if is_fixed and not settings.scheduler:  # a solver plans for all the threads and all the memory
        for done, each in enumerate(others, 2):
            found.append(judge(each))
            bar.update(done)
    else:
        found += spread(judge, others, lambda done: bar.update(1 + done))
    return dict(zip([LOGGED, *(each.name for each in policies)], found, strict=True))


def _probed(policy: Policy, probe: Transitions) -> np.ndarray:
    return policy.in_chunk(probe, np.random.default_rng(0))


def _arrived(policy: Policy, probe: Transitions, choices: np.ndarray) -> SimpleNamespace:
    if not np.array_equal(_probed(policy, probe), choices):
        raise PeError(f"the policy {policy.name} gives other answers there")
    return SimpleNamespace(policy=policy)


def _fitted(
    episodes: Episodes, policy: Policy, settings: RankSettings, stored_map: FeatureMap | None
) -> Fitted:
    setup = Setup.of(with_choices(episodes, policy, settings.seed), settings, settings.seed, policy)
    design = setup.design(settings.is_direct, stored_map)
    problem = setup.problem(design, None, Shortages(), preconditioning_for(settings))
    driver = Driver(problem, settings)
    outcome = driver.run()
    if not outcome.status.is_success:
        raise InputError(f"The fit for {policy.name} ended as {outcome.status}: {outcome.reason}")
    return fitted_by(setup, design, driver, outcome)
