"""Rewards and moves that no smooth kernel can follow, against exact values or rollouts."""

import numpy as np
import pytest
from scipy.stats import norm

import pe_cli
from benchmarks.tasks.walls import Wall
from benchmarks.yardstick import rollouts
from pe_cli.models.simulator.network import Network
from worlds import holds

GOAL, GAMMA, STEPS = np.array([0.6, 0.6]), 0.9, 40


def walk(policy, episodes):
    """A point on a plane earns 1 for each step that lands in a small disc."""
    rng, rows = np.random.default_rng(0), []
    places = rng.uniform(-0.4, 0.4, (episodes, 2))
    for _ in range(STEPS):
        actions = policy(places, rng)
        after = places + 0.15 * actions + rng.normal(0, 0.01, places.shape)
        rows.append((places, actions, after, 1.0 * (np.hypot(*(after - GOAL).T) < 0.08)))
        places = after
    names = "observations", "actions", "next_observations", "rewards"
    columns = (np.stack(each, axis=1) for each in zip(*rows, strict=True))
    logs = {name: np.concatenate(each) for name, each in zip(names, columns, strict=True)}
    return logs | {"timeouts": np.arange(episodes * STEPS) % STEPS == STEPS - 1, "gamma": GAMMA}


def homing(places, rng):
    return np.clip(4 * (GOAL - places), -1, 1)


def wandering(places, rng):
    return np.clip(0.5 * homing(places, rng) + rng.normal(0, 0.7, places.shape), -1, 1)


def test_a_policy_that_stays_in_a_small_goal_gets_its_value_on_any_number_of_threads():
    rewards = walk(homing, 2000)["rewards"].reshape(-1, STEPS).mean(axis=0)
    truth = rewards @ GAMMA ** np.arange(STEPS) + rewards[-1] * GAMMA**STEPS / (1 - GAMMA)

    one, two = (
        pe_cli.rank(walk(wandering, 75), {"homing": homing}, threads=threads)["homing"].value
        for threads in (1, 2)
    )

    assert one == two
    assert holds(one, truth)
    assert one.estimate == pytest.approx(truth, rel=0.1)


def test_a_policy_is_not_trusted_through_a_thin_wall():
    rng = np.random.default_rng(0)
    world = Wall(rng, pays_for_nearness=True)
    world.steps, world.gamma = 25, 0.85
    logs, policies = rollouts.record(world, 4000, rng), world.targets()
    starts = np.tile(logs["observations"][rollouts.first_rows(logs)], (5, 1))
    del policies["shy"]

    ranking = pe_cli.rank(logs, policies, gamma=0.85, check=False)

    for name, policy in policies.items():
        truth = rollouts.returns(world, rollouts.actor(policy), starts, rng).mean()
        assert holds(ranking[name].value, truth)
    safe, blocked = (ranking[name].value for name in ("round", "straight"))
    assert safe.high - safe.low < (blocked.high - blocked.low) / 2


def one_step_logs(contexts, actions, rewards):
    ends = np.ones(len(rewards), bool)
    return {"observations": contexts, "actions": actions, "rewards": rewards, "terminals": ends}


def test_one_step_logs_whose_reward_is_not_quadratic_in_the_action():
    rng = np.random.default_rng(0)
    tastes, prices = rng.normal(size=(4000, 1)), rng.normal(2, 0.7, (4000, 1))
    sold = prices < 2 + 0.3 * tastes + rng.normal(0, 0.2, prices.shape)
    logs = one_step_logs(tastes, prices, (prices * sold).ravel())
    logs["terminals"][7] = False  # one customer came back
    truth = 1.6 * norm.cdf((0.4 + 0.3 * tastes) / 0.2).mean()

    value = pe_cli.rank(logs, {"cheap": lambda seen: 0 * seen + 1.6}, gamma=1)["cheap"].value

    assert holds(value, truth)
    assert value.estimate == pytest.approx(truth, rel=0.04)


@pytest.mark.parametrize("horizon", [None, 3])
def test_one_step_logs_overrule_a_model_that_cannot_follow_them(horizon):
    def right(seen):
        return (seen[:, 0] > 0) + 2 * (seen[:, 1] * seen[:, 2] > 0)

    rng = np.random.default_rng(0)
    contexts, actions = rng.normal(size=(1500, 8)), rng.integers(4, size=1500)
    logs = one_step_logs(contexts, actions, rng.normal(actions == right(contexts), 0.5))

    value = pe_cli.rank(logs, {"right": right}, gamma=1, horizon=horizon)["right"].value

    assert holds(value, 1)
    assert value.estimate == pytest.approx(1, abs=0.1)


def test_the_doubly_robust_estimate_stops_at_the_horizon():
    """The reward is the place, and each step moves it by the action."""
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=(500, 4))
    after = rng.normal(size=(500, 1)) + actions.cumsum(axis=1)
    logs = {
        "observations": (after - actions).reshape(-1, 1),
        "next_observations": after.reshape(-1, 1),
        "actions": actions.ravel(),
        "rewards": (after - actions).ravel(),
        "timeouts": np.arange(2000) % 4 == 3,
    }
    truth = 3 * logs["observations"][::4].mean() + 0.8 * (1 + 2)

    ranking = pe_cli.rank(logs, {"up": lambda x: 0 * x + [0.2, 0.8]}, gamma=1, horizon=3)

    robust = ranking.summary["policies"][0]["estimates"][0]
    assert "doubly robust" in robust["method"]
    assert robust["estimate"] == pytest.approx(truth, abs=0.25)


def test_one_huge_reward_does_not_widen_the_logged_value():
    logs = walk(wandering, 50) | {"gamma": 0.89}
    truth = walk(wandering, 4000)["rewards"].reshape(-1, STEPS).mean(axis=0)
    truth[-1] += 200 / 50
    logs["rewards"][STEPS - 1] = 200
    logs["actions"] = 1 * (logs["actions"][:, 0] > 0)

    logged = pe_cli.rank(logs, {"left": lambda seen: 0 * seen[:, 0]}, check=False)["logged"].value

    assert holds(logged, truth @ 0.89 ** np.arange(STEPS))
    assert logged.high - logged.low < 3


def test_a_network_learns_a_kink_in_any_units_and_stops_before_it_learns_noise():
    rng = np.random.default_rng(0)
    inputs, (used, held, fresh) = rng.normal(size=(900, 3)), np.arange(900).reshape(3, -1)
    used = np.isin(np.arange(900), used)
    kink = np.column_stack([1e9 + 1e4 * np.abs(inputs[:, 0]), np.full(900, 7.0)])
    noise = rng.normal(size=(900, 1))

    errors = Network(inputs, kink, used, held, 400, 0)(inputs[fresh]) - kink[fresh]
    guesses = Network(inputs, noise, used, held, 400, 0)(inputs[fresh])

    assert errors[:, 0].std() < 0.05 * kink[:, 0].std()
    assert not errors[:, 1].any()
    assert guesses.std() < 0.3
