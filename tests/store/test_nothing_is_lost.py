"""pe replaces only what it wrote, never an input, and only once the replacement is whole."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from support import (
    MC,
    Run,
    in_process,
    pe,
    refusal,
    run,
    start_process,
    wait_until,
    write,
)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).glob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("flag", ["resume", "overwrite"])
@pytest.mark.parametrize("beside_a_run", [False, True])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("log.csv", "epoch,loss\n1,0.5\n"),
        ("summary.json", '{"format_version": 1, "accuracy": 0.9}'),
        ("summary.json", "[1, 2]"),
        ("weights.h5", None),
        ("checkpoint.h5", None),
    ],
)
def test_a_strangers_file_is_kept(name, text, beside_a_run, flag):
    run(MC, out="a") if beside_a_run else Path("a").mkdir()
    Path("a", name).write_text(text) if text else write(f"a/{name}", {"theta": np.ones(3)})
    before = contents("a")
    assert name in refusal("run", data=MC, out="a", algo="td", **{flag: True})
    assert contents("a") == before


@pytest.mark.parametrize("flag", ["resume", "overwrite"])
def test_data_in_the_output_folder_is_kept(flag):
    Path("d").mkdir()
    shutil.copy(MC, "d/weights.h5")
    assert "input" in refusal("run", data="d/weights.h5", out="d", **{flag: True})
    assert Path("d/weights.h5").read_bytes() == MC.read_bytes()


@pytest.mark.parametrize("out", ["in.h5", "./link.h5", "hard.h5", "w/weights.h5", "w/summary.json"])
def test_predictions_never_replace_an_input(out):
    shutil.copy(MC, "in.h5")
    Path("link.h5").symlink_to("in.h5")
    os.link("in.h5", "hard.h5")
    run(MC, out="w")
    before = contents(".") | contents("w")
    assert "input" in refusal("predict", run="w", data="in.h5", out=out, overwrite=True)
    assert contents(".") | contents("w") == before


@pytest.mark.parametrize("init", ["w", "w/weights.h5"])
def test_the_start_is_never_lost(init):
    theta = run(MC, out="w").theta
    refusal("run", data=MC, algo="td", step=99, init=init, out="w", overwrite=True)
    np.testing.assert_array_equal(Run("w").theta, theta)


@pytest.mark.parametrize("limit", [0, 200, 5000, 60000])
@pytest.mark.parametrize("flag", ["overwrite", "resume"])
def test_a_full_disk_keeps_the_old_result(limit, flag):
    run(MC, algo="saga", epochs=2, out="a")
    before = contents("a")
    code = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))"
    flags = {"algo": "saga", "epochs": 5, "out": "a", flag: True}
    in_process("run", data=MC, before=code, code=1, **flags)
    assert contents("a") == before
    np.testing.assert_array_equal(run(MC, **flags).theta, run(MC, algo="saga", epochs=5).theta)
    assert not Path("a/.next").exists()


def test_an_interrupted_replacement_keeps_the_old_result_and_resumes():
    run(MC, out="a")
    before, flags = contents("a"), {"algo": "saga", "out": "a"}
    process = start_process(
        "run", data=MC, epochs=10**9, checkpoint_seconds=0.02, overwrite=True, **flags
    )
    wait_until(lambda: contents("a") != before or Path("a/.next/checkpoint.h5").exists())
    process.send_signal(signal.SIGTERM)
    process.communicate()
    assert contents("a") == before
    epochs = int(Path("a/.next/log.csv").read_text().splitlines()[-1].split(",")[0]) + 3
    resumed = run(MC, epochs=epochs, resume=True, **flags)
    np.testing.assert_array_equal(resumed.theta, run(MC, algo="saga", epochs=epochs).theta)


def test_a_sweep_replaces_only_its_own_figures():
    Path("a.toml").write_text(f"data = '{MC}'\n")
    pe("sweep", "a.toml", out="s", jobs=1)
    Path("a.toml").write_text(f"data = '{MC}'\n[[plot]]\nout = 'mine.svg'\n")
    Path("s/mine.svg").write_text("<svg/>")
    for flags in ({}, {"overwrite": True}):
        assert "mine.svg" in refusal("sweep", "a.toml", out="s", **flags)
    assert Path("s/mine.svg").read_text() == "<svg/>"
    Path("s/mine.svg").unlink()
    plots = (f"[[plot]]\nout = 'mine.{suffix}'\n" for suffix in ("svg", "pdf", "png"))
    Path("a.toml").write_text(f"data = '{MC}'\n{''.join(plots)}")
    for _ in range(2):
        pe("sweep", "a.toml", out="s", jobs=1)
    assert "sweep" in refusal("run", data=MC, out="s", overwrite=True)


def test_an_empty_out_is_not_the_working_directory():
    refusal("run", "--out", "", data=MC)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("timeouts", [False, True])
def test_real_one_step_episodes_are_never_dropped(timeouts):
    rng, states, terminals = np.random.default_rng(0), [], []
    for length in rng.choice([1, 1, 4], 300):
        states += list(rng.normal() * 0.01 + np.arange(length) + 5 * rng.integers(4))
        terminals += [0] * (length - 1) + [1]
    datasets = {"observations": states, "rewards": np.ones(len(states)), "terminals": terminals}
    write("a.h5", datasets | ({"timeouts": np.arange(len(states)) == 302} if timeouts else {}))
    assert "--drop-after-terminal" not in pe("inspect", "a.h5").stdout
    assert "whole episodes" in refusal("run", data="a.h5", gamma=0.9, drop_after_terminal=True)
