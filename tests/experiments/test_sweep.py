"""Sweeps give the same weights wherever they run, and survive their runs' failures."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from support import MC, Run, generate, pe, read_csv, refusal, run, start_process, wait_until

GRID = """
algo = ["saga", "td"]
seed = [0, 1]
epochs = 3
dual-step = ["default", 0.05]
data = "mc.h5"

[generate]
problem = "boyan"
episodes = 20
"""
SLOW = 'data = "mc.h5"\nalgo = "saga"\nepochs = 4000\nseed = [0, 1]\ncheckpoint-seconds = 0.02\n'


@pytest.fixture(autouse=True)
def local_data():
    shutil.copy(MC, "mc.h5")


def config(text):
    Path("grid.toml").write_text(text)
    return "grid.toml"


def weights(out):
    return {
        row["run"]: Run(Path(out, row["run"])).theta.tobytes()
        for row in read_csv(f"{out}/results.csv")
    }


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers on loopback, whose working directory is not ours."""
    home = tmp_path / "elsewhere"
    home.mkdir()
    common = ["--host", "127.0.0.1", "--scheduler-file", "scheduler.json", "--no-dashboard"]
    common += ["--dashboard-address", "127.0.0.1:0"]

    def start(*args):
        command = [sys.executable, "-m", "dask", *args, *common]
        return subprocess.Popen(
            command, cwd=home, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

    processes = [start("scheduler", "--port", "0")]
    processes += [start("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
    try:
        from distributed import Client

        wait_until((home / "scheduler.json").exists)
        with Client(scheduler_file=home / "scheduler.json", set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            address = client.scheduler.address
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_processes_shards_and_a_cluster_agree(cluster):
    pe("sweep", config(GRID), out="local", jobs=2)
    expected = weights("local")
    assert len(set(expected.values())) == 11  # td in file order ignores the seed on a fixed file
    assert len(expected) == 12
    assert run("mc.h5", algo="saga", epochs=3, seed=1).theta.tobytes() in expected.values()
    pe("sweep", "grid.toml", out="sharded", shard="2/3", jobs=1)
    assert [row["status"] for row in read_csv("sharded/results.csv")].count("missing") == 8
    shards = [
        start_process("sweep", "grid.toml", out="sharded", shard=f"{i}/3", jobs=1) for i in (0, 1)
    ]
    assert [shard.communicate() and shard.returncode for shard in shards] == [0, 0]
    pe("sweep", "grid.toml", out="dask", scheduler=cluster[0])
    assert weights("sharded") == weights("dask") == expected


def test_a_worker_killed_midway(cluster):
    address, workers = cluster
    process = start_process("sweep", config(SLOW), out="dask", scheduler=address)
    wait_until(lambda: list(Path("dask").glob("runs/*/checkpoint.h5")))
    folder = next(Path("dask").glob("runs/*/checkpoint.h5")).parent.resolve()
    for worker in workers:
        if any(
            Path(file.path).parent == folder for file in psutil.Process(worker.pid).open_files()
        ):
            worker.kill()
            worker.wait()
    assert sum(worker.poll() is None for worker in workers) == 1
    assert not (folder / "summary.json").exists()
    output = process.communicate(timeout=200)
    assert process.returncode == 0, output
    pe("sweep", "grid.toml", out="local")
    assert weights("dask") == weights("local")


def test_files_are_assembled_on_the_workers(cluster):
    for seed in range(3):
        generate("mountain-car", f"part{seed}.h5", n=2000, seed=seed)
    flags = {"lam": 0.5, "features": "tiles:bins=4", "holdout": 0.2}
    local, remote = run("part*.h5", **flags), run("part*.h5", scheduler=cluster[0], **flags)
    np.testing.assert_allclose(remote.theta, local.theta, atol=1e-8)
    assert remote["value"] == pytest.approx(local["value"])
    for worker in cluster[1]:
        assert "hdf5" in " ".join(
            region.path for region in psutil.Process(worker.pid).memory_maps()
        )


def test_running_again_does_only_what_is_missing():
    pe("sweep", config('data = "mc.h5"\nseed = [0, 1]'), out="a", jobs=1)
    kept, lost = Path("a/runs").iterdir()
    before = (kept / "summary.json").stat().st_mtime_ns
    shutil.rmtree(lost)
    pe("sweep", config('data = "mc.h5"\nseed = [2, 1, 0]'), out="a", jobs=1)
    assert (kept / "summary.json").stat().st_mtime_ns == before
    assert len(weights("a")) == 3
    assert "--overwrite" in refusal("sweep", config('data = "mc.h5"\nseed = 5'), out="a")


def test_failures_are_reported_and_stop_nothing():
    grid = 'data = ["=absent.h5", "mc.h5"]\nalgo = "td"\nstep = [99, 0.1]'
    assert "no such file" in pe("sweep", config(grid), out="a", jobs=1, code=2).stderr
    rows = read_csv("a/results.csv")
    assert [row["status"] for row in rows] == ["failed", "failed", "diverged", "finished"]
    assert rows[0]["data"] == "'=absent.h5"
    shutil.copy(MC, "=absent.h5")
    pe("sweep", "grid.toml", out="a", jobs=1, code=4)
    pe("sweep", config(f'{grid}\ntune = "step"'), out="a", jobs=1)
    assert [row["best"] for row in read_csv("a/results.csv")] == list("0101")


@pytest.mark.parametrize("victim", ["sweep", "one run"])
def test_a_signalled_sweep_goes_on_later(victim):
    process = start_process("sweep", config(SLOW), out="a", jobs=1)
    wait_until(lambda: list(Path("a").glob("runs/*/checkpoint.h5")))
    if victim == "sweep":
        process.terminate()
    else:
        children = psutil.Process(process.pid).children()
        os.kill(
            next(child.pid for child in children if "spawn_main" in str(child.cmdline())),
            signal.SIGKILL,
        )
    process.communicate(timeout=200)
    expected = (143, "interrupted", "missing") if victim == "sweep" else (1, "failed", "finished")
    assert (process.returncode, *(row["status"] for row in read_csv("a/results.csv"))) == expected
    pe("sweep", "grid.toml", out="a")
    assert run("mc.h5", algo="saga", epochs=4000).theta.tobytes() in weights("a").values()


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        ('algo = "td"', {}, "no data"),
        ('data = "mc.h5"\nseeds = [1]', {}, "Did you mean 'seed'"),
        ('data = "mc.h5"\nseed = []', {}, "empty"),
        ('data = "mc.h5"\nalgo = ["td", "sarsa"]', {}, "sarsa"),
        ('data = "mc.h5"\nalgo = ["td", "saga"]\ninner = 5', {}, "--inner"),
        ("[generate]\nn = 5", {}, "problem"),
        (f'data = "a"\nseed = {list(range(999))}\nreg = {list(range(999))}', {}, "limit"),
        ('data = "mc.h5"', {"shard": "3/3"}, "I/N"),
    ],
    ids=range(8),
)
def test_bad_sweeps_are_refused_before_any_run(text, flags, words):
    assert words in refusal("sweep", config(text), out="a", **flags)
    assert not Path("a").exists()
