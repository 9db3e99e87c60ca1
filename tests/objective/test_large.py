"""Problems past the dense limit, against SciPy's sparse algebra."""

import tracemalloc

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import splu

import pe_cli
from pe_cli.linalg import krylov, sparse_factors
from pe_cli.linalg.incomplete_lu import IncompleteLu
from pe_cli.linalg.sparse_factors import Band, complete_lu
from pe_cli.objective import assembly, large_system, routes
from pe_cli.readers import source
from reference.objective import Objective
from support import FORMS, generate, khot_matrix, random_data, refusal, run, write


class Sparse:
    """A, b and C over the visited features."""

    def __init__(self, path):
        with h5py.File(path) as file:
            d, gamma = file.attrs["n_features"], file.attrs["gamma"]
            phi, following = (
                khot_matrix(file[name][()], d)
                for name in ("feature_indices", "next_feature_indices")
            )
            u = phi - sparse.diags_array(gamma * ~file["terminals"][()]) @ following
            rewards = file["rewards"][()]
        self.seen = np.flatnonzero(phi.sum(axis=0))
        self.phi, u, n = phi[:, self.seen], u[:, self.seen], len(rewards)
        self.a, self.b, self.c = (
            self.phi.T @ u / n,
            self.phi.T @ rewards / n,
            self.phi.T @ self.phi / n,
        )

    def solve(self, matrix, vector):
        factor = splu((matrix + 1e-10 * sparse.diags_array(self.c.diagonal())).tocsc())
        solved = factor.solve(vector)
        return solved + factor.solve(vector - matrix @ solved)

    def error(self, theta):
        return self.a @ theta[self.seen] - self.b


@pytest.mark.parametrize("route", ["a sparse LU", "an incomplete LU", "diag(C)"])
def test_each_route_meets_its_criterion(large, route, monkeypatch):
    if route != "a sparse LU":
        monkeypatch.setattr(sparse_factors, "MOST_FLOPS", 0)
    if route == "diag(C)":
        monkeypatch.setattr("pe_cli.solvers.direct.large_lstd.SOLVED", 1e-7)
        monkeypatch.setattr(large_system, "BYTES_PER_ENTRY", 1e12)
    result, exact = run(large, gamma=0.95), Sparse(large)
    assert route in result["route"]
    assert (result["criterion"], result["gap"]) == ("residual", None)
    residual = np.linalg.norm(exact.error(result.theta)) / np.linalg.norm(exact.b)
    assert residual == pytest.approx(result["residual"], abs=1e-12)
    assert residual <= 1e-4
    values, true = exact.phi @ result.theta[exact.seen], exact.phi @ exact.solve(exact.a, exact.b)
    assert np.linalg.norm(values - true) < 2e-3 * np.linalg.norm(true)


def test_a_slow_incomplete_factor_gives_way_to_the_complete_one(monkeypatch):
    monkeypatch.setattr(large_system, "QUICK_FLOPS", 0)
    monkeypatch.setattr(krylov, "CYCLE", 2)
    path = generate("mountain-car", n=60000, tilings=8, bins=40, gamma=0.99, max_steps=100)
    first = run(path, out="a", algo="lstd", max_epochs=1, code=3)
    result, exact = run(path, out="a", algo="lstd", resume=True), Sparse(path)
    assert first["route"].endswith("an incomplete LU")
    assert result["route"].endswith("a sparse LU")
    assert np.linalg.norm(exact.error(result.theta)) <= 1e-4 * np.linalg.norm(exact.b)


