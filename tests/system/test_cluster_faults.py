"""What goes wrong on shared machines, caused for real."""

import errno
import fcntl
import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import pe_kernels
from pe_cli.system import locks, progress
from support import MC, Run, generate, in_process, refusal, run, start_process

TD = {"data": MC, "algo": "td", "step": 0.1, "json": True}


def td_value(env, compiles, **flags):
    output, errors = in_process("run", env=env, **TD, **flags)
    assert ("Compiling" in errors) == compiles
    return json.loads(output)["value"]["estimate"]


@pytest.fixture
def install(tmp_path):
    """The environment for a private copy of the kernels, with nothing compiled."""
    source = Path(pe_kernels.__file__).parent
    shutil.copytree(source, "site/pe_kernels", ignore=shutil.ignore_patterns("__pycache__"))
    cache = str(tmp_path / "user-cache")
    return {"PYTHONPATH": str(tmp_path / "site"), "XDG_CACHE_HOME": cache, "NUMBA_CACHE_DIR": ""}


def test_cold_concurrent_and_damaged_caches(tmp_path):
    env = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    racers = [start_process("run", env=env, **TD) for _ in range(2)]
    (expected,) = {json.loads(racer.communicate()[0])["value"]["estimate"] for racer in racers}
    (stored,) = Path("cache").rglob("*.kernel")
    assert stored.name.startswith("td_steps")
    assert td_value(env, compiles=False) == expected
    whole = stored.read_bytes()
    for damaged in (whole[:100], whole[:3000] + bytes(500) + whole[3500:]):
        stored.write_bytes(damaged)
        assert td_value(env, compiles=True) == expected
    assert td_value(env, compiles=False) == expected


def test_a_changed_helper_makes_the_cache_stale(install):
    before = td_value(install, compiles=True)
    helper = Path("site/pe_kernels/transition.py")
    helper.write_text(helper.read_text().replace("else rows.gamma", "else rows.gamma / 2"))
    assert td_value(install, compiles=True) > before / 2


def test_a_read_only_install(install):
    """Root ignores permissions, so a file stands where each cache folder would go."""
    Path("site/pe_kernels/__pycache__").touch()
    expected = td_value(install, compiles=True)
    assert td_value(install, compiles=False) == expected
    shutil.rmtree("user-cache")
    Path("user-cache").touch()
    assert td_value(install, compiles=True) == expected


@pytest.mark.parametrize("limit", [0, 200, 5000, 60000])
def test_a_full_disk_leaves_nothing_that_looks_whole(limit):
    before = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))"
    flags = {"algo": "saga", "epochs": 5, "out": "a", "resume": True}
    expected = run(MC, algo="saga", epochs=5)
    _, errors = in_process("run", data=MC, before=before, code=1, **flags)
    assert "could not write" in errors
    assert {path.name for path in Path("a").iterdir()} <= {"log.csv", ".lock"}
    np.testing.assert_array_equal(run(MC, **flags).theta, expected.theta)
    in_process("generate", "baird", out="b.h5", before=before.replace("60000", "9000"), code=1)
    assert not list(Path().glob("*b.h5*"))


def test_a_live_writer_is_never_read_past():
    shutil.copy(MC, "a.h5")
    with h5py.File("a.h5", "a"):
        assert "still writing" in in_process("run", data="a.h5", code=2)[1]


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks(number, monkeypatch):
    def unsupported(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", unsupported)
    assert run(MC, out="a")["status"] == "converged"
    monkeypatch.setattr(locks, "LEASE_SECONDS", 1.0)
    with locks.exclusive(Path("a/.lock"), wait=False):
        assert "Another job" in refusal("run", data=MC, out="a", overwrite=True)
    assert run(MC, out="a", overwrite=True)["status"] == "converged"
    with h5py.File("half.h5", "w") as file:
        file["rewards"] = np.ones(100)
        file.create_dataset("features", (100, 3), float, chunks=(10, 3))[:50] = 1
    assert "never written" in refusal("run", data="half.h5", gamma=0.9)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
@pytest.mark.parametrize("limit", ["affinity", "slurm"])
def test_threads_follow_the_allocation(limit):
    before = (
        "import atexit, os; atexit.register(lambda: print(len(os.listdir('/proc/self/task'))))\n"
    )
    before += "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])" * (limit == "affinity")
    env = {"SLURM_CPUS_PER_TASK": "1" if limit == "slurm" else "64", "OPENBLAS_NUM_THREADS": "8"}
    _, errors = in_process(
        "run", data=generate("random-mdp", n=9000), out="a", before=before, env=env
    )
    assert Run("a")["settings"]["threads"] == 1
    assert errors.splitlines()[-1] == "1"  # what exit handlers print is kept out of the results


def test_a_batch_log_gets_a_few_plain_lines(monkeypatch, caplog):
    clock = iter(range(0, 10**7, 10))
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    with caplog.at_level("INFO", "pe_cli"):
        run(MC, algo="pdbg", epochs=360)
    lines = [record.message for record in caplog.records if record.name.endswith("progress")]
    assert 3 <= len(lines) <= 12
    assert lines[-1].startswith("pdbg: epoch")
