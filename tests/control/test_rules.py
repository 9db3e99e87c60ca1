"""Policies for one step, and rules that people can read."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pe_cli
from pe_cli.control.trees import Grower
from pe_cli.data.actions import ActionSet
from pe_cli.data.schema import Dimension, Schema, Space
from pe_cli.policies.rule import Rule
from support import pe
from worlds import Table

ASKED = {"one_step": True, "obs_keys": ["age", "plan"]}


def customers(count, seed=0):
    """With each one's gain from a call, which is high for the young on the pro plan."""
    rng = np.random.default_rng(seed)
    age, plan = rng.integers(18, 80, count), rng.choice(["basic", "pro", "team"], count)
    table = pd.DataFrame({"age": age, "plan": plan})
    table = table.assign(age=table.age.mask(age % 11 == 0))
    gains, called = (
        np.where((table.age <= 40) & (plan == "pro"), 2.0, -1.0),
        rng.random(count) < 0.5,
    )
    outcome = called * gains + rng.normal(0, 0.3, count)
    return table.assign(action=np.where(called, "call", "wait"), reward=outcome), gains


def test_a_rule_for_one_step_is_printed_in_the_users_words():
    result = pe_cli.improve(customers(500)[0], rule=2, out="a", **ASKED)
    fresh, gains = customers(4000, seed=1)
    truth = np.mean(gains * (pe_cli.load("a").policy.act(fresh) == "call"))
    assert truth > 0.85 * gains.clip(0).mean()
    assert result.value.low <= truth <= result.value.high
    assert all(each in result.summary["rule"] for each in ("plan is 'pro'", "age <= ", "= 'call'"))
    assert result.record.rule_gives_up.low < 0.02

    # On its own logs, a stand-in is judged by the episodes that it never saw.
    pe("export", "a", out="a.onnx")
    ranking = pe_cli.rank(customers(500)[0], {"folder": "a", "graph": "a.onnx"}, **ASKED)
    assert ranking["folder"].value == ranking["graph"].value
    assert ranking.summary["data"]["episodes"] == 100
    assert "stand-in" in ranking.warnings[0]


def test_the_effects_of_many_labels_are_learned():
    rng = np.random.default_rng(0)
    gains, towns, called = (
        rng.normal(size=200),
        rng.integers(200, size=3000),
        rng.integers(2, size=3000),
    )
    names, rewards = np.array([f"town {k}" for k in range(200)]), called * gains[towns]
    table = pd.DataFrame(
        {"obs": names[towns], "action": called, "reward": rng.normal(rewards, 0.3)}
    )
    policy = pe_cli.improve(table, one_step=True, holdout=0).policy
    assert gains @ policy.act(names) > 0.9 * gains.clip(0).sum()
    assert policy.act("a new town") in (0, 1)


def test_a_rule_for_sequences_says_what_it_gives_up():
    world = Table()
    result = pe_cli.improve(world.logs(400), rule=1)
    given_up = world.value(world.greedy) - world.value(result.policy(np.arange(8)))
    assert result.record.rule_gives_up.low <= given_up <= result.record.rule_gives_up.high
    assert result.summary["rule"].count("if") == 1
    assert result.gain.low > 0


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_a_tree_of_depth_two_is_the_best_there_is(seed):
    rng = np.random.default_rng(seed)
    states, gains = rng.integers(4, size=(300, 2)) + 0.5, rng.normal(size=(300, 3))
    space = Space({"": (2,)}, [Dimension("x"), Dimension("y")])
    tests = [states[:, column] < cut for column in range(2) for cut in (1, 2, 3)]

    def best(rows, depth):
        if not depth:
            return gains[rows].sum(axis=0).max()
        return max(best(rows & each, depth - 1) + best(rows & ~each, depth - 1) for each in tests)

    actions = ActionSet(np.arange(3.0), (), np.zeros(1), np.zeros(1))
    rule = Rule(
        actions=actions, schema=Schema(space), tree=Grower(states, gains, True, space).tree(2)
    )
    assert (rule(states) * gains).sum() == pytest.approx(best(np.ones(300, bool), 2), abs=1.5)


def test_every_policy_keeps_to_the_available_actions():
    rows = np.array(list(product((0.5, 1.5), (0, 1), range(3))) * 30)
    rows = rows[(rows[:, 1] == 1) | (rows[:, 2] < 2)]
    table = pd.DataFrame(rows, columns=["x", "can_2", "action"]).assign(can_0=1, can_1=1)
    table = table.assign(reward=table.action + 1)
    asked = {"one_step": True, "obs_keys": "x", "key": "available=can_0,can_1,can_2"}
    policies = {
        "top": lambda x: np.full(x.shape, 2),
        "either": lambda x: np.tile([0, 0.5, 0.5], (len(x), 1)),
    }
    ranking = pe_cli.rank(table, policies, **asked)
    assert ranking["top"].value.estimate == pytest.approx(0.6 * 3 + 0.4 * 1, abs=0.02)
    assert ranking["either"].value.estimate == pytest.approx(0.6 * 2.5 + 0.4 * 2, abs=0.02)
    assert ["top" in each for each in ranking.warnings if "not available" in each] == [True]
    policy = pe_cli.improve(table, holdout=0, **asked).policy
    assert (policy.act(table) == 1 + table.can_2).all()
