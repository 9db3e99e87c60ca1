"""Every limit that a scheduler or a container may set, from files like the system's own."""

import errno
import fcntl
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pe_cli.system import cluster, locks, machine
from support import MC, in_process, pe, start_process, wait_until

MB = 1 << 20


@pytest.fixture
def control_group(monkeypatch):
    def make(membership, files):
        for name, text in {
            "proc/self/cgroup": membership,
            **{f"sys/{k}": v for k, v in files.items()},
        }.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(f"{text}\n")

    monkeypatch.delenv("SLURM_CPUS_PER_TASK")
    monkeypatch.setattr(machine, "PROC", Path("proc"))
    monkeypatch.setattr(machine, "CGROUP_ROOT", Path("sys"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    return make


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/cpu.max": "250000 100000"}),
        (
            "4:cpu,cpuacct:/job",
            {"cpu/job/cpu.cfs_quota_us": 250000, "cpu/job/cpu.cfs_period_us": 100000},
        ),
    ],
)
def test_cpu_quotas(control_group, membership, files):
    control_group(membership, files)
    assert machine.usable_cpus() == 3


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job", {"job/memory.max": "max", "job/memory.high": 100 * MB}),
        (
            "0::/job/me",
            {
                "job/memory.max": 500 * MB,
                "job/memory.current": 450 * MB,
                "job/memory.stat": f"inactive_file {50 * MB}",
            },
        ),
        (
            "7:memory:/job",
            {
                "memory/job/memory.limit_in_bytes": 400 * MB,
                "memory/job/memory.usage_in_bytes": 300 * MB,
            },
        ),
    ],
)
def test_memory_of_control_groups(control_group, membership, files):
    control_group(membership, files)
    assert machine.free_memory() == 100 * MB


def test_memory_of_a_slurm_job(control_group, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "100")
    assert machine.free_memory() == 100 * MB


def test_kernels_run_although_the_user_has_disabled_the_jit():
    assert "finished" in in_process("run", data=MC, algo="td", env={"NUMBA_DISABLE_JIT": "1"})[0]


def test_a_job_whose_lease_was_taken_over_stops_writing(monkeypatch):
    before = (
        "import errno, fcntl; from pe_cli.system import locks; locks.LEASE_SECONDS = 1.0\n"
        "def unsupported(*_): raise OSError(errno.ENOTSUP, 'no locks')\n"
        "fcntl.flock = unsupported"
    )
    process = start_process(
        "run", data=MC, algo="saga", epochs=10**9, out="a", checkpoint_seconds=0.2, before=before
    )
    wait_until(Path("a/checkpoint.h5").exists)
    time.sleep(0.05)  # so that it is not in the middle of a write
    process.send_signal(signal.SIGSTOP)

    def unsupported(*_):
        raise OSError(errno.ENOTSUP, "no locks")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 1.0)
    wait_until(lambda: not pe("run", data=MC, out="a", overwrite=True, code=None).exit_code)
    written = Path("a/checkpoint.h5").read_bytes()
    process.send_signal(signal.SIGCONT)
    assert "took a over" in process.communicate(timeout=60)[1]
    assert (process.returncode, Path("a/checkpoint.h5").read_bytes()) == (1, written)


@pytest.fixture
def dask():
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=1, threads_per_worker=1, memory_limit="1GB", dashboard_address=None
    ) as local:
        yield local


def test_ctrl_c_stops_a_sweeps_runs_on_the_workers(dask):
    with cluster.connect(dask.scheduler_address) as connected:
        (free,) = connected.map(lambda _: machine.free_memory(), [0])
    assert free < 1e9
    Path("a.toml").write_text(f"data = '{MC}'\nalgo = 'saga'\nepochs = 1000000000\n")
    process = start_process("sweep", "a.toml", out="s", scheduler=dask.scheduler_address)
    wait_until(lambda: list(Path("s").glob("runs/*/log.csv")))
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert process.returncode == 130
    assert "interrupted" in Path("s/results.csv").read_text()

    dask.scale(0)
    wait_until(lambda: not dask.scheduler.workers)
    command = [
        sys.executable,
        "-m",
        "pe_cli",
        "sweep",
        "a.toml",
        "--out",
        "s",
        "--scheduler",
        dask.scheduler_address,
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as waiting:
        assert "Waiting for workers" in waiting.stderr.readline()
        waiting.kill()


def test_unused_parts_of_numpy_load_only_when_asked_for():
    before = (
        "import atexit, sys; atexit.register(lambda: print('numpy.f2py.f2py2e' in sys.modules, "
        "__import__('numpy.testing').testing.assert_equal.__name__))"
    )
    assert in_process("inspect", MC, before=before)[1].split() == ["False", "assert_equal"]
