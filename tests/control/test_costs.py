"""Minimising costs is maximising their negatives, with every figure in the costs' own sign."""

import numpy as np
import pandas as pd
import pytest

import pe_cli


def visits(is_table, n=900):
    rng = np.random.default_rng(0)
    state, action = (
        rng.integers(-2, 3, n) if is_table else rng.normal(size=n),
        rng.integers(0, 2, n),
    )
    cost = 3 + action * (1 + 2 * state) + 0.3 * rng.normal(size=n)
    columns = {"episode": np.arange(n) // 2, "obs": state, "action": action}
    return pd.DataFrame(columns | {"reward": cost})


ASKED = {"gamma": 0.9, "ends": "terminal"}
POLICIES = {
    "always": lambda states: np.ones(len(states), int),
    "wise": lambda states: (np.ravel(states) < -0.5).astype(int),
}


def test_the_cheapest_policy_is_best():
    ranking = pe_cli.rank(visits(True), POLICIES, minimize=True, **ASKED)
    assert [each.name for each in ranking.policies] == ["wise", "logged", "always"]
    assert ranking["wise"].beats == ["logged", "always"]
    assert ranking["wise"].value == pe_cli.rank(visits(True), POLICIES, **ASKED)["wise"].value
    assert ranking["wise"].gain.high < 0
    assert "wise, beyond doubt" in str(ranking)


@pytest.mark.parametrize(("name", "verdict"), [("wise", "better"), ("always", "worse")])
def test_a_runs_verdict_is_on_the_saving(name, verdict):
    result = pe_cli.evaluate(visits(True), policy=POLICIES[name], minimize=True, out="a", **ASKED)
    assert f"it is {verdict}" in str(result)
    assert str(pe_cli.load("a")) == str(result)
    with pytest.raises(pe_cli.InputError, match="minimize"):
        pe_cli.evaluate(visits(True), policy=POLICIES[name], out="a", resume=True, **ASKED)


@pytest.mark.parametrize(("is_table", "plain"), [(True, False), (False, False), (False, True)])
def test_improving_on_costs_mirrors_improving_on_rewards(is_table, plain):
    costs, states = visits(is_table), np.array([[-2], [-1], [1], [2]])
    asked = ASKED | {"plain": plain, "holdout": None if is_table else 0.2}
    least = pe_cli.improve(costs, minimize=True, **asked)
    most = pe_cli.improve(costs.assign(reward=-costs.reward), **asked)
    assert least.policy.act(states).tolist() == most.policy.act(states).tolist()
    assert least.policy.act(states[[0, -1]]).tolist() == [1, 0]
    assert least.summary["verdict"] == "the gain is real"
    assert least.gain.high < 0
    assert least.predict(states) == pytest.approx(-most.predict(states))
    assert least.action_values(states) == pytest.approx(-most.action_values(states))
    scores = most.summary["candidates"].items()
    assert least.summary["candidates"] == pytest.approx({name: -each for name, each in scores})
