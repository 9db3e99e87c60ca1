"""pe_cli.rank"""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from pe_cli.api.keywords import Data, Keywords, Location, PolicySpec
from pe_cli.api.logs import Logs
from pe_cli.api.result import Summarised, Unreliable, Value, folder_path
from pe_cli.api.session import resources
from pe_cli.api.settings import RunSettings
from pe_cli.data.episodes import Episodes
from pe_cli.data.policy import Policy, with_choices
from pe_cli.estimators import report
from pe_cli.estimators.assessment import Assessor, answer_record
from pe_cli.estimators.conclusion import beside_a_fixed_model
from pe_cli.estimators.description import describe_logs
from pe_cli.estimators.estimate import Answer
from pe_cli.estimators.fitted_value import Fitted
from pe_cli.estimators.setup import Setup
from pe_cli.estimators.state_values import start_features
from pe_cli.features.base import FeatureMap
from pe_cli.solvers.driver import Driver
from pe_cli.solvers.status import Status
from pe_cli.store.json_files import FORMAT_VERSION, plain_values
from pe_cli.store.rankings import claim_ranking, write_ranking
from pe_cli.system.errors import InputError
from pe_cli.system.progress import Display, Progress
from pe_cli.system.shortage import Shortages

LOGGED = "logged"


@dataclass(frozen=True)
class Ranked:
    name: str
    status: Status
    value: Value
    gain: Value
    """The paired difference from the logging policy."""
    unsupported: float
    beats: list[str]
    """The policies that it is better than beyond doubt."""


@dataclass(frozen=True, repr=False, eq=False)
class Ranking(Summarised):
    """It prints as the command's table. Index it by a policy's name."""

    @property
    def policies(self) -> list[Ranked]:
        """Best first, with the logging policy as `logged`. The undetermined come last."""
        return [
            Ranked(
                each["name"],
                Status(each["status"]),
                Value.of(each["value"]),
                Value.of(each["gain"]),
                each["unsupported"],
                each["beats"],
            )
            for each in self.summary["policies"]
        ]

    def __getitem__(self, name: str) -> Ranked:
        return {each.name: each for each in self.policies}[name]

    def save(self, folder: Location, overwrite: bool = False) -> None:
        """Write ranking.json and results.csv."""
        write_ranking(folder_path(folder), self.summary, overwrite)

    def __str__(self) -> str:
        return report.ranking(self.summary)

    __repr__ = __str__


def rank(
    data: Data,
    policies: Mapping[str, PolicySpec],
    *,
    check: bool = True,
    progress: bool = False,
    **settings: Unpack[Keywords],
) -> Ranking:
    """Which of several policies is best, from logs.

    `policies` gives each by name, in any form that `evaluate` takes as its `policy`. The other
    arguments are as for `evaluate`, and `Unreliable` is raised if any policy is undetermined.
    """
    ranking = ranked(
        data, policies, RunSettings.of(settings), Display.BAR if progress else Display.NONE
    )
    if check and not ranking.status.is_success:
        raise Unreliable(ranking)
    return ranking


