"""A found policy, as a group of weights.h5."""

import json
from dataclasses import asdict, replace
from typing import Any

from pe_cli.data.actions import ActionSet
from pe_cli.data.schema import Schema
from pe_cli.features.base import FeatureMap
from pe_cli.policies.learned import LearnedPolicy
from pe_cli.policies.linear import LinearPolicy
from pe_cli.policies.neural import NeuralPolicy, Reading, RecurrentPolicy
from pe_cli.policies.rule import Rule, tree_from
from pe_cli.policies.training import Training
from pe_cli.readers.containers.nodes import Group, numbered
from pe_cli.readers.formats.feature_maps import load_map
from pe_cli.store.trajectories import save_map

READING = ("columns", "center", "gain", "flag_columns", "flag_levels")


def write_policy(group: Any, policy: LearnedPolicy, shared_map: FeatureMap | None) -> None:
    """`shared_map` is stored with the model already."""
    group.update(policy.training.arrays if policy.training else {})
    if isinstance(policy, LinearPolicy):
        group.update(weights=policy.weights, is_greedy=int(policy.is_greedy), usual=policy.usual)
        if policy.feature_map and policy.feature_map is not shared_map:
            save_map(group.create_group("feature_map"), policy.feature_map)
    elif isinstance(policy, NeuralPolicy):
        group.update({name: getattr(policy.reading, name) for name in READING})
        group.update({f"layer_{at}": each for at, each in enumerate(policy.layers)})
        group.update({f"effects_{column}": each for column, each in policy.effects.items()})
        group.update(is_greedy=int(policy.is_greedy), has_memory=int(policy.has_memory))
        group["bounds"] = policy.bounds
    elif isinstance(policy, Rule):
        group.update(tree=json.dumps(asdict(policy.tree)), aliases=json.dumps(policy.aliases))
    if policy.stand_in:
        write_policy(group.create_group("stand_in"), policy.stand_in, shared_map)


def read_policy(
    group: Group, shared_map: FeatureMap | None, actions: ActionSet, schema: Schema
) -> LearnedPolicy:
    """It raises a ValueError, a KeyError or an IndexError if the group is damaged."""
    groups = {name: node for name in group.names() if isinstance(node := group.find(name), Group)}
    stored: dict[str, Any] = {e: group.values_at(e) for e in group.names() if e not in groups}
    common: dict[str, Any] = {"actions": actions, "schema": schema}
    policy: LearnedPolicy
    if "tree" in stored:
        tree, aliases = (json.loads(stored[name].item()) for name in ("tree", "aliases"))
        policy = Rule(tree=tree_from(tree), aliases=aliases, **common)
    elif "layer_0" in stored:
        effects = (name for name in stored if name.startswith("effects_"))
        policy = (RecurrentPolicy if stored["has_memory"] else NeuralPolicy)(
            reading=Reading(*(stored[name] for name in READING)),
            layers=tuple(stored[name] for name in numbered(list(stored), "layer_")),
            is_greedy=bool(stored["is_greedy"]),
            bounds=stored["bounds"],
            effects={int(name.removeprefix("effects_")): stored[name] for name in effects},
            **common,
        )
    else:
        feature_map = load_map(groups["feature_map"]) if "feature_map" in groups else shared_map
        width = feature_map.width if feature_map else len(stored["weights"])
        if stored["weights"].shape != (width, actions.count):
            raise ValueError("its policy has the wrong shape")
        own = {name: stored[name] for name in ("weights", "usual")}
        is_greedy = bool(stored["is_greedy"])
        policy = LinearPolicy(feature_map=feature_map, is_greedy=is_greedy, **own, **common)
    if "trained_on" in stored:
        policy = replace(policy, training=Training(stored["trained_on"], stored["logged"]))
    if "stand_in" in groups:
        stand_in = read_policy(groups["stand_in"], shared_map, actions, schema)
        policy = replace(policy, stand_in=stand_in)
    return policy
