"""The yardstick's tasks are sound, whatever pe makes of them."""

import importlib

import numpy as np
import pytest

from benchmarks.yardstick import rollouts
from benchmarks.yardstick.families import FAMILIES
from benchmarks.yardstick.task import draw_task, draw_world
from benchmarks.yardstick.truth import PRECISION, Tally, true_values
from benchmarks.yardstick.world import Kind


def logged(family, rows, seed=0):
    world, rng = draw_world(family, seed)
    return world, rollouts.record(world, rows, rng)


def logged_returns(world, logs):
    """After a timeout of an endless task, the last reward stands for the later ones."""
    firsts = rollouts.first_rows(logs)
    episodes = firsts.cumsum() - 1
    steps = np.arange(len(firsts)) - np.flatnonzero(firsts)[episodes]
    tails = 1 - world.gamma * (logs["timeouts"] & world.is_endless)
    return np.bincount(episodes, world.gamma**steps * logs["rewards"] / tails)


def test_families_are_held_out_from_every_kind():
    held_out = [family for family in FAMILIES.values() if family.is_held_out]
    assert {family.kind for family in held_out} == set(Kind)
    with pytest.raises(ValueError, match="held out"):
        draw_task("crane")


@pytest.mark.parametrize("family", FAMILIES)
def test_logs_are_whole_episodes_that_follow_the_seed(family):
    (world, logs), (_, again) = logged(family, 1000), logged(family, 1000)
    assert all(np.array_equal(logs[name], again[name]) for name in logs)
    assert repr(vars(world)) != repr(vars(draw_world(family, 1)[0]))
    assert 1000 <= len(logs["rewards"]) < 1000 + world.steps
    assert logs["terminals"][-1] or logs["timeouts"][-1]
    goes_on = ~rollouts.first_rows(logs)[1:]
    assert np.array_equal(
        logs["next_observations"][:-1][goes_on], logs["observations"][1:][goes_on]
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_logged_returns_agree_with_rollouts_and_the_targets_differ(family):
    world, logs = logged(family, 30_000)
    observed, rng = logged_returns(world, logs), np.random.default_rng(0)
    starts = np.tile(logs["observations"][rollouts.first_rows(logs)], (4, 1))
    actors = [world.logger, *map(rollouts.actor, world.targets().values())]
    own, *targets = (rollouts.returns(world, act, starts, rng).mean() for act in actors)
    assert abs(observed.mean() - own) < 4 * observed.std() / len(observed) ** 0.5
    assert len(targets) == 3
    assert np.diff(sorted(targets)).min() > 0.1 * np.ptp([own, *targets])


@pytest.mark.parametrize(
    "family", [name for name in FAMILIES if draw_world(name, 0)[0].action_count]
)
def test_propensities_match_the_frequencies(family):
    """Weighted by its inverse propensity, each action counts as if it were always taken."""
    world, rng = draw_world(family, 0)
    world.logs_propensities = True
    logs = rollouts.record(world, 30_000, rng)
    weights = np.eye(world.action_count)[logs["actions"]] / logs["behavior_probs"][:, None]
    assert (abs(weights.mean(axis=0) - 1) < 5 * weights.std(axis=0) / len(weights) ** 0.5).all()


def test_truths_match_dynamic_programming(tmp_path):
    task = draw_task("pipeline", rows=2000, cache=tmp_path)
    world, grades = task.world, np.arange(8)
    starts = task.logs["observations"][rollouts.first_rows(task.logs), 0].astype(int)
    for name, policy in task.policies.items():
        actions, values = policy(grades[:, None]), np.zeros(8)
        repaired = np.maximum(grades - np.array([0, 1, 7])[actions], 0)
        bursts = world.risk * (repaired / 7) ** 4
        costs = np.array([0, 2, 10])[actions] + 0.1 * repaired + world.burst_cost * bursts
        for _ in range(task.keywords["horizon"]):
            worse = values[np.minimum(repaired + 1, 7)]
            intact = world.corrosion * worse + (1 - world.corrosion) * values[repaired]
            values = bursts * values[0] + (1 - bursts) * intact - costs
        assert task.truths[name] == pytest.approx(values[starts].mean(), abs=4 * task.truth_error)
    assert 0 < task.truth_error < 1.1 * PRECISION * task.spread


def test_irrelevant_columns_change_no_value(tmp_path):
    task = draw_task("campaign", rows=1000, cache=tmp_path)
    before, after = task.logs["observations"], task.logs["next_observations"]
    goes_on = ~rollouts.first_rows(task.logs)[1:]
    assert before.shape[1] == 2 + task.world.irrelevant_columns
    assert np.array_equal(after[:-1][goes_on], before[1:][goes_on])
    for name, policy in task.world.targets().items():
        assert np.array_equal(task.policies[name](before), policy(before[:, task.relevant]))
    task = draw_task("recommending", rows=1000, cache=tmp_path)
    value = task.value_of(task.policies["personal"])
    assert task.world.irrelevant_columns
    assert value == pytest.approx(task.truths["personal"], abs=0.02 * task.spread)


def test_an_integrator_beats_the_tanks_policies_without_memory():
    world, rng = draw_world("tank", 0)
    starts = world.first_shown(10, rng)
    with_memory, without = (
        Tally(world, lambda policy=policy: rollouts.actor(policy), starts).refine().value
        for policy in (world.integrator, world.targets()["firm"])
    )
    assert with_memory > without + 1


def test_a_changed_world_gets_a_new_truth(tmp_path, monkeypatch):
    source = tmp_path / "edited_family.py"
    text = "from benchmarks.yardstick.families import Ward\nclass Edited(Ward):\n    gamma = {}\n"
    source.write_text(text.format(1))
    monkeypatch.syspath_prepend(tmp_path)
    module, starts = importlib.import_module("edited_family"), np.array([[2.0, 0]])

    def value(**parameters):
        world = module.Edited(np.random.default_rng(0))
        vars(world).update(parameters)
        return true_values(world, starts, tmp_path)["treat"].value

    first = value()
    assert value() == first
    assert len(list(tmp_path.glob("yardstick/*"))) == 1
    assert value(benefit=0.2) < first - 0.05
    source.write_text(text.format(0.5))
    importlib.reload(module)
    assert value() < first / 2


@pytest.mark.parametrize("family", ["ward", "tutoring"])
def test_propensities_answer_where_the_logger_saw_more(family, tmp_path):
    task = draw_task(family, rows=10_000, cache=tmp_path)
    logs, returns = task.logs, logged_returns(task.world, task.logs)
    for name, policy in task.policies.items():
        taken = policy(logs["observations"])[np.arange(len(logs["actions"])), logs["actions"]]
        weights = (taken / logs["behavior_probs"]).reshape(len(returns), -1).prod(axis=1)
        estimate = np.average(returns, weights=weights)
        standard_error = np.linalg.norm(weights * (returns - estimate)) / weights.sum()
        assert abs(estimate - task.truths[name]) < 4 * standard_error < task.spread
