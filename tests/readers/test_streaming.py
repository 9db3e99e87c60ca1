"""Chunks, files and threads change no answer."""

import shutil
import tracemalloc

import h5py
import numpy as np
import pytest

from pe_cli.data import episodes, part
from pe_cli.objective import problem, routes
from pe_cli.solvers.registry import ALGORITHMS
from support import FORMS, MC, generate, pe, random_data, refusal, run, write

STEPS = {"step": 0.003, "dual_step": 0.004, "epochs": 2}


def steps_for(algo):
    return {name: value for name, value in STEPS.items() if name in ALGORITHMS[algo].takes}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("algo", ["lstd", "td", "gtd2", "tdc", "ilstd", "saga"])
def test_files_and_chunks_add_up(algo, form):
    data = random_data(n=120, off_policy=True)
    for number, rows in enumerate((slice(61), slice(61, None))):
        pieces = {name: each[rows] for name, each in data.datasets(form).items()}
        write(f"part{number}.h5", pieces, gamma=0.9, n_features=14)
    flags = {"algo": algo, "lam": 0.7, "reg": 0.3 * ("reg" in ALGORITHMS[algo].takes)} | steps_for(
        algo
    )
    whole = run(data.write("whole.h5", form), **flags)
    for streamed in (
        run("part*.h5", **flags),
        run(["part0.h5", "part1.h5"], chunk_rows=7, **flags),
    ):
        np.testing.assert_allclose(streamed.theta, whole.theta, atol=1e-10)
        for key in ("n", "episodes", "projected_rows", "residual"):
            assert streamed[key] == pytest.approx(whole[key], abs=1e-10)


def test_an_unquoted_glob():
    for name in ("a.h5", "b.h5"):
        shutil.copy(MC, name)
    assert "10000 rows" in pe("run", "--data", "a.h5", "b.h5").stdout


def test_files_that_do_not_belong_together():
    generate("mountain-car", "a.h5", n=200)
    assert "width" in refusal("run", data=["a.h5", generate("mountain-car", n=200, bins=5)])
    assert "gamma" in refusal("run", data=["a.h5", generate("mountain-car", n=200, gamma=0.5)])
    assert run(["a.h5", "generated.h5"], gamma=0.9)["n"] == 400
    assert "twice" in refusal("run", data=["a.h5", "a*.h5"])


@pytest.mark.parametrize("lam", [0, 0.8])
def test_streaming_past_the_dense_limit(lam, monkeypatch):
    monkeypatch.setattr(routes, "DENSE_LIMIT", 5)
    monkeypatch.setattr(routes, "FILLED_ROWS_LIMIT", 5)
    whole = run(MC, lam=lam)
    monkeypatch.setattr("pe_cli.objective.large_system.free_memory", lambda: 1e5 if lam else 1e9)
    streamed = run(MC, lam=lam, chunk_rows=2000, criterion="residual", tol=1e-6)
    assert streamed.value == pytest.approx(whole.value, rel=1e-4)


@pytest.mark.parametrize("algo", ["auto", "td"])
def test_memory_stays_bounded(algo, monkeypatch):
    monkeypatch.setattr(episodes, "HELD_BYTES", 1 << 20)
    monkeypatch.setattr(part, "CHUNK_ROWS", 1 << 13)
    peaks = []
    for n in (40000, 40000, 400000):
        path = generate("mountain-car", n=n, bins=4)
        tracemalloc.start()
        run(path, algo=algo)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


@pytest.mark.parametrize(("algo", "lam"), [("lstd", 0), ("lstd", 0.5), ("svrg", 0), ("pdbg", 0.5)])
@pytest.mark.parametrize("kind", ["mountain-car", "random-mdp"])
def test_bits_do_not_depend_on_the_thread_count(kind, algo, lam):
    sizes = {"n": 60000, "tilings": 10} if kind == "mountain-car" else {"n": 9000, "features": 80}
    path = generate(kind, **sizes)
    one, three = (
        run(path, algo=algo, lam=lam, threads=count, **steps_for(algo)) for count in (1, 3)
    )
    np.testing.assert_array_equal(one.theta, three.theta)
    assert one.theta.any()


def test_a_file_that_changes_between_passes_is_refused(monkeypatch):
    shutil.copy(MC, "a.h5")
    prepare = problem.Problem.__init__

    def change_first(*args):
        with h5py.File("a.h5", "a") as file:
            file["rewards"][0] = 5
        prepare(*args)

    monkeypatch.setattr(problem.Problem, "__init__", change_first)
    assert "changed" in refusal("run", data="a.h5", chunk_rows=1000)
