"""What stands beside a gain: metrics, segments, overlap, episodes needed and hidden confounding."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import pe_cli
from hidden_worlds import Triage, always
from pe_cli.data.schema import Dimension
from pe_cli.estimators.assessment import Assessor
from pe_cli.estimators.comparison import joint_level
from pe_cli.estimators.estimate import Estimate, Influence, Method
from pe_cli.estimators.segments import MISSING, MOST_SEGMENTS, OTHERS, segments_of
from pe_cli.estimators.sensitivity import Paths, Quantiles, Sensitivity
from reference import decisions
from reference import estimators as twins
from worlds import Table, holds, target_of

WORLD = Table(states=3, actions=2, gamma=0.8, ending=0.3)


def greedy(shown):
    return WORLD.greedy[shown.ravel()]


def row_of(logs, policy, **flags):
    rows = pe_cli.rank(logs, {"new": policy}, threads=1, **flags).summary["policies"]
    return next(each for each in rows if each["name"] == "new")


def trial(rows, effect, seed=0):
    rng = np.random.default_rng(seed)
    actions = rng.integers(2, size=rows)
    rewards = rng.normal(effect * actions)
    return {"observations": rng.integers(2, size=rows), "actions": actions, "rewards": rewards}


@given(st.lists(st.floats(-1e6, 1e6) | st.just(np.nan), min_size=1, max_size=60))
def test_every_episode_is_in_one_segment(values):
    groups = segments_of(np.array(values), Dimension("x"))

    assert (sum(groups.values()) == 1).all()
    assert (MISSING in groups) == np.isnan(values).any()


def test_segments_are_named_by_labels_values_or_quartiles():
    assert list(segments_of(np.arange(1.0, 101), Dimension("age"))) == [
        "1 to 25",
        "26 to 50",
        "51 to 75",
        "76 to 100",
    ]
    assert list(segments_of(np.array([2, 0.5, 2]), Dimension("dose"))) == ["0.5", "2"]
    labels = (OTHERS, *map(str, range(30)))
    groups = segments_of(np.append(np.arange(31.0), 0), Dimension("shop", labels=labels))
    assert len(groups) == MOST_SEGMENTS + 1
    assert (groups[OTHERS].sum(), groups[f"({OTHERS})"].sum()) == (2, 11)


def test_the_joint_level_is_sidaks_for_independent_estimates_and_no_more_for_equal_ones():
    effects = np.random.default_rng(0).normal(size=50)
    apart = [
        Estimate(Method.RETURNS, 0, Influence.of(np.arange(50) + 50 * k, effects)) for k in range(6)
    ]

    assert 1 - joint_level(apart) == pytest.approx(1 - 0.95 ** (1 / 6), rel=0.1)
    assert joint_level(apart[:1] * 6) == pytest.approx(0.95, abs=0.005)


def test_a_metric_or_a_segment_is_valued_as_it_would_be_alone_but_jointly():
    # On seed 0 the test for history raises one of its false alarms, and models are then shared.
    logs = WORLD.logs(300, 99, seed=1)
    episodes = np.append(0, np.cumsum(logs["terminals"])[:-1])
    logs |= {"cost": 1.0 * logs["actions"], "arm": np.where(episodes % 3, "many", "few")}
    few = {name: each[logs["arm"] == "few"] for name, each in logs.items() if name != "gamma"}

    found = row_of(logs, greedy, metric="cost:min", by="arm")

    assert found["value"] == row_of(logs, greedy)["value"]
    assert found["metrics"]["cost"]["minimize"]
    assert found["segments"]["arm"]["few"]["episodes"] == 100
    for part, alone in (
        (found["metrics"]["cost"], row_of(logs | {"rewards": logs["cost"]}, greedy)),
        (found["segments"]["arm"]["few"], row_of(few, greedy, gamma=0.8)),
    ):
        assert part["gain"]["estimate"] == pytest.approx(alone["gain"]["estimate"])
        assert (
            part["gain"]["low"]
            < alone["gain"]["low"]
            < alone["gain"]["high"]
            < part["gain"]["high"]
        )


def test_a_segment_that_is_too_small_gets_no_number_and_the_others_do():
    logs = trial(200, 1) | {"town": np.where(np.arange(200) < 3, "hamlet", "city")}

    towns = row_of(logs, always, one_step=True, by="town")["segments"]["town"]

    assert towns["hamlet"]["value"]["estimate"] is None
    assert "too few" in towns["hamlet"]["advice"]
    assert towns["city"]["gain"]["low"] > 0


def test_overlap_is_by_episode():
    logs = WORLD.logs(200, 99)
    logs["behavior_probs"] = np.full(len(logs["rewards"]), 0.5)
    chances = [[WORLD.greedy[s.state, s.action] for s in each] for each in twins.episodes_of(logs)]
    weights = np.array([np.prod(2 * np.array(each)) for each in chances])

    found = row_of(logs, greedy)

    assert found["agreement"] == pytest.approx(np.concatenate(chances).mean())
    assert found["effective_episodes"] == pytest.approx(weights.sum() ** 2 / (weights @ weights))
    assert found["unused_propensities"]
    assert found["robustness"] is None


def test_the_episodes_needed_give_four_chances_in_five():
    found = row_of(trial(400, 0.1), always, one_step=True)
    gain = found["gain"]
    error = (gain["high"] - gain["low"]) / 3.92 * (400 / found["episodes_needed"]) ** 0.5

    assert stats.norm.sf(1.96 - abs(gain["estimate"]) / error) == pytest.approx(0.8, abs=0.06)
    assert row_of(trial(400, 2), always, one_step=True)["episodes_needed"] is None


def test_more_episodes_do_not_settle_what_confounding_leaves_open():
    found = row_of(trial(400, 0.5), always, one_step=True, confounding=3)

    assert found["gain"]["low"] < 0
    assert found["episodes_needed"] is None


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("strength", [1.3, 4])
def test_the_bound_for_one_step_is_the_linear_programmes(is_binary, strength):
    rng = np.random.default_rng(0)
    states = rng.integers(2, size=3000)
    actions = 1 * (rng.random(3000) < 0.3 + 0.4 * states)
    rewards = (
        rng.random(3000) < 0.2 + 0.5 * states if is_binary else rng.exponential(1 + 2 * states)
    )
    logs = {"observations": states, "actions": actions, "rewards": 1.0 * rewards, "gamma": 1.0}
    target = target_of(logs | {"terminals": np.ones(3000, bool)}, always)
    assessor = Assessor(target.models)
    answer = assessor.assess(target)
    paths = Sensitivity(target, answer, assessor.logged).paths

    for sign in (-1, 1):
        expected = sum(
            own.mean()
            * decisions.largest_mean(
                sign * logs["rewards"][own & (actions == 1)], actions[own].mean(), strength
            )
            for own in (states == 0, states == 1)
        )
        assert paths.weights @ paths.shifts(strength, sign) == pytest.approx(
            expected - sign * answer.value, rel=0.01
        )


@settings(max_examples=10)
@given(st.integers(0, 1000), st.floats(1.01, 5))
def test_the_bound_for_several_steps(seed, strength):
    rng, cells = np.random.default_rng(seed), np.tile(np.arange(3), (20, 1))
    returns, freedoms, centers = rng.normal(size=20), rng.random((20, 3)), rng.normal(size=(20, 3))
    residuals = returns[:, None] - centers
    quantiles = Quantiles(residuals.ravel(), np.ones(60), cells.ravel())
    paths = Paths(np.full(20, 0.05), returns, freedoms, [centers] * 2, [quantiles] * 2, cells)
    level = strength / (strength + 1)
    cuts = centers + np.quantile(residuals, level, axis=0, method="inverted_cdf")

    expected = [
        decisions.largest_return(*each, strength)
        for each in zip(returns, freedoms, cuts, strict=True)
    ]

    assert returns + paths.shifts(strength, 1) == pytest.approx(expected)


class Frailty(Triage):
    """The hidden risk stays all episode."""

    def step(self, shown, is_at_risk, actions, rng):
        after, _, rewards = super().step(shown, is_at_risk, actions, rng)
        return after, is_at_risk, rewards

    def logger(self, shown, is_at_risk):
        return np.where(is_at_risk, 0.6, 0.4)


@pytest.mark.parametrize(
    ("world", "strength"), [(Triage(steps=1), 4), (Triage(steps=2), 4), (Frailty(steps=2), 2)]
)
def test_a_known_strength_brings_the_truth_back_and_robustness_is_where_the_verdict_turns(
    world, strength
):
    logs, truth = world.logs(1500, seed=1), -0.3 * world.steps

    plain = pe_cli.evaluate(logs, policy=always)
    bounded = pe_cli.evaluate(logs, policy=always, confounding=strength)

    assert not holds(plain.value, truth)
    assert holds(bounded.value, truth)
    assert bounded.value.high < truth + 0.35 * world.steps
    assert {"name": "no hidden confounding", "checked": False}.items() <= plain.summary[
        "assumptions"
    ][1].items()
    if robustness := plain.summary["robustness"]:
        turned = pe_cli.evaluate(logs, policy=always, confounding=robustness).gain
        assert min(abs(turned.low), abs(turned.high)) < 0.002


def test_the_strongest_column_is_the_one_that_the_logger_reads():
    rng = np.random.default_rng(0)
    shown = np.column_stack([rng.normal(size=2000), rng.integers(2, size=2000)])
    actions = 1 * (rng.random(2000) < 0.25 + 0.5 * shown[:, 1])
    logs = {"observations": shown, "actions": actions, "rewards": rng.normal(actions)}

    found = row_of(logs, always, one_step=True)["observed_strength"]

    assert found["column"].endswith("[1]")
    assert 2.5 < found["strength"] < 7  # the odds go from 1 to 3 or to 1/3


def test_confounding_needs_another_policy_and_is_part_of_what_resumes(tmp_path):
    logs = trial(100, 1)
    with pytest.raises(pe_cli.InputError, match="another policy"):
        pe_cli.evaluate(logs, one_step=True, confounding=2)
    pe_cli.evaluate(logs, one_step=True, policy=always, confounding=2, out="run")

    assert json.loads((tmp_path / "run/summary.json").read_text())["confounding"] == 2
    with pytest.raises(pe_cli.InputError, match="confounding"):
        pe_cli.evaluate(logs, one_step=True, policy=always, out="run", resume=True)


def test_a_policy_is_set_against_a_logged_value_that_the_table_completed():
    world = Table(states=3, actions=2, gamma=0.95, ending=0)

    ranking = pe_cli.rank(world.logs(100, 8), {"greedy": world.greedy})

    assert ranking["logged"].answer.method == ranking["greedy"].answer.method == Method.COUNTED
    assert holds(ranking["greedy"].gain, world.value(world.greedy) - world.value(world.uniform))
