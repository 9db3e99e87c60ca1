"""The route for many dense rows, against its twin and the direct solution."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pe_cli
from pe_cli.features.spec import Spec
from pe_cli.features.unformed import Unformed
from pe_cli.objective import costs, dense_system, leverage, preconditioner
from pe_cli.objective.dense_system import DenseSystem
from pe_cli.objective.problem import Problem
from pe_cli.solvers import preconditioned
from reference import preconditioned as twin
from reference.objective import Objective
from support import Data, episodes_of, random_data, run, write


@pytest.fixture(autouse=True)
def small_problems_count_as_large(monkeypatch):
    monkeypatch.setattr(costs, "LEAST_ENTRIES", 0)
    monkeypatch.setattr(costs, "preconditioning_pays", lambda *_: True)
    monkeypatch.setattr(dense_system, "PIECE_ENTRIES", 2000)


def walk(n=3000, width=2, seed=0):
    """A noisy walk of observations, with two actions, terminals and timeouts."""
    rng, states = np.random.default_rng(seed), np.zeros((2, n, width))
    actions, terminals = rng.integers(2, size=n), rng.random(n) < 0.01
    timeouts = (np.arange(n) % 100 == 99) & ~terminals
    for t in range(n):
        is_first = not t or terminals[t - 1] or timeouts[t - 1]
        states[0, t] = rng.normal(size=width) if is_first else states[1, t - 1]
        states[1, t] = 0.9 * states[0, t] + rng.normal(0.2 * actions[t] - 0.1, 0.3, width)
    return {
        "observations": states[0],
        "next_observations": states[1],
        "actions": actions,
        "rewards": np.cos(states[0, :, 0]) + actions,
        "terminals": terminals,
        "timeouts": timeouts,
    }


def wide(logs, d=12, **changes):
    """The same rows as stored features, which single precision holds exactly."""
    mixing = np.random.default_rng(0).normal(size=(logs["observations"].shape[1], d))
    phi, next_phi = (
        np.cos(logs[name] @ mixing + np.arange(d)).astype(np.float32).astype(float)
        for name in ("observations", "next_observations")
    )
    data = Data(phi, next_phi, logs["rewards"], logs["terminals"], logs["timeouts"], 0.9)
    return replace(data, **changes)


def leaning(observations):
    return np.where(observations[:, :1] > 0, [0.2, 0.8], [1.0, 0.0])


def assert_same_values(result, direct, phi):
    assert "SVRG preconditioned" in result["route"]
    assert direct["route"] == "dense factorisation"
    values = phi @ direct.theta
    assert np.linalg.norm(phi @ result.theta - values) < 2e-4 * np.linalg.norm(values)
    assert result["projected_rows"] == direct["projected_rows"]
    for end in ("estimate", "low", "high"):
        assert result["value"][end] == pytest.approx(direct["value"][end], rel=1e-3)


@given(st.integers(0, 1000), st.integers(30, 400), st.sampled_from([0, 0.3, 1]), st.booleans())
def test_products_match_the_matrices(seed, n, lam, off_policy):
    data = random_data(seed, n, off_policy=off_policy, gamma=0.5)
    problem = Problem(episodes_of(data.arrays()), data.gamma, lam)
    system, seen = DenseSystem(problem), problem.columns[problem.visited]
    objective, x = (
        Objective(data, lam, projected=False),
        np.random.default_rng(seed).random(system.d),
    )
    a, b = objective.A[np.ix_(seen, seen)], objective.b[seen]
    for is_precise in (False, True):
        np.testing.assert_allclose(system.error(x, 0.7, is_precise), a @ x - 0.7 * b, atol=1e-10)
    np.testing.assert_allclose(system.transposed_times(x), x @ a, atol=1e-10)


@pytest.mark.parametrize(("lam", "off_policy"), [(0, False), (0.3, True)])
def test_epochs_match_the_twin(lam, off_policy, monkeypatch):
    monkeypatch.setattr(preconditioned, "ROUGHLY_FADED", 1e-9 if lam else 0.05)
    monkeypatch.setattr(preconditioned, "LEAST_GAIN", 0)
    logs = walk(6000, 6)
    data = wide(logs, ratios=0.5 + logs["actions"] if off_policy else None, start=np.ones(12))
    problem = Problem(episodes_of(data.arrays()), data.gamma, lam, start=data.start)
    descent, epochs, ours = preconditioned.Descent(DenseSystem(problem), 0, data.start), [], []
    for _ in range(2):
        descent.advance()
        epochs.append(descent.batches())
        ours.append(descent.x)
    objective, sample = Objective(data, lam), descent.preconditioner
    shift = preconditioner.SHIFT * (1 - data.gamma)
    inverse, c = twin.preconditioner(objective, *sample.drawn, shift)
    assert len(epochs[0]) >= 4
    np.testing.assert_allclose(ours, list(twin.iterates(objective, 0.9, inverse, c, epochs)), 1e-6)


@pytest.mark.parametrize(("width", "has_trend"), [(1, True), (21, True), (40, False)])
def test_unformed_features_are_the_kernels(width, has_trend):
    logs = walk(203, width)
    kernel = Spec.parse("kernel:centers=19").fit(episodes_of(logs), None, None)
    kernel = replace(kernel, has_trend=has_trend)
    points, expected = kernel.points(logs["observations"]), kernel.unwhitened(logs["observations"])
    for precision, error in ((np.float32, 1e-6), (np.float64, 1e-13)):
        formed = Unformed(points, kernel, precision).formed()
        np.testing.assert_allclose(formed, expected, rtol=error, atol=error)


@settings(max_examples=15)
@given(
    st.sampled_from(["fourier:order=9,terms=37", "rbf:centers=32,width=0.2", "poly:degree=5"]),
    st.integers(1, 5),
    st.integers(1, 70),
)
def test_unformed_features_are_those_of_each_smooth_map(spec, width, rows):
    logs = walk(70, width)
    feature_map = Spec.parse(spec).fit(episodes_of(logs), None, None)
    states = 1.2 * logs["observations"][:rows]  # some are out of bounds
    points, expected = feature_map.points(states), feature_map(states).algebra()
    factors = np.eye(2)[logs["actions"][: rows - 1]]

    for precision, error in ((np.float32, 2e-5), (np.float64, 1e-13)):
        formed = Unformed(points, feature_map, precision).formed()
        np.testing.assert_allclose(formed, expected, atol=error)
    low, high, uses = Unformed(points, feature_map, np.float64).extents(factors)

    np.testing.assert_allclose([low, high], [expected.min(0), expected.max(0)], atol=1e-13)
    assert ((uses > 0) == (np.abs(expected[:-1]).T @ factors > 0)).all()


@pytest.mark.parametrize("flags", [{}, {"lam": 0.8}, {"algo": "svrg"}])
def test_rare_and_dependent_features_get_the_least_norm_solution(flags, monkeypatch):
    monkeypatch.setattr("pe_cli.models.nuisances.MOST_POINT_FEATURES", 0)  # so the adjoint is used
    logs = walk(width=5)
    data = wide(logs, ratios=0.5 + logs["actions"])
    extra, cut = np.zeros((2, 3000, 4)), np.flatnonzero(logs["timeouts"])
    extra[0, cut[3] + 1, 0] = 1  # in one row alone
    extra[1, cut[:2], 1] = 1  # in no row
    extra[:, :, 2] = data.phi[:, 0], data.next_phi[:, 0]
    extra[1, cut[5], 2] += 1  # a next state outside the span
    data = replace(data, phi=np.c_[data.phi, extra[0]], next_phi=np.c_[data.next_phi, extra[1]])
    path = data.write("a.h5")
    result, direct = run(path, **flags), run(path, **flags | {"algo": "lstd"})
    assert_same_values(result, direct, data.phi)
    assert result["projected_rows"] == 3
    np.testing.assert_allclose(result.theta, direct.theta, atol=2e-3 * np.abs(direct.theta).max())


def test_a_sample_that_misses_a_feature_is_not_trusted(monkeypatch):
    monkeypatch.setattr(leverage, "EVEN_SHARE", 1.0)
    data = wide(walk(width=5))
    data.phi[:, 0] = data.next_phi[:, 0] = 0
    data.phi[np.flatnonzero(data.timeouts)[3] + 1, 0] = 1
    result = run(data.write("a.h5"))
    assert Objective(data).gap(result.theta) < 1e-8
    assert result["route"] == "dense factorisation"


def test_features_with_no_clear_rank_are_left_to_assembly():
    result = run(write("a.h5", walk(width=1), gamma=0.5), features="rbf:bins=30,width=3")
    assert result["route"] == "dense factorisation"


def test_equations_with_no_solution_exit_3():
    data = wide(walk(), d=5, gamma=1.0)
    # Half of the episodes stay in a state of their own for ever.
    stays = np.arange(3000) < 1500
    phi, next_phi = (np.c_[each * ~stays[:, None], stays] for each in (data.phi, data.next_phi))
    ends = data.terminals | data.timeouts
    data = replace(data, phi=phi, next_phi=next_phi, terminals=ends & ~stays, timeouts=ends & stays)
    assert "no solution" in run(data.write("a.h5"), code=3)["message"]


@pytest.mark.parametrize(
    ("features", "width", "precision", "flags"),
    [
        ("kernel:centers=30,length=4", 1, "double", {}),
        ("kernel:centers=30,length=4", 4, "single", {"lam": 0.7, "policy": leaning}),
    ],
)
def test_features_are_made_as_they_are_needed(features, width, precision, flags, monkeypatch):
    monkeypatch.setattr("pe_cli.estimators.appraisal.Appraiser.appraise", lambda *_: None)
    logs = walk(width=width)
    flags = flags | {"gamma": 0.9, "features": features, "holdout": 0.2}
    result, direct = (pe_cli.evaluate(logs, algo=algo, **flags) for algo in ("auto", "lstd"))
    assert result.summary["settings"]["precision"] == precision
    states = logs["observations"]
    errors, values = result.predict(states) - direct.predict(states), direct.predict(states)
    assert np.linalg.norm(errors) < 3e-4 * np.linalg.norm(values)
    assert np.abs(errors).max() < 3e-3 * np.abs(values).max()
    assert result.summary["model_value"] == pytest.approx(direct.summary["model_value"], rel=2e-4)
    for name, figure in direct.summary["holdout"].items():
        assert result.summary["holdout"][name] == (figure and pytest.approx(figure, rel=1e-3))


def test_made_features_know_which_bumps_each_action_visits(monkeypatch):
    monkeypatch.setattr("pe_cli.estimators.appraisal.Appraiser.appraise", lambda *_: None)
    logs = walk(width=1)
    logs["actions"] *= logs["observations"][:, 0] > 0
    flags = {"features": "rbf:bins=12,width=0.3", "low": -6, "high": 6, "holdout": 0.2}
    made, direct = (
        pe_cli.evaluate(logs, algo=algo, gamma=0.9, policy=leaning, **flags).summary
        for algo in ("auto", "lstd")
    )
    assert "preconditioned" in made["route"]
    assert made["data"]["features"]["visited"] == direct["data"]["features"]["visited"] < 24
    assert made["holdout"]["unseen_share"] == direct["holdout"]["unseen_share"]
    assert made["model_value"] == pytest.approx(direct["model_value"], rel=1e-3)


def test_a_constant_in_the_rewards_hides_no_error_in_the_differences_of_values(monkeypatch):
    monkeypatch.setattr("pe_cli.estimators.appraisal.Appraiser.appraise", lambda *_: None)
    logs = walk(width=4)
    logs["timeouts"] |= logs.pop("terminals")
    logs["rewards"] += 1e4
    flags = {"gamma": 0.9, "features": "kernel:centers=30,length=4"}

    found, direct = (
        pe_cli.evaluate(logs, algo=algo, **flags).predict(logs["observations"])
        for algo in ("auto", "lstd")
    )

    assert (found - direct).std() < 0.01 * direct.std()


@pytest.mark.parametrize("algo", ["auto", "svrg"])
def test_resuming_and_threads_change_no_bits(algo, monkeypatch):
    monkeypatch.setattr("pe_cli.estimators.appraisal.Appraiser.appraise", lambda *_: None)
    monkeypatch.setattr(costs, "first_sample_rows", lambda n, d: 2 * d)  # so that it has to grow
    monkeypatch.setattr(preconditioned, "WINDOW", 1)
    flags = {"data": write("a.h5", walk(width=3), gamma=0.95), "algo": algo, "lam": 0.5}
    flags["features"] = "kernel:centers=30"
    whole = run(threads=2, **flags)
    assert int(whole["route"].split()[3]) > 2 * whole["d"]
    for epochs in range(1, whole["epochs"], 2):
        run(out="a", resume=True, max_epochs=epochs, code=3, **flags)
    resumed = run(out="a", resume=True, **flags)
    np.testing.assert_array_equal(resumed.theta, whole.theta)
    assert resumed.timeless_log == whole.timeless_log


@pytest.mark.parametrize("cause", ["an earlier release", "giving up"])
def test_plain_svrg_goes_on_as_it_began(cause, monkeypatch):
    flags = {"data": wide(walk(width=5)).write("a.h5"), "algo": "svrg"}
    with monkeypatch.context() as patch:
        patch.setattr(costs, "is_large", lambda *_: False)
        whole = run(epochs=5, **flags)
    with monkeypatch.context() as patch:
        if cause == "giving up":
            patch.setattr(preconditioned.Descent, "has_given_up", True)
        else:
            patch.setattr(costs, "is_large", lambda *_: False)
        run(out="a", epochs=2, **flags)
    np.testing.assert_array_equal(run(out="a", epochs=5, resume=True, **flags).theta, whole.theta)
    assert run(epochs=5, **flags)["gap"] < 1e-3 * whole["gap"]
