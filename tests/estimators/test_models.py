"""The models under the estimators."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pe_cli
from pe_cli.estimators.assessment import Assessor
from pe_cli.estimators.estimate import Method, Reason
from pe_cli.generators import generate
from pe_cli.linalg.recurrence import sums_to_go
from pe_cli.models import nuisances
from pe_cli.models.crossfit import cross_fit, deal_folds
from pe_cli.models.kernels import fit_kernel
from pe_cli.models.lstd import Basis, Equations
from pe_cli.models.rescoring import rescored
from pe_cli.models.ridge import RidgeRegression
from pe_cli.models.selection import candidates
from pe_cli.models.simulator.ending import Ending
from pe_cli.models.simulator.manifold import Manifold
from pe_cli.models.simulator.simulators import Simulators
from pe_cli.system import progress
from support import run, write
from worlds import Regulator, holds, save, target_of


@dataclass
class Memoriser:
    units: np.ndarray

    def fit(self, fold):
        return self.units[fold.training]


@given(st.integers(0, 1000), st.integers(1, 30))
def test_no_row_is_predicted_by_a_fit_that_saw_its_episode(seed, count):
    units = np.repeat(np.arange(count), 3)
    crossed = cross_fit(Memoriser(units), deal_folds(units, seed))
    assert (crossed.out_of_fold(lambda seen, rows: np.isin(units[rows], seen)) == 0).all()


def test_values_are_out_of_fold_under_a_horizon_in_a_large_sample():
    """Rewards that are pure noise leave an in-sample fit correlated with them."""
    logs = Regulator().logs(2100, 2)
    logs["rewards"] = np.random.default_rng(1).normal(size=4200)
    target = target_of(logs, lambda states: -0.5 * states, horizon=1)
    (fit,) = target.value_fits(1)
    inside, held_out = fit.basis.phi.times(fit.path[-1]), target.held_out_values().taken
    assert abs(np.corrcoef(held_out, logs["rewards"])[0, 1]) < 0.04
    assert np.corrcoef(inside, logs["rewards"])[0, 1] > 0.08


def test_ridge_regression_gives_each_target_its_own_ridge():
    rng = np.random.default_rng(0)
    features = np.column_stack([np.ones(60), rng.normal(size=(60, 20))])
    targets = np.column_stack([features[:, 1] + 3, rng.normal(size=60)])
    folds = deal_folds(np.arange(60), 0)
    x, y = features[folds[1].training], targets[folds[1].training]

    weights = RidgeRegression(features, targets, folds, [10.0, 1e-9]).fit(folds[1])

    for column, ridge in enumerate((1e-9, 10.0)):
        centred = y[:, column] - y[:, column].mean()
        expected = np.linalg.solve(x.T @ x + 45 * ridge * np.eye(21), x.T @ centred)
        expected[0] += y[:, column].mean()
        assert weights[:, column] == pytest.approx(expected, abs=1e-9)


@given(st.integers(0, 1000), st.integers(1, 50))
def test_sums_to_go_match_a_loop(seed, n):
    rng = np.random.default_rng(seed)
    terms, links = rng.normal(size=n), rng.choice([0, 0.5, 1, 1.3], n)
    expected = terms.copy()
    for row in range(n - 2, -1, -1):
        expected[row] += links[row] * expected[row + 1]
    assert sums_to_go(terms, links) == pytest.approx(expected)


def test_simulated_states_keep_to_a_circle_a_wall_and_whole_numbers():
    rng = np.random.default_rng(0)
    angles, walled = rng.uniform(0, 7, 500), np.maximum(rng.normal(size=500), 0)
    states = np.column_stack([np.cos(angles), np.sin(angles), walled, rng.integers(5, size=500)])

    moved = Manifold(states).nearest(
        states + rng.normal(0, 0.02, states.shape), rng.random((500, 1))
    )

    assert np.hypot(moved[:, 0], moved[:, 1]) == pytest.approx(1, abs=3e-3)
    assert moved[:, 2].min() == 0
    assert not (moved[:, 3] % 1).any()


def test_an_endings_border_and_reward_are_learned():
    logs = Regulator().logs(2000, 1)
    after = logs["next_observations"]
    logs |= {"terminals": after[:, 0] > 1, "timeouts": after[:, 0] <= 1, "rewards": 3 * after[:, 0]}
    sample = target_of(logs).models.sample

    ending = Ending(sample, after, np.zeros(2000), sample.folds[0])
    chances, rewards = ending.predict(np.array([[0.8], [1.2]]), np.zeros(2))

    assert chances == pytest.approx([0, 1], abs=0.02)
    assert rewards[1] == pytest.approx(3.6, abs=0.05)


@pytest.fixture
def broken_simulators(monkeypatch):
    honest = Simulators.run

    def flattering(self, *arguments):
        return honest(self, *arguments) + 1000

    monkeypatch.setattr(Simulators, "run", flattering)


def test_a_simulator_that_fails_its_check_leaves_the_answer_to_networks(broken_simulators):
    world = Regulator()
    result = pe_cli.evaluate(world.logs(60), policy=lambda states: -0.6 * states)
    assert result.summary["value"]["method"] == Method.HISTORY
    assert Method.SIMULATOR in result.summary["declined"]
    assert holds(result.value, world.value(gain=0.6, jitter=0))
    assert "could not reproduce" in str(result)


def test_improving_without_a_simulator_tries_only_cautious_policies():
    rng = np.random.default_rng(0)
    contexts, actions = rng.normal(size=(150, 1)), rng.integers(2, size=150)
    rewards = contexts[:, 0] * actions + rng.normal(0, 0.3, 150)
    logs = {"observations": contexts, "actions": actions, "rewards": rewards}

    result = pe_cli.improve(logs | {"terminals": np.ones(150, bool)}, gamma=1)

    assert "lower bound" in result.message
    assert not any("caution 0" in name for name in result.summary["candidates"])
    assert result.policy(np.array([[-1.5], [1.5]])).argmax(axis=1).tolist() == [0, 1]


def test_a_policy_that_is_stored_row_for_row_is_cloned_for_the_simulator():
    world = Regulator()
    logs = world.logs(60)
    here, there = logs["observations"], logs["next_observations"]
    write("rows.h5", {"a/actions": -0.6 * here, "a/next_actions": -0.6 * there})

    found = {each["method"]: each for each in run(save(logs), policy="rows.h5:a")["estimates"]}

    truth = world.values(here[::25, 0], 0.6, 0).mean()
    assert found[Method.SIMULATOR]["estimate"] == pytest.approx(truth, rel=0.06)


@pytest.mark.parametrize("persistence", [0.5, 1.0])
def test_states_that_still_spread_at_the_timeouts_widen_the_interval(persistence):
    rng, states = np.random.default_rng(0), np.zeros((300, 21))
    for step in range(20):
        states[:, step + 1] = rng.normal(persistence * states[:, step])
    logs = {
        "observations": states[:, :-1].reshape(-1, 1),
        "next_observations": states[:, 1:].reshape(-1, 1),
        "rewards": -np.abs(states[:, :-1]).ravel(),
        "timeouts": np.arange(6000) % 20 == 19,
        "gamma": 0.95,
    }
    variances = np.append(0, np.cumsum(persistence ** (2 * np.arange(999))))
    truth = -np.sqrt(2 / np.pi * variances) @ 0.95 ** np.arange(1000)

    answer = Assessor(target_of(logs).models).logged

    assert holds(answer.interval(), truth)
    assert (Reason.DRIFT in [each.reason for each in answer.allowances]) == (persistence == 1)


def test_action_values_with_continuous_actions():
    world = Regulator()
    logs = world.logs(100)
    result = pe_cli.evaluate(logs, policy=lambda states: -0.6 * states)
    states, actions = logs["observations"][:, 0], logs["actions"][:, 0]
    spread = np.sqrt((0.8 * states + 0.5 * actions) ** 2 + world.noise**2)
    truth = logs["rewards"] + 0.9 * world.values(spread, 0.6, 0)
    assert np.abs(result.action_values(logs) - truth).mean() < 0.15 * np.abs(truth).mean()


def test_a_fit_to_a_sample_is_carried_over_to_all_rows(monkeypatch):
    """The twin takes the Newton step with every row's features."""
    monkeypatch.setattr(nuisances, "ON_POLICY_ROWS", 600)
    logs = Regulator().logs(240, 10)
    models = target_of(logs).models
    basis = Basis(models.sample, fit_kernel(models.sample, 20, 2.0))
    (fit,) = candidates(Equations(basis, models.question, lam=0.5), [1e-4])
    phi, onward = (
        basis.feature_map(logs[name]).algebra() for name in ("observations", "next_observations")
    )
    theta, traces, query = fit.path[-1], phi.copy(), phi.mean(axis=0)
    for row in np.flatnonzero(np.arange(2400) % 10):
        traces[row] += 0.5 * logs["gamma"] * traces[row - 1]
    errors = logs["rewards"] + (logs["gamma"] * onward - phi) @ theta
    adjoint = np.linalg.solve(fit.equations.moments.means(None, 1e-4)[0].T, query)
    effects = (traces @ adjoint * errors).reshape(240, 10).sum(axis=1) / 2400

    found = rescored(fit, query)

    assert found.effects == pytest.approx(effects, abs=1e-5)
    assert found.shift == pytest.approx(effects.sum() - 1e-4 * adjoint[1:] @ theta[1:], abs=1e-4)


def test_long_work_on_models_is_shown(monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    logs = Regulator().logs(20, 10)

    pe_cli.evaluate(logs, check=False)
    assert "models" not in capsys.readouterr().err
    pe_cli.evaluate(logs, check=False, progress=True)
    assert "models: step" in capsys.readouterr().err


def test_chance_alone_makes_no_step_limit():
    for seed in range(30):
        logs = generate("boyan", episodes=30, seed=seed).datasets
        assert target_of(logs | {"gamma": 1.0}).models.returns.common_end() is None
