"""What a run writes, and what scripts may rely on."""

import json
import os
import pty
import shutil
import subprocess
import sys
import termios
from pathlib import Path

import h5py
import numpy as np
import pytest

from pe_cli import __version__
from pe_cli.main import COMMANDS
from pe_cli.solvers.registry import ALGORITHMS
from support import MC, ROOT, SAMPLES, Run, generate, in_process, pe, read_csv, refusal, run


def test_the_folder():
    output, errors = in_process("run", data=MC, algo="SAGA", json=True)
    result = Run(json.loads(output)["out"])
    assert output == (result.folder / "summary.json").read_text()
    assert result.folder.parent == Path("runs")
    assert "\r" not in errors
    header = (result.folder / "log.csv").read_text().splitlines()[0]
    assert header == "epoch,steps,passes,seconds,objective,gap,residual,rmse"
    first, *_, last = result.log
    assert (first["epoch"], first["steps"], first["gap"]) == ("0", "0", "1.0")
    assert (int(last["epoch"]), float(last["gap"])) == (result["epochs"], result["gap"])
    assert len(result.log[100:]) < (result["epochs"] - 100) / 2  # only early epochs are all scored
    with h5py.File(result.folder / "weights.h5") as file:
        assert (file["theta"].shape, file["w"].shape, file.attrs["format_version"]) == (
            (300,),
            (300,),
            1,
        )


@pytest.mark.parametrize(
    ("algo", "steps", "passes"), [("saga", 4, 5), ("svrg", 8, 12), ("pdbg", 0, 4), ("gtd2", 4, 4)]
)
def test_work_is_counted(algo, steps, passes):
    result = run(MC, algo=algo, epochs=4, step=0.01, dual_step=0.01)
    assert (result["status"], result["criterion"]) == ("finished", None)
    assert (result["steps"], result["passes"]) == (5000 * steps, passes)
    assert [row["epoch"] for row in result.log] == list("01234")
    assert run(MC, algo=algo, epochs=4)["passes"] > passes


def test_missed_tolerances_exit_3_and_keep_the_weights():
    for flags, words in (
        ({"algo": "saga", "max_epochs": 3}, "--max-epochs"),
        ({"algo": "pdbg", "max_seconds": 0.01}, "--max-seconds"),
        ({"algo": "td", "tol": 1e-8}, "stalled"),
    ):
        result = run(MC, code=3, **flags)
        assert result["status"] == "not_converged"
        assert words in result["message"]
        assert result.theta.any()
        assert result["epochs"] < 5000


def test_the_residual_criterion():
    result = run(MC, algo="saga", criterion="residual", tol=1e-2)
    assert result["residual"] <= 1e-2 < result["gap"] * 1e4


@pytest.mark.parametrize("algo", [name for name in ALGORITHMS if name != "lstd"])
@pytest.mark.parametrize("step", [30, 1e300])
def test_a_diverged_run(algo, step):
    dual_step = step if "dual_step" in ALGORITHMS[algo].takes else None
    result = run(MC, algo=algo, step=step, dual_step=dual_step, epochs=30, code=4)
    assert not (result.folder / "weights.h5").exists()
    with h5py.File(result.folder / "last_iterate.h5") as file:
        assert np.isfinite(file["theta"]).all()
    assert "--step" in result["message"]
    assert len(result.log) >= 2
    for name in ("summary.json", "log.csv"):
        assert not {"nan", "inf", "infinity"} & set(
            (result.folder / name).read_text().lower().replace(",", " ").split()
        )


def test_nothing_is_overwritten_unasked():
    theta = run(MC, out="a").theta
    assert "--overwrite" in refusal("run", data=MC, out="a")
    refusal("run", data="missing.h5", out="a", overwrite=True)
    np.testing.assert_array_equal(Run("a").theta, theta)
    Path("a/notes.txt").write_text("mine")
    run(MC, out="a", overwrite=True, algo="td", step=99, code=4)
    assert not Path("a/weights.h5").exists()
    assert Path("a/notes.txt").read_text() == "mine"
    generate("baird", "b.h5")
    assert "--overwrite" in refusal("generate", "boyan", out="b.h5")


