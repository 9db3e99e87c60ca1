"""pe_cli.improve"""

import hashlib
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Unpack, cast

import numpy as np

from pe_cli.api.context import context_of
from pe_cli.api.identity import asked_identity
from pe_cli.api.improve_settings import ImproveSettings
from pe_cli.api.job import Caller, Destination, Job
from pe_cli.api.keywords import Data, ImproveKeywords, Location
from pe_cli.api.logs import Logs
from pe_cli.api.result import Improvement, checked, load
from pe_cli.api.session import resources
from pe_cli.control.controller import Controller
from pe_cli.control.judge import world_of
from pe_cli.control.plain import plain_plan
from pe_cli.control.plan import Plan, in_simulators, plan_for
from pe_cli.control.rules import with_rule
from pe_cli.control.search import Found, Search
from pe_cli.control.study import Study
from pe_cli.control.tuning import tuned
from pe_cli.data.actions import ActionSet
from pe_cli.data.episodes import Episodes
from pe_cli.data.policy import Policy
from pe_cli.estimators.appraisal import Appraiser
from pe_cli.estimators.setup import Setup
from pe_cli.features.base import FeatureMap
from pe_cli.models.nuisances import Nuisances
from pe_cli.policies.rule import Rule
from pe_cli.report.text import gain_in_words
from pe_cli.results.answers import AnswerReport, Value, finite
from pe_cli.results.data import describe_data
from pe_cli.results.improvement import ImprovementSummary
from pe_cli.results.summaries import Context
from pe_cli.store.json_files import plain_values
from pe_cli.system.errors import InputError
from pe_cli.system.progress import Progress
from pe_cli.system.spreading import spreading_over

# Earlier releases kept a fifth of the episodes back unless they were told otherwise. A search whose
# identity lacks this is one of theirs, and goes on as it began.
CROSS_FITS = {"cross_fits": True}


def improve(
    data: Data,
    *,
    plain: bool = False,
    rule: int | None = None,
    memory: bool = False,
    tune: dict[str, tuple[float, float]] | None = None,
    check: bool = True,
    progress: bool = False,
    out: Location | None = None,
    overwrite: bool = False,
    resume: bool = False,
    **settings: Unpack[ImproveKeywords],
) -> Improvement:
    """A better policy from logs. It is the result's `policy`.

    No episode judges a policy that it helped to find, so the result's `value` and `gain` do not
    flatter it. The arguments not listed here are as for `evaluate`.

    Args:
        plain: Greedy LSPI on fixed features.
        rule: Find a decision tree of this depth.
        memory: Let the policy remember its episode. It is then called with a `memory`.
        tune: Ranges for the parameters of your own `policy`, as in `{"gain": (0, 2)}`. That is a
            function that also takes them, or a function or class that makes a policy of them.
    """
    to, caller = Destination.of(out, overwrite, resume), Caller.in_python(progress)
    own = {"is_plain": plain, "depth": rule, "memory": memory, "tune": tune}
    return checked(improved(data, ImproveSettings.of({**settings, **own}), to, caller), check)


def improved(
    data: Any, settings: ImproveSettings, to: Destination | None, caller: Caller
) -> Improvement:
    controller = Controller(settings.policy, settings.tune) if settings.tune else None
    given = {"to tune": controller.at(controller.middle)} if controller else {}
    logs = Logs.of(data, settings, cast(dict, given), with_actions=True)
    with (
        Job(to, logs.files, caller) as job,
        resources(settings.threads),
        spreading_over(settings.scheduler),
    ):
        stored, stored_map, policies = logs.read(None)
        setup = Setup.of(stored, replace(settings, holdout=None), settings.seed)
        setup = replace(setup, actions=ActionSet.of(stored))
        identity = _identity(settings, setup, policies)
        earlier = job.earlier(identity)
        if to and earlier.summary and earlier.summary.status.is_success:
            result = cast(Improvement, load(to.folder))
            return replace(result, tuned=controller and controller.at(result.parameters))
        is_older = bool(earlier.identity) and not CROSS_FITS.keys() <= earlier.identity.keys()
        identity |= {} if is_older else CROSS_FITS
        plan = _plan(setup, settings, stored_map, controller, policies)
        plan = replace(plan, folds=0) if is_older else plan
        study = Study.of(setup.models, plan, settings.holdout, settings.minimize)

        search = Search(sign=-1 if settings.minimize else 1)
        # A solve that failed is tried again, since its budget may have grown.
        records = earlier.checkpoint["records"].items() if earlier.checkpoint else ()
        search.records = {name: each for name, each in records if not each.get("failure")}
        job.begin(keeps_checkpoint=bool(earlier.checkpoint))
        bar = job.enter_context(closing(Progress("improve", None, caller.progress, "candidate")))
        with _checkpoints(job, search, identity, settings.checkpoint_seconds, bar):
            found, others = study.run(search)
        bar.update(len(search.records), "judging by episodes that the search did not see")
        model = replace(
            study.model(found, others, settings.is_plain), keys=settings.keys_to_remember
        )
        features = {"features": model.feature_map and model.feature_map.spec}
        context = context_of(job, logs, setup, describe_data(stored), [], features, identity)
        summary = _summary(context, study, settings, found, others, search, len(model.theta))
        own = controller and controller.at(summary.parameters)
        job.commit(result := Improvement(summary, model, search.log, tuned=own))
        return result


