"""With default flags the solvers reach the right answer, or say that they did not."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pe_cli.solvers.registry import ALGORITHMS
from reference.objective import Objective
from support import FORMS, MC, ROOT, Data, generate, random_data, read_data, run

BAIRD = ROOT / "data" / "baird.h5"
BATCH = [name for name, algorithm in ALGORITHMS.items() if not algorithm.is_online]
ONLINE = [name for name in ALGORITHMS if name not in BATCH]


@pytest.fixture(scope="module")
def main_objective():
    return Objective(read_data(MC))


@pytest.mark.parametrize("algo", ["auto", *BATCH[1:]])
def test_main_job(algo, main_objective):
    result = run(MC, algo=algo)
    assert (result["status"], result["n"], result["d"]) == ("converged", 5000, 300)
    assert main_objective.gap(result.theta) == pytest.approx(result["gap"], abs=1e-12)
    assert result["gap"] <= 1e-8


@pytest.mark.parametrize("algo", ["saga", "svrg"])
def test_steps_by_feature_take_fewer_passes_to_the_same_weights(algo, monkeypatch):
    least_norm, balanced = run(MC).theta, run(MC, algo=algo, tol=1e-16)
    monkeypatch.setattr("pe_cli.solvers.batch.balance.LEAST_UNEVENNESS", np.inf)
    plain = run(MC, algo=algo, tol=1e-16)
    assert 2.5 * balanced["passes"] < plain["passes"]
    np.testing.assert_allclose(balanced.theta, least_norm, atol=1e-5)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("algo", BATCH)
def test_least_norm_with_timeouts_outside_the_data(algo, form):
    data = random_data(n=120)
    result = run(data.write("a.h5", form), algo=algo, tol=1e-18)
    np.testing.assert_allclose(result.theta, Objective(data).minimiser(), atol=1e-6)
    moved = np.abs(Objective(data).next_phi - data.next_phi).max(axis=1) > 1e-9
    assert result["projected_rows"] == (moved & ~data.terminals).sum() > 0


@pytest.mark.parametrize("algo", ["lstd", "pdbg", "saga", "svrg", "svrg-aa"])
def test_ratios_traces_and_reg(algo):
    data = random_data(1, n=120, off_policy=True, start=True)
    result, objective = (
        run(data.write("a.h5", "khot"), algo=algo, lam=0.6, reg=0.01),
        Objective(data, 0.6, 0.01),
    )
    assert objective.gap(result.theta) <= 1e-8
    assert result["objective"] == pytest.approx(objective.f(result.theta))
    with h5py.File(result.folder / "weights.h5") as file:
        x = np.array([file["theta"], file["w"]])
    residual = np.linalg.norm(objective.B(x)) / np.linalg.norm(objective.b)
    assert result["residual"] == pytest.approx(residual, abs=1e-12)


@given(
    seed=st.integers(0, 10**6),
    n=st.integers(6, 80),
    d=st.integers(6, 40),
    lam=st.sampled_from([0, 0.5, 1]),
    reg=st.sampled_from([0, 1e-6, 1]),
    form=st.sampled_from(FORMS),
)
def test_lstd_is_the_least_norm_minimiser(seed, n, d, lam, reg, form):
    data = random_data(seed, n, d)
    expected = Objective(data, lam, reg).minimiser()
    theta = run(data.write("a.h5", form), algo="lstd", lam=lam, reg=reg, code=None).theta
    np.testing.assert_allclose(theta, expected, atol=1e-7 * np.abs(expected).max())


@pytest.mark.parametrize("algo", [name for name in ALGORITHMS if name != "tdrc"])
def test_scale_changes_nothing(algo):
    data = random_data(2, n=200)
    plain = run(data.write("a.h5"), algo=algo)
    for features, rewards in ((2.0**-10, 2.0**12), (2.0**10, 2.0**-20)):
        scaled = run(data.scaled(features, rewards).write("b.h5"), algo=algo)
        assert scaled["passes"] == plain["passes"]
        np.testing.assert_allclose(scaled.theta * features / rewards, plain.theta, atol=1e-9)


@pytest.mark.parametrize("form", ["dense", "csr"])
@pytest.mark.parametrize("algo", ["lstd", "saga", "svrg", "svrg-aa"])
def test_columns_of_very_different_scales(algo, form):
    data = random_data(3, n=200)
    data = replace(data, terminals=data.terminals | data.timeouts)
    scales = np.logspace(-4, 4, data.phi.shape[1])
    theta = run(data.scaled(scales).write("a.h5", form), algo=algo, tol=1e-14).theta
    expected = data.phi @ Objective(data).minimiser()
    np.testing.assert_allclose(data.phi @ (theta * scales), expected, atol=1e-4)


@pytest.mark.parametrize("algo", ["saga", "svrg", "svrg-aa", "pdbg", "td-svrg"])
def test_automatic_steps_recover_from_a_bad_guess(algo, monkeypatch):
    solver = ALGORITHMS[algo].load()
    guess = solver.guess_steps
    monkeypatch.setattr(solver, "guess_steps", lambda self: [1000 * each for each in guess(self)])
    result = run(random_data(n=200).write("a.h5", "khot"), algo=algo)
    assert result["status"] == "converged"
    assert result["settings"]["rollbacks"] >= 3


@pytest.mark.parametrize("algo", ONLINE)
def test_online_defaults_start_again_after_a_blow_up(algo, monkeypatch):
    solver = ALGORITHMS[algo].load()
    guess = solver.guess_steps
    monkeypatch.setattr(solver, "guess_steps", lambda self: [300 * each for each in guess(self)])
    result = run(MC, algo=algo)
    assert (result["status"], result["epochs"]) == ("finished", 1)
    assert result["settings"]["rollbacks"] >= 1
    assert result["residual"] <= 10
    assert [row["epoch"] for row in result.log] == ["0", "1"]


@pytest.mark.parametrize("algo", ONLINE)
def test_online_defaults_hold_when_noise_swamps_the_signal(algo):
    """Rewards that average almost nothing leave a residual of over 10 at an ordinary step."""
    n, rng = 20000, np.random.default_rng(0)
    rewards = rng.normal(size=n)
    ones, never = np.ones((n, 1)), np.zeros(n, bool)
    data = Data(ones, ones, rewards - rewards.mean() + 2e-3, never, never, 0.5)
    result = run(data.write("a.h5"), algo=algo)
    assert (result["status"], result["epochs"]) == ("finished", 1)
    assert result["residual"] <= 10
    assert [row["epoch"] for row in result.log] == ["0", "1"]


@pytest.mark.parametrize("algo", ["td", "td-svrg"])
def test_td_diverges_on_baird(algo):
    result = run(BAIRD, algo=algo, code=4)
    assert result["status"] == "diverged"
    assert "tdrc" in result["message"]


@pytest.mark.parametrize("algo", ["gtd2", "tdc", "tdrc", "saga", "svrg", "svrg-aa", "auto"])
def test_the_rest_hold_on_baird(algo):
    assert run(BAIRD, algo=algo)["gap"] < (1 if algo in ONLINE else 1e-8)


def test_given_steps_are_never_changed():
    result = run(MC, algo="saga", step=5.0, dual_step=0.1, code=4)
    assert (result["settings"]["step"], result["settings"]["dual_step"]) == (5.0, 0.1)
    assert run(MC, algo="saga", step=50.0, epochs=3, code=4)["settings"]["step"] == 50.0
    assert run(MC, algo="svrg", dual_step=0.2)["settings"]["dual_step"] == 0.2


@pytest.mark.parametrize("algo", ["lstd", "saga", "td"])
def test_no_solution_fails(algo):
    """With γ = 1, state 1 loops for ever on a reward."""
    phi = np.eye(2)[[0, 1, 1]]
    data = Data(phi, phi, np.ones(3), np.array([1, 0, 0], bool), np.array([0, 0, 1], bool), 1.0)
    result = run(data.write("a.h5"), algo=algo, code=3)
    assert "no solution" in result["message"]
    assert len(result.theta) == 2


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_zero_rewards_from_zero_are_already_solved(algo):
    result = run(random_data().scaled(rewards=0).write("a.h5"), algo=algo)
    assert result["gap"] == result["residual"] == 0
    assert not result.theta.any()


def test_lstd_approaches_boyans_values():
    errors = [run(generate("boyan", episodes=count))["rmse"] for count in (30, 30000)]
    assert errors[1] < min(0.03, errors[0] / 5)
    np.testing.assert_allclose(run("generated.h5").theta, [0, -8, -16, -24], atol=0.1)


@pytest.mark.parametrize("flags", [{}, {"off_policy": True}])
def test_random_mdp_values_match_its_reference(flags):
    path = generate("random-mdp", n=100000, states=8, features=8, gamma=0.5, **flags)
    assert run(path)["rmse"] < 0.03


def test_mountain_car_values_match_its_rollouts():
    path = generate("mountain-car", n=100000, tilings=8, bins=16, gamma=0.98, target_epsilon=0.0)
    with h5py.File(path) as file:
        spread = file["reference/values"][()].std()
    assert run(path)["rmse"] < 0.15 * spread


def test_ilstd_beats_any_td_step_in_one_pass():
    path = generate("boyan", states=100)
    best = min(run(path, algo="td", step=step)["rmse"] for step in (0.03, 0.1, 0.3, 0.6, 1.0))
    assert run(path, algo="ilstd")["rmse"] < best / 2


@pytest.mark.parametrize("algo", ["lstd", "td", "ilstd"])
def test_logging_by_episode(algo):
    path = generate("boyan", episodes=23)
    logged = run(path, algo=algo, log_every=5)
    assert [row["episodes"] for row in logged.log] == ["0", "5", "10", "15", "20", "23"]
    np.testing.assert_allclose(logged.theta, run(path, algo=algo).theta, atol=1e-9)
    if algo == "lstd":
        early = run(generate("boyan", "early.h5", episodes=10))["rmse"]
        assert float(logged.log[2]["rmse"]) == pytest.approx(early)