def test_a_constant_in_the_rewards_does_not_settle_the_values_early(monkeypatch):
    monkeypatch.setattr(routes, "DENSE_LIMIT", 5)
    monkeypatch.setattr(large_system, "QUICK_FLOPS", 0)
    monkeypatch.setattr(krylov, "CHEAP_PRODUCT", 0)
    rng = np.random.default_rng(0)
    paths = np.abs((rng.random((200, 1, 2)) + rng.normal(0, 0.02, (200, 101, 2)).cumsum(1)) % 2 - 1)
    here, there = (each.reshape(-1, 2) for each in (paths[:, :-1], paths[:, 1:]))
    logs = {"observations": here, "next_observations": there, "terminals": np.zeros(20000, bool)}
    logs["timeouts"] = np.arange(20000) % 100 == 99
    flags = {"gamma": 0.95, "features": "tiles:tilings=8,bins=14", "check": False}

    plain, raised = (
        pe_cli.evaluate(logs | {"rewards": np.sin(6 * here[:, 0]) + each}, **flags).predict(here)
        for each in (0, 1e5)
    )

    assert (raised - plain).std() < 0.01 * plain.std()


def test_a_tolerance_alone_means_the_true_gap(large):
    result, exact = run(large, algo="saga", tol=0.05), Sparse(large)
    error = exact.error(result.theta)
    gap = error @ exact.solve(exact.c, error) / (exact.b @ exact.solve(exact.c, exact.b))
    assert result["gap"] == pytest.approx(gap, rel=1e-5)
    assert run(large, tol=1e-10)["gap"] <= 1e-10


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("reg", [0, 1e-7, 0.05])
@pytest.mark.parametrize("lam", [0, 0.7])
@pytest.mark.parametrize("complete", [True, False])
def test_large_routes_agree_with_the_dense_one(form, reg, lam, complete, monkeypatch):
    data = random_data(n=400, d=30, off_policy=True)
    data.terminals |= data.timeouts
    path = data.write("a.h5", form)
    dense = run(path, reg=reg, lam=lam)
    monkeypatch.setattr(routes, "DENSE_LIMIT", 5)
    monkeypatch.setattr(routes, "FILLED_ROWS_LIMIT", 5)
    monkeypatch.setattr(large_system, "QUICK_FLOPS", 1e9 * complete)
    result = run(path, reg=reg, lam=lam, tol=1e-14)
    assert "GMRES" in result["route"]
    assert Objective(data, lam, reg).gap(result.theta) < 1e-11
    assert result["objective"] == pytest.approx(dense["objective"], abs=1e-10)
    width = dense["value"]["high"] - dense["value"]["low"]
    assert result["value"]["high"] == pytest.approx(dense["value"]["high"], abs=0.02 * width)


@pytest.mark.parametrize("form", ["csr", "khot"])
@pytest.mark.parametrize("lam", [0, 0.8])
@pytest.mark.parametrize("sweep_speed", [0, 8])
def test_compiled_assembly(form, lam, sweep_speed, monkeypatch):
    monkeypatch.setattr(assembly, "SWEEP_SPEED", sweep_speed)
    monkeypatch.setattr("pe_cli.objective.rows.CHUNK_ENTRIES", 100)
    monkeypatch.setattr("pe_cli.objective.rows.ENTRIES_PER_FEATURE", sweep_speed / 2)
    monkeypatch.setattr("pe_cli.data.part.CHUNK_ROWS", 250)
    monkeypatch.setattr("pe_cli.data.matrices._COMPILED_ENTRIES", 0)
    monkeypatch.setattr(assembly, "SMALL_PRODUCT", 0)
    monkeypatch.setattr(assembly, "BUFFER_ENTRIES", 1)
    data = random_data(n=900, d=25, off_policy=True, valued=form == "csr")
    theta = run(data.write("a.h5", form), lam=lam, reg=0.01).theta
    np.testing.assert_allclose(theta, Objective(data, lam, 0.01).minimiser(), atol=1e-9)


