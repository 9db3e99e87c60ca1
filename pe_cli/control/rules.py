"""A rule that people can read: a decision tree that learns from the policy that a search found.

In sequences a tree's own slips take it to other states than its teacher's. So it is run, taught at
the states that it reaches, and grown again, as in VIPER (Bastani, Pu and Solar-Lezama, 2018).
"""

import json
from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np

from pe_cli.control.search import Found, Record, Search
from pe_cli.control.trees import Grower
from pe_cli.models.nuisances import Nuisances
from pe_cli.policies.learned import LearnedPolicy
from pe_cli.policies.rule import Rule, tree_from


def with_rule(
    find: Callable[[Nuisances, Search], Found], depth: int, models: Nuisances, search: Search
) -> Found:
    found = find(models, search)
    teacher, tutor = found.policy, found.tutor
    assert tutor and isinstance(teacher, LearnedPolicy)
    actions, space = teacher.actions, teacher.space
    columns = models.logs.header.columns.items()
    aliases = {role: own[0].rpartition("/")[2] for role, own in columns if len(own) == 1}
    pupils: list[LearnedPolicy] = [teacher]
    lessons: list[tuple[np.ndarray, np.ndarray]] = []

    def rule_of(record: Record) -> Rule:
        tree = tree_from(json.loads(record["tree"]))
        return Rule(actions=actions, schema=teacher.schema, tree=tree, aliases=aliases)

    def trial() -> Record:
        lessons.extend(map(tutor.lessons, pupils[len(lessons) :]))
        states, targets = map(np.concatenate, zip(*lessons, strict=True))
        if actions.count:  # where a leaf's action is impossible, another of the possible is taken
            allowed = space.allowed(states, actions.names)
            usual = (targets * allowed).sum(axis=1) / allowed.sum(axis=1)
            targets = np.where(allowed, targets, usual[:, None])
        tree = Grower(states, targets, bool(actions.count), space).tree(depth)
        record = {"tree": json.dumps(asdict(tree)), "changes": [np.nan]}
        return record | {"score": tutor.score(rule_of(record))}

    names = [f"a rule of depth {depth}, round {each + 1}" for each in range(tutor.rounds)]
    for name in names:
        pupils.append(rule_of(search.tried(name, trial)))
    best = max(names, key=lambda name: search[name]["score"])
    reason = f"it was learned from {found.name}"
    rule = rule_of(search[best])
    return replace(
        found,
        name=f"a rule of depth {depth}",
        policy=rule,
        reason=reason,
        values=None,
        teacher=teacher,
    )
