"""Runs that are stopped, killed or extended end on the same bits as runs that were not."""

import signal
import threading
from pathlib import Path

import h5py
import numpy as np
import pytest

from pe_cli.linalg import sparse_factors
from pe_cli.solvers.registry import ALGORITHMS
from pe_cli.system import progress, signals
from support import (
    MC,
    Run,
    generate,
    in_process,
    random_data,
    refusal,
    run,
    start_process,
    wait_until,
)


def assert_same(first, second):
    np.testing.assert_array_equal(first.theta, second.theta)
    assert first.timeless_log == second.timeless_log
    for key in ("status", "epochs", "steps", "passes", "value"):
        assert first[key] == second[key]


@pytest.fixture
def interrupted(monkeypatch):
    """Runs pe as if SIGTERM came after a given unit of work."""

    def start(units, data, **flags):
        seen = []

        def update(*_):
            seen.append(True)
            signals.received = signal.SIGTERM if len(seen) == units else None

        with monkeypatch.context() as patch:
            patch.setattr(signals, "received", None)
            patch.setattr(progress.Progress, "update", update)
            assert run(data, code=143, resume=True, **flags)["status"] == "interrupted"

    return start


@pytest.mark.parametrize("algo", [name for name in ALGORITHMS if name != "lstd"])
def test_more_epochs_extend_a_run(algo):
    path = random_data(n=200, off_policy=True).write("a.h5", "khot")
    reg = 0.3 * ("reg" in ALGORITHMS[algo].takes)
    flags = {"algo": algo, "lam": 0.7, "reg": reg, "select": "random" if algo == "ilstd" else None}
    for epochs in (0, 1, 7, 113, 160):
        extended = run(path, out="a", resume=True, epochs=epochs, threads=1 + epochs % 2, **flags)
    assert_same(extended, run(path, epochs=160, **flags))


@pytest.mark.parametrize("algo", ["saga", "svrg-aa"])
def test_a_larger_budget_or_tighter_tolerance_extends_a_run(algo):
    flags = {"algo": algo, "out": "a", "resume": True}
    run(MC, max_epochs=20, code=3, **flags)
    run(MC, tol=1e-5, **flags)
    assert_same(run(MC, **flags), run(MC, algo=algo))


@pytest.mark.parametrize("algo", ["td", "gtd2", "tdrc", "ilstd", "lstd"])
def test_in_the_middle_of_a_streamed_pass(algo, interrupted):
    flags = {"algo": algo, "lam": 0.5, "chunk_rows": 700, "log_every": 3}
    interrupted(5, MC, out="a", **flags)
    assert 0 < Run("a")["epochs"] < 1
    interrupted(2, MC, out="a", **flags)
    assert_same(run(MC, out="a", resume=True, **flags), run(MC, **flags))


def test_between_krylov_cycles(large, interrupted, monkeypatch):
    monkeypatch.setattr(sparse_factors, "MOST_FLOPS", 0)
    interrupted(1, large, out="a")
    assert_same(run(large, out="a", resume=True), run(large))


def test_in_the_middle_of_a_factorisation(large, monkeypatch):
    release = threading.Event()

    def endless(*_, **__):
        signals.received = signal.SIGINT
        release.wait()

    with monkeypatch.context() as patch:
        patch.setattr(signals, "received", None)
        patch.setattr(sparse_factors, "splu", endless)
        assert run(large, out="a", code=130)["status"] == "interrupted"
    release.set()
    assert_same(run(large, out="a", resume=True), run(large))


def test_a_process_that_holds_a_factor_exits_quietly(large):
    assert "Exception" not in in_process("run", data=large)[1]


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGTERM, 143), (signal.SIGINT, 130), (signal.SIGKILL, -9)]
)
def test_real_signals(number, code):
    flags = {"algo": "saga", "out": "a", "resume": True}
    process = start_process("run", data=MC, epochs=10**9, checkpoint_seconds=0.02, **flags)
    wait_until(Path("a/checkpoint.h5").exists)
    assert "Another job" in refusal("run", data=MC, **flags)
    process.send_signal(number)
    process.communicate()
    assert process.returncode == code
    assert Path("a/summary.json").exists() == (code > 0)
    with open("a/log.csv", "a+") as log:
        log.seek(0)
        epochs = 2 * int(log.readlines()[-1].split(",")[0]) + 100
        log.write("77,torn")
    assert_same(run(MC, epochs=epochs, **flags), run(MC, algo="saga", epochs=epochs))


def test_a_run_that_is_done_stays_as_it_is():
    overflowing, huge = {"step": 99, "dual_step": 9}, {"step": 1, "dual_step": 1}
    for code, flags in ((0, {}), (3, {"max_epochs": 2}), (4, overflowing), (4, huge)):
        folder = run(MC, algo="saga", code=code, **flags).folder
        before = {path: path.stat().st_mtime_ns for path in folder.glob("[!.]*")}
        run(MC, algo="saga", out=folder, resume=True, code=code, threads=1, **flags)
        assert {path: path.stat().st_mtime_ns for path in before} == before
    with h5py.File(folder / "last_iterate.h5") as file:
        assert np.abs(file["theta"]).max() > 1e60


@pytest.mark.parametrize(
    ("words", "flags"),
    [
        ("--seed", {"seed": 1}),
        ("--algo", {"algo": "svrg"}),
        ("--gamma", {"gamma": 0.5}),
        ("--lambda", {"lam": 0.5}),
        ("--step", {"step": 0.01}),
        ("different data", {"data": "other.h5"}),
    ],
)
def test_changed_data_or_settings_are_refused(words, flags):
    generate("mountain-car", "other.h5", seed=1)
    base = {"data": MC, "algo": "saga", "out": "a", "resume": True}
    run(**base, epochs=2)
    assert words in refusal("run", **base | flags, epochs=4)
    Path("a/summary.json").unlink()
    assert words in refusal("run", **base | flags, epochs=4)


def test_a_damaged_checkpoint_is_never_trusted():
    run(MC, algo="saga", out="a", epochs=2)
    stored = bytearray(Path("a/checkpoint.h5").read_bytes())
    stored[len(stored) // 2] ^= 1
    Path("a/checkpoint.h5").write_bytes(stored)
    assert "damaged" in refusal("run", data=MC, algo="saga", out="a", resume=True, epochs=4)
    assert Run("a")["epochs"] == 2
