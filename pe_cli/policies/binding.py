"""Fitting the user's policies to one log."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pe_cli.data.episodes import Episodes
from pe_cli.data.policy import Policy
from pe_cli.policies.columns import Stored
from pe_cli.policies.fitted import is_model, model_behind, model_policy
from pe_cli.policies.function import Function, parameters, takes_table
from pe_cli.policies.learned import LearnedPolicy, named_outputs
from pe_cli.policies.loading import PolicySource
from pe_cli.policies.log_columns import InLog
from pe_cli.policies.logged import Logged
from pe_cli.policies.memory import Remembering, reset_of
from pe_cli.policies.network import Network
from pe_cli.policies.network_output import network_policy
from pe_cli.policies.reachable import reachable
from pe_cli.policies.screening import require_one_order, screen_code
from pe_cli.policies.settings import PolicySettings
from pe_cli.policies.tables import Lookup
from pe_cli.system.errors import InputError, listed


def bind(
    sources: Sequence[PolicySource], episodes: Episodes, settings: PolicySettings
) -> tuple[Episodes, list[Policy]]:
    """The episodes on which the policies can be judged, with any warnings, and the policies."""
    networks = [source.name for source in sources if isinstance(source.given, Network)]
    for name in settings.output_steps().keys() - {*networks, *([""] if networks else [])}:
        raise InputError(
            f"`network_output` is for ONNX policies, and none is named {name or 'here'}. Drop it."
        )
    sources, episodes, warnings = _without_training_episodes(sources, episodes)
    logged, policies = Logged.of(episodes, settings), list[Policy]()
    for source in sources:
        policy = _bound(source, logged, warnings)
        if others := policy.answers.unlogged():
            warnings.append(
                f"The policy {source.name} takes the action {listed(others)}, which was never "
                "logged, so the logs cannot show what it does."
            )
        if (keeper := policy.answers.keeper) and keeper.overruled:
            warnings.append(
                f"The policy {source.name} chooses actions that are not available. It is valued "
                "as taking the first available one then, in the order of their columns."
            )
        policies.append(policy)
    header = replace(episodes.header, doubts=(*episodes.header.doubts, *warnings))
    return replace(episodes, header=header), policies


def _bound(source: PolicySource, logged: Logged, warnings: list[str]) -> Function | Stored | InLog:
    """It has been asked about some of the logged states."""
    name, given, episodes = source.name, source.given, logged.episodes
    space, rng = episodes.header.observations, np.random.default_rng(0)
    if source.columns and not source.files:
        return InLog(name, source.columns, logged)
    if source.columns:
        here, there = (episodes.header.extras[each] for each in source.columns)
        stored = Stored(name, here, there, logged.answers(name))
        stored.in_chunk(next(episodes.chunks()), rng)
        return stored
    if (model := model_behind(given, logged)) is not None:
        given = model
    if isinstance(given, LearnedPolicy):
        policy = _learned(name, given, logged)
    elif isinstance(given, Network):
        policy = network_policy(name, given, logged)
    elif callable(given):
        policy = _code(name, given, logged)
    elif is_model(given):
        policy = model_policy(name, given, logged)
    elif hasattr(given, "reset"):
        raise InputError(
            f"The policy {name} has a reset(), but cannot be called. Give the method that acts, as "
            "in controller.step."
        )
    elif hasattr(given, "predict"):
        raise InputError(f"The policy {name} is a model. Give a function that calls its predict.")
    else:
        answers = logged.answers(name)
        lookup = Lookup(given, logged, answers.headings)
        policy = Function(name, lookup, logged.actions, space, answers, takes_parts=True)
    if policy.function is given or is_model(given):
        try:
            warnings += screen_code(policy, logged.states, episodes.survey.longest_episode)
        except InputError:
            raise
        except Exception:
            require_one_order(policy, logged.states)  # the order may be what made it fail
            raise
    require_one_order(policy, logged.states)
    policy.start(len(logged.states))(logged.states, np.arange(len(logged.states)), rng)
    return policy


def _code(name: str, given: Callable[..., Any], logged: Logged) -> Function:
    table = logged.table(name) if takes_table(given) else None
    parts = name, given, logged.actions, logged.episodes.header.observations, logged.answers(name)
    policy = Function(*parts, table=table)
    if reset := reset_of(given):
        own = parameters(reset).values()
        if needed := [e.name for e in own if e.default is e.empty and "VAR" not in e.kind.name]:
            raise InputError(
                f"The reset() of the policy {name} needs {listed(needed)}. Give an object whose "
                "reset() takes nothing, and which sizes its memory by its first observations."
            )
    elif not (memory := parameters(given).get("memory")):
        return policy
    elif memory.default is not memory.empty and not policy.returns_a_tuple(logged.states):
        return policy  # the parameter is its own affair
    return Remembering(*parts, table=table)


def _learned(name: str, learned: LearnedPolicy, logged: Logged) -> Function:
    who, space, actions = f"The policy {name}", logged.episodes.header.observations, logged.actions
    if bool(actions.count) != bool(learned.actions.count):
        kind = "discrete" if learned.actions.count else "continuous"
        raise InputError(f"{who} has {kind} actions, unlike these logs.")
    if bool(learned.actions.labels) != bool(actions.labels):
        raise InputError(
            f"{who} has the actions {listed(learned.actions.names)}, but these logs have "
            f"{listed(actions.names)}. Write the actions as they were in training."
        )

    def step(states: np.ndarray, memory: Any) -> tuple[Any, Any]:
        outputs, memory = learned.step(learned.own_rows(states, space, who), memory)
        return named_outputs(outputs, learned.headings), memory

    answers = logged.answers(name, in_logged_units=True)
    if learned.has_memory:
        return Remembering(name, step, actions, None, answers)
    return Function(name, lambda states: step(states, None)[0], actions, None, answers)


def _without_training_episodes(
    sources: Sequence[PolicySource], episodes: Episodes
) -> tuple[list[PolicySource], Episodes, list[str]]:
    """A policy looks better than it is on the episodes that it learned from. A function may hold a
    learned policy too. All policies lose the same episodes, so that comparisons stay paired."""
    is_seen, names, warnings = np.zeros(episodes.count, bool), list[str](), list[str]()
    judged = []
    for source in sources:
        seen = _seen(source, episodes, warnings)
        if seen.all() and isinstance(own := source.given, LearnedPolicy) and own.stand_in:
            seen = _seen(source := replace(source, given=own.stand_in), episodes, warnings)
            warnings.append(
                f"The policy {source.name} learned from all of these episodes. Its figures are for "
                "a stand-in: what the same search found without the episodes that judge it here."
            )
        judged.append(source)
        is_seen, names = is_seen | seen, names + [source.name] * bool(seen.any())
    if not names:
        return judged, episodes, warnings
    learners = listed(names)
    if is_seen.all() or not (rest := episodes.subset(~is_seen)).survey.counts["starts"]:
        raise InputError(
            f"The policy {learners} learned from these episodes, so they would flatter it. Judge "
            "it on new logs, or on the episodes that pe improve keeps back with `holdout`."
        )
    warnings.append(
        f"The policy {learners} learned from {is_seen.sum()} of these {episodes.count} episodes, "
        f"which would flatter it. Every figure comes from the other {rest.count}."
    )
    return judged, rest, warnings


def _seen(source: PolicySource, episodes: Episodes, warnings: list[str]) -> np.ndarray:
    """A mask of the episodes that it is known to have learned from."""
    who, space = f"The policy {source.name}", episodes.header.observations
    is_seen = np.zeros(episodes.count, bool)
    for learned in _learned_within(source.given):
        try:
            own_rows = partial(learned.own_rows, space=space, who=who)
            own_rows(np.zeros((0, episodes.header.width)))
        except InputError:
            continue  # it is refused later, unless the function adapts the observations
        if (
            seen := learned.training and learned.training.among(episodes, own_rows, who)
        ) is not None:
            is_seen |= seen
        elif learned.training:
            warnings.append(
                f"{who} was saved without a record of its episodes. If these logs include some "
                "that it learned from, its value is too high: a new folder of pe improve can tell."
            )
    return is_seen


def _learned_within(given: Any) -> list[LearnedPolicy]:
    if isinstance(given, LearnedPolicy):
        return [given]
    found = reachable(given) if callable(given) else []
    return [each for each in found if isinstance(each, LearnedPolicy)]