def test_init_beats_the_files_start():
    solved = run(MC)
    assert run(MC, algo="saga", init=solved.folder / "weights.h5")["epochs"] == 0
    baird = ROOT / "data" / "baird.h5"
    assert run(baird, algo="td", epochs=0).theta[6] == 10
    assert not run(baird, algo="td", init=run(baird).folder).theta.any()


def test_seeds():
    first, again, other = (run(MC, algo="saga", epochs=2, seed=seed).theta for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()


@pytest.mark.parametrize("problem", ["mountain-car", "boyan", "random-mdp", "baird"])
def test_generators_are_seeded(problem):
    first, again, other = (
        run(generate(problem, n=300, seed=seed), gamma=0.5)["checksum"] for seed in (1, 1, 2)
    )
    assert first == again != other
    assert "--tilings" in refusal("generate", "baird", out="a.h5", tilings=3)


def test_a_flag_beats_the_config_which_beats_the_default():
    lines = ["# Ünïcode", f"data = '{MC}'", "ALGO = 'svrg'", "max_epochs = 5", "dual-step = 0.01"]
    text = "\r\n".join([*lines, "seed = 3"])
    Path("a.toml").write_bytes(b"\xef\xbb\xbf" + text.encode())
    settings = run(None, config="a.toml", seed=0, epochs=2)["settings"]
    assert [settings[key] for key in ("algo", "dual_step", "seed", "epochs")] == [
        "svrg",
        0.01,
        0,
        2,
    ]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("stpe = 1", "Did you mean 'step'"),
        ("seed = 1.5", "'seed'"),
        ("gamma = true", "'gamma'"),
        ("gamma = 2", "'gamma'"),
        ("seed = [1, 2]", "pe sweep"),
        ("seed =", "line 1"),
        ("dual-step = 1\ndual_step = 2", "twice"),
    ],
)
def test_bad_configs(line, words):
    Path("a.toml").write_text(f"{line}\n")
    assert words in refusal("run", data=MC, config="a.toml")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(command):
    assert f"  pe {command} " in pe(command, "--help").stdout


def test_light_commands_stay_light():
    def without(*modules):
        return f"import sys; sys.modules.update(dict.fromkeys({modules}))"

    assert __version__ in in_process("--version", before=without("numpy", "h5py"))[0]
    assert "sweep" in in_process("--help", before=without("numpy", "h5py"))[0]
    assert "5000 rows" in in_process("inspect", MC, before=without("numba"))[0]
    assert (
        "converged" in in_process("run", data=MC, before=without("numba", "matplotlib", "dask"))[0]
    )


def test_a_terminal_gets_a_bar():
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    command = [sys.executable, "-m", "pe_cli", "run", "--data", MC, "--algo", "pdbg"]
    command += ["--epochs", "200000"]
    with subprocess.Popen(command, stderr=theirs, stdout=subprocess.DEVNULL) as process:
        os.close(theirs)  # so that reading fails, rather than waits, once the run has ended
        shown = b""
        while b"\rpdbg: " not in shown and (more := os.read(ours, 4096)):
            shown += more
        process.kill()
    assert b"\rpdbg: " in shown


def test_a_folder_in_format_1_still_opens(monkeypatch):
    """The stored folder was stopped at epoch 5. It must never be regenerated."""
    shutil.copytree(SAMPLES / "run-format-1", "old")
    flags = {"algo": "saga", "gamma": 0.99, "features": "tiles:tilings=4,bins=5,hash=50"}
    data = SAMPLES / "d4rl_v2.hdf5"
    pe("predict", run="old", data=data, out="values.csv")
    assert float(read_csv("values.csv")[0]["value"]) == pytest.approx(Run("old").value, rel=0.2)
    pe("plot", "old", out="a.png")
    resumed = run(data, out="old", resume=True, epochs=9, **flags)
    # It keeps the equal steps that it began with.
    monkeypatch.setattr("pe_cli.solvers.batch.balance.LEAST_UNEVENNESS", np.inf)
    np.testing.assert_allclose(resumed.theta, run(data, epochs=9, **flags).theta, rtol=1e-9)