def ranked(
    data: Any,
    specs: Mapping[str, Any],
    settings: RunSettings,
    display: Display,
    wording: Callable[[str], str] = str,
    out: tuple[Path, bool] | None = None,
) -> Ranking:
    """`out` is a folder that must be free for it, and whether a ranking there may be replaced."""
    if not isinstance(specs, Mapping) or not specs or LOGGED in specs:
        raise InputError(f"Give at least one `policy`, each with a name other than '{LOGGED}'.")
    for name in ("policy", "holdout", "init", "log_every"):
        if getattr(settings, name) is not None:
            raise InputError(f"A ranking takes no `{name}`. Drop it.")
    logs = Logs.of(data, settings, {str(name): spec for name, spec in specs.items()})
    if out:
        claim_ranking(*out, logs.files)
    with (
        resources(settings.threads, settings.scheduler) as mapper,
        closing(Progress("rank", len(specs), display, "policy")) as bar,
    ):
        episodes, stored_map, policies = logs.read(mapper)
        setup = Setup.of(episodes, settings, settings.seed, policies[0])
        assessor, sample = Assessor(setup.study, settings.seed), setup.study.sample.data
        # Every policy is asked first, so that a fault in the last shows at once.
        choices = [
            policy.in_chunk(sample, np.random.default_rng([settings.seed, 0, 0]))
            for policy in policies
        ]
        is_fixed = settings.features or stored_map or not episodes.header.observations
        if not is_fixed and (not settings.is_direct or settings.lam or settings.reg):
            raise InputError(
                "In a ranking, `algo`, `lam` and `reg` apply to fixed `features`. Name some, or "
                "drop those."
            )
        answers, warnings = {LOGGED: assessor.baseline}, list[str]()
        for number, (policy, own) in enumerate(zip(policies, choices, strict=True)):
            fitted = _fitted(episodes, policy, settings, stored_map) if is_fixed else None
            answer = assessor.target(policy, own, fitted=fitted)
            if fitted:
                answer = beside_a_fixed_model(answer, fitted.value, setup, warnings, policy.name)
                answer = replace(answer, checks=answer.checks | {"model_value": fitted.value})
            answers[policy.name] = answer
            bar.update(number + 1)
        rows = _rows(answers, assessor)
    described = describe_logs(episodes)
    doubts = [
        f"{row['name']}: {row['message']}" for row in rows if row["status"] != Status.CONVERGED
    ]
    for row in rows:
        row["message"] = row["message"] and wording(row["message"])
    summary = {
        "policies": rows,
        "status": Status.UNDETERMINED if doubts else Status.CONVERGED,
        "message": wording(" ".join(doubts)) or "every policy has a value.",
        "question": str(setup.question),
        "warnings": list(map(wording, described.pop("warnings") + warnings)),
        "data": described,
        "settings": {"data": logs.dataset.patterns}
        | settings.plain()
        | {"gamma": setup.question.gamma},
        "format_version": FORMAT_VERSION,
    }
    return Ranking(plain_values(summary))


def _fitted(
    episodes: Episodes, policy: Policy, settings: RunSettings, stored_map: FeatureMap | None
) -> Fitted:
    setup = Setup.of(with_choices(episodes, policy, settings.seed), settings, settings.seed, policy)
    design = setup.design(settings.is_direct, stored_map)
    driver = Driver(problem := setup.problem(design, None, Shortages()), settings)
    outcome = driver.run()
    if not outcome.status.is_success:
        raise InputError(f"The fit for {policy.name} ended as {outcome.status}: {outcome.reason}")
    start, variance = start_features(setup.training, design, problem.expand(outcome.theta))
    return Fitted(problem, outcome.theta, driver.solver.system, start[problem.columns], variance)


def _rows(answers: dict[str, Answer], assessor: Assessor) -> list[dict[str, Any]]:
    rows = []
    for name, answer in answers.items():
        is_logged = name == LOGGED
        record = answer_record(answer)
        record["value"]["estimate"] = record["checks"].get("model_value", answer.value)
        beats = [
            other
            for other, theirs in answers.items()
            if other != name
            and not (answer.doubt or theirs.doubt)
            and _lead(assessor, answers, name, other) > 0
        ]
        gain = (
            dict.fromkeys(("estimate", "low", "high"), 0.0) if is_logged else assessor.gain(answer)
        )
        status = Status.UNDETERMINED if answer.doubt else Status.CONVERGED
        rows.append(
            {
                "name": name,
                "status": status,
                **record,
                "gain": gain,
                "beats": beats,
                "message": answer.doubt,
            }
        )
    return sorted(
        rows, key=lambda row: (row["status"] != Status.CONVERGED, -row["value"]["estimate"])
    )


def _lead(assessor: Assessor, answers: dict[str, Answer], name: str, other: str) -> float:
    """The least by which one policy is better than the other."""
    if name == LOGGED:
        return -assessor.gain(answers[other])["high"]
    return assessor.gain(answers[name], None if other == LOGGED else answers[other])["low"]