@contextmanager
def _checkpoints(
    job: Job, search: Search, identity: dict[str, Any], seconds: float, bar: Progress
) -> Iterator[None]:
    """One every so many seconds, and another however the search ends."""
    saved_at = time.monotonic()

    def record(search: Search, is_last: bool = False) -> None:
        nonlocal saved_at
        bar.update(len(search.records), next(reversed(search.records)))
        job.log(search.log, append=False)
        if is_last or time.monotonic() - saved_at >= seconds:
            job.checkpoint({"identity": identity, "records": search.records})
            saved_at = time.monotonic()

    search.on_record = record
    try:
        yield
    finally:
        with job.caller.interrupts.deferred():
            if search.records:
                record(search, is_last=True)


def _identity(settings: ImproveSettings, setup: Setup, policies: list[Policy]) -> dict[str, Any]:
    named, survey = ("features", "low", "high", "lam", "reg", "memory", "tune"), setup.stored.survey
    own = {name: getattr(settings, name) for name in named} | {"rule": settings.depth}
    for policy in policies:
        choices = policy.in_chunk(setup.models.sample.data, np.random.default_rng(0))
        own["policy"] = hashlib.sha256(np.ascontiguousarray(choices).data).hexdigest()
    return (
        asked_identity(settings, setup)
        | plain_values(own)
        | {
            "data": f"{survey.checksum}:{survey.action_checksum}",
            "command": "improve --plain" if settings.is_plain else "improve",
        }
    )


def _plan(
    setup: Setup,
    settings: ImproveSettings,
    stored_map: FeatureMap | None,
    controller: Controller | None,
    policies: list[Policy],
) -> Plan:
    stored: Episodes = setup.stored
    if settings.is_plain:
        return plain_plan(setup, settings, stored_map)
    if not stored.header.observations:
        cure = "Pass `plain`" if ActionSet.of(stored).count else "Log the observations"
        raise InputError(f"{stored.name} has features but no observations. {cure}.")
    if controller:

        def find(models: Nuisances, search: Search) -> Found:
            world, bound = world_of(models, policies[0]), partial(controller.bound, policies[0])
            return tuned(models, search, world, bound, controller.ranges)

        return replace(in_simulators(find, "tuning"), runs_given_code=True)
    plan = plan_for(setup.models, settings.memory)
    if settings.depth:
        return replace(plan, find=partial(with_rule, plan.find, settings.depth))
    return plan


def _summary(
    context: Context,
    study: Study,
    settings: ImproveSettings,
    found: Found,
    others: list[Found],
    search: Search,
    weights: int,
) -> ImprovementSummary:
    answer, given_up = AnswerReport(gain=Value()), None
    if judged := study.judged([each.actor for each in others]):
        target, target_on = judged
        appraiser = Appraiser(target.models, settings.metric_goals(), settings.confounding)
        appraisal = appraiser.appraise(target, target_on=target_on)
        answer, ours = AnswerReport.in_full(appraisal), appraisal.effect.answer
        if found.teacher and (theirs := study.answer([each.teaching for each in others])):
            lead = ours - theirs if settings.minimize else theirs - ours
            given_up = Value.of(lead) if ours.is_determined and theirs.is_determined else Value()
    return ImprovementSummary(
        context=context,
        answer=answer,
        status=found.status,
        message=found.reason,
        verdict=_verdict(answer, settings.minimize),
        algo=study.plan.algo,
        policy=found.name,
        n=study.training.logs.n,
        d=weights,
        episodes=study.training.logs.count,
        held_episodes=judged[0].models.logs.count if judged else 0,
        iterations=sum(len(record["changes"]) for record in search.own_records.values()),
        candidates={name: finite(score) for name, score in search.scores.items()},
        folds=study.folds.count if study.folds else None,
        interval_for=study.interval_for if judged else None,
        rule=str(found.policy) if isinstance(found.policy, Rule) else None,
        rule_gives_up=given_up,
        parameters=found.parameters or {},
    )


def _verdict(answer: AnswerReport, minimize: bool) -> str:
    if not answer.verdict or not answer.gain:
        return "no episodes were kept back, so nothing shows what it is worth"
    if answer.is_undetermined:
        return f"these episodes cannot show whether it is better, since {answer.advice}"
    gain = answer.gain.merit(minimize)
    return "the gain is real" if gain.is_surely_positive else gain_in_words(gain)
