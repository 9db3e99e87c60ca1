"""A wrong solve is never called converged, on either side of the dense limit."""

import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reference.objective import Objective
from support import MC, Data, in_process, pe, refusal, run, write


def table_with_a_loop(states, reward, tilings=1):
    """Each state ends its own episode, but for the last, which loops until a timeout."""
    here = np.append(np.tile(np.arange(states - 1), 3), [states - 1] * 5)
    indices = here[:, None] + states * np.arange(tilings)
    loops = here == states - 1
    datasets = {
        "feature_indices": indices,
        "next_feature_indices": indices,
        "rewards": np.where(loops, reward, -1.0),
        "terminals": ~loops,
    }
    return write("a.h5", datasets, gamma=1, n_features=states * tilings)


@pytest.mark.parametrize(("states", "tilings"), [(300, 1), (1000, 1), (4100, 1), (2100, 2)])
def test_a_state_that_never_ends_has_no_value(states, tilings):
    result = run(table_with_a_loop(states, -1.0, tilings), code=3)
    assert "no solution" in result["message"]
    harmless = run(table_with_a_loop(states, 0.0, tilings))
    assert harmless.value == pytest.approx(-1, abs=1e-2)


@given(seed=st.integers(0, 10**6), gamma=st.sampled_from([0.9, 1.0]), lam=st.sampled_from([0, 0.6]))
def test_a_sparse_table_is_the_least_norm_solution(seed, gamma, lam):
    """With states that have no weight, loops that earn nothing, and next states never left."""
    from pe_cli import evaluate
    from pe_cli.objective import routes

    rng, n, d = np.random.default_rng(seed), 150, 30
    path = rng.integers(d - 2, size=n + 1)
    path[-6:], path[-7] = d - 2, 0
    terminals, timeouts = rng.random(n) < 0.2, np.zeros(n, bool)
    terminals[-8:], timeouts[-1] = False, True
    ratios = np.where(path[:-1] < 3, 0, 1.0) if seed % 2 else None
    rewards = rng.normal(size=n) * (path[:-1] != d - 2)
    data = Data(
        np.eye(d)[path[:-1]], np.eye(d)[path[1:]], rewards, terminals, timeouts, gamma, ratios
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(routes, "LEAST_SPARSE_TABLE", 0)
        result = evaluate(data.arrays("csr"), lam=lam, algo="lstd", check=False)
    assert "table" in result.summary["route"]
    np.testing.assert_allclose(result.theta, Objective(data, lam).minimiser(), atol=1e-8)


def test_a_large_well_mixed_table():
    rng, d = np.random.default_rng(0), 20000
    path = rng.integers(d, size=200001)
    rewards = path[:-1] / d - 0.9 * path[1:] / d
    result = run(
        write("a.h5", {"feature_indices": path, "rewards": rewards}, gamma=0.9, n_features=d)
    )
    assert np.abs(result.theta - np.arange(d) / d)[np.unique(path[:-1])].max() < 0.05
    assert result["gap"] < 1e-16


def relu_chain(width, states=200, n=600):
    rng = np.random.default_rng(0)
    places = np.linspace(-1, 1, states)[:, None]
    table = np.maximum(places * rng.normal(size=width) + rng.uniform(0.01, 1, width), 0)
    last = states - 1
    walk = np.clip(last + rng.integers(-5, 5, n - last).cumsum(), 0, last)
    path = np.append(np.arange(states), walk)
    rewards = np.sin(path[:-1] / 7)
    datasets = {"features": table[path], "rewards": rewards}
    one_hot = write("table.h5", datasets | {"features": np.eye(states)[path]}, gamma=0.95)
    return write("a.h5", datasets, gamma=0.95), table, run(one_hot).theta


def test_dense_features_past_the_limit_keep_their_accuracy(monkeypatch):
    monkeypatch.setattr("pe_cli.objective.routes.DENSE_LIMIT", 600)
    path, table, true = relu_chain(601, states=30)
    assert np.abs(table @ run(path).theta - true).max() < 1e-5


@pytest.mark.parametrize("algo", ["auto", "svrg-aa"])
def test_a_small_residual_is_not_enough(algo, monkeypatch):
    from pe_cli.objective import routes

    path, table, true = relu_chain(700)
    true = table @ run(path).theta
    monkeypatch.setattr(routes, "DENSE_LIMIT", 300)
    monkeypatch.setattr(routes, "FILLED_ROWS_LIMIT", 300)
    result = run(path, algo=algo, code=None, max_epochs=60 if algo == "auto" else 1500)
    error = np.abs(table @ result.theta - true).max() / np.ptp(true)
    # The budget is enough for only one of the two, and the status must say which.
    assert (result["status"] == "converged") == (error < 5e-3) == (algo == "svrg-aa")


@pytest.mark.parametrize("offset", [1e7, 1.7e9])
@pytest.mark.parametrize("role", ["features", "observations"])
def test_a_timestamp_among_the_features(offset, role):
    time = np.tile(np.arange(10.0), 20)
    states = np.column_stack([np.ones(200), offset + time])
    datasets = {role: states, "rewards": time / 10, "terminals": time == 9}
    flags = {"features": "raw"} if role == "observations" else {}
    assert "column 1" in refusal("run", data=write("a.h5", datasets, gamma=0.9), **flags)
    # With nothing to confuse it with, it is as good as a constant.
    assert run(
        write(
            "a.h5",
            {"features": states[:, ::-1] * [1, 0] + np.outer(time**2, [0, 1])}
            | {name: datasets[name] for name in ("rewards", "terminals")},
            gamma=0.9,
        )
    )


def test_an_unconverged_value_is_said_not_to_be_the_policys():
    assert "not the policy's" in pe("run", data=MC, algo="gtd2").stdout
    assert "not the policy's" not in pe("run", data=MC, algo="saga", epochs=1500).stdout


@pytest.mark.parametrize("algo", ["auto", "saga", "td"])
def test_traces_that_overflow(algo):
    features = np.random.default_rng(0).random((3001, 3))
    datasets = {"features": features, "rewards": np.ones(3000), "ratios": np.full(3000, 1.5)}
    assert "--lambda" in refusal(
        "run", data=write("a.h5", datasets, gamma=0.99), lam=0.9, algo=algo
    )


def test_one_long_episode_among_many_short_ones(monkeypatch):
    rng = np.random.default_rng(0)
    indices = rng.integers(500, size=(36000, 2))
    datasets = {
        "feature_indices": indices,
        "rewards": np.ones(36000),
        "terminals": np.arange(36000) >= 1999,
    }
    path = write("a.h5", datasets, gamma=1, n_features=500)
    peaks = []
    monkeypatch.setattr("pe_cli.objective.traces.BUFFER_ENTRIES", 1 << 17)
    for cap in (1 << 17, 1 << 24):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("pe_cli.objective.rows.BLOCK_TRACE_ENTRIES", cap)
            tracemalloc.start()
            run(path, lam=1)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[0] < 0.8 * peaks[1]


def test_a_route_taken_for_want_of_memory_is_recorded_and_kept(large, monkeypatch):
    plenty = run(large)
    with monkeypatch.context() as patch:
        patch.setattr("pe_cli.linalg.sparse_factors.free_memory", lambda: 0)
        short = run(large)
        run(large, out="a", max_epochs=1, code=3)
    assert "Memory was too short" in short["warnings"][-1]
    assert not any("Memory" in warning for warning in plenty["warnings"])
    np.testing.assert_array_equal(run(large, out="a", resume=True).theta, short.theta)


def test_superlu_under_a_limit_on_address_space(large):
    before = (
        "import os, resource, pe_cli; from pe_cli.linalg import sparse_factors as f\n"
        # Libraries and their buffers are loaded first, so that only the factor lacks room.
        f"f.MOST_FLOPS = 0; pe_cli.evaluate('{large}', threads=1); f.MOST_FLOPS = 1e13\n"
        "cost = f.Band.cost\n"
        "def limited(*args):\n"
        "    size = int(open('/proc/self/statm').read().split()[0]) * os.sysconf('SC_PAGE_SIZE')\n"
        "    resource.setrlimit(resource.RLIMIT_AS, (size + (60 << 20), -1))\n"
        "    return cost(*args)\n"
        "f.Band.cost = limited"
    )
    expected = run(large).value
    output, _ = in_process("run", data=large, json=True, threads=1, before=before)
    assert "Memory was too short" in json.loads(output)["warnings"][-1]
    assert json.loads(output)["value"]["estimate"] == pytest.approx(expected, rel=1e-3)