@pytest.mark.parametrize("algo", ["auto", "saga", "svrg", "td", "ilstd"])
def test_nothing_is_d_by_d(algo):
    rng = np.random.default_rng(0)
    indices = rng.integers(10**6, size=(6000, 2))[rng.integers(6000, size=30001)]
    path = write(
        "a.h5", {"feature_indices": indices, "rewards": np.ones(30000)}, gamma=0.5, n_features=10**6
    )
    flags = {"algo": algo, "epochs": None if algo == "auto" else 1}
    run(path, **flags)  # compiling is slow under tracing
    tracemalloc.start()
    result = run(path, **flags)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result["data"]["features"]["visited"] > 11000
    assert len(result.theta) == 10**6
    assert peak < 8 * 11000**2 / 3


def test_a_gap_out_of_reach_is_refused(large, monkeypatch):
    monkeypatch.setattr("pe_cli.linalg.sparse_factors.MOST_FLOPS", 0)
    assert "--criterion residual" in refusal("run", data=large, tol=1e-6)


@pytest.mark.parametrize("transposed", [False, True])
def test_factors_with_a_constant_feature(transposed):
    d, rng = 1500, np.random.default_rng(0)
    matrix = sparse.diags_array(
        rng.normal(size=(3, d - 1)), offsets=[-1, 0, 1], shape=(d - 1, d - 1)
    )
    edge = rng.normal(size=(1, d - 1)) / d
    matrix = sparse.block_array([[None, edge], [2 * edge.T, matrix]]) + 8 * sparse.eye_array(d)
    matrix, vector = sparse.csr_array(matrix), rng.normal(size=d)
    band = Band(matrix)
    assert band.order[-1] == 0
    assert band.widths.max() < 10
    expected = np.linalg.solve(matrix.toarray().T if transposed else matrix.toarray(), vector)
    np.testing.assert_allclose(complete_lu(matrix)(vector, transposed), expected)
    # This pattern has no fill, so the incomplete factor is complete.
    incomplete = IncompleteLu(matrix, np.full(d, 1e-12), band)
    np.testing.assert_allclose(incomplete(vector, transposed), expected, atol=1e-6)
    np.testing.assert_allclose(incomplete.rough_product(vector), vector, atol=1e-5)


@given(st.integers(0, 1000), st.integers(1, 60), st.integers(1, 8))
def test_the_halves_of_a_band_share_no_entry(seed, d, reach):
    rng = np.random.default_rng(seed)
    shuffle, offsets = rng.permutation(d), np.subtract.outer(np.arange(d), np.arange(d))
    marks = ((abs(offsets) <= reach) & (rng.random((d, d)) < 0.3))[np.ix_(shuffle, shuffle)]
    first, second, middle = Band(sparse.csr_array(marks)).halves()
    assert sorted([*first, *second, *middle]) == list(range(d))
    assert not (marks | marks.T)[np.ix_(first, second)].any()


def test_threads_change_no_bits_of_a_large_solve(large, monkeypatch):
    monkeypatch.setattr(sparse_factors, "MOST_FLOPS", 0)
    for name in ("arnoldi.SHARED_NUMBERS", "incomplete_lu.LEAST_SHARED_ENTRIES"):
        monkeypatch.setattr(f"pe_cli.linalg.{name}", 0)
    monkeypatch.setattr("pe_cli.linalg.products.PIECE_ENTRIES", 1000)
    one, two = (run(large, threads=threads, chunk_rows=7000) for threads in (1, 2))
    assert one["route"].endswith("an incomplete LU")
    assert np.array_equal(one.theta, two.theta)


def test_a_streamed_run_reads_its_rows_twice(large, monkeypatch):
    rows, link = [], source.linked_chunks

    def counted(*arguments):
        for chunk in link(*arguments):
            rows.append(chunk.n)
            yield chunk

    monkeypatch.setattr(source, "linked_chunks", counted)
    streamed = run(large, chunk_rows=2000, threads=1)
    assert 2 * 30000 <= sum(rows) <= 2 * 30000 + 2000  # the picture of the fit takes one chunk
    assert streamed["value"] == pytest.approx(run(large)["value"])
