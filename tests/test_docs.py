"""The docs' examples run as written."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import h5py
import pytest

from pe_cli.commands.run import run as run_command
from support import ROOT, SAMPLES, Run, is_drawn, pe, read_csv, write

DOCS = ROOT / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def shell(script, **env):
    done = subprocess.run(
        ["bash", "-ec", script], env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def commands(*scripts):
    """For lines that need no shell. One process spares each its imports."""
    lines = "".join(scripts).replace("\\\n", "").splitlines()
    words = filter(None, (shlex.split(line, comments=True) for line in lines))
    return [pe(*arguments).stdout for _, *arguments in words]


@pytest.fixture(autouse=True)
def checkout():
    for folder in ("data", "configs"):
        shutil.copytree(ROOT / folder, folder)


def test_file_format():
    subprocess.run([sys.executable, "-c", *blocks("file-format.md", "python")], check=True)
    commands(*blocks("file-format.md", "sh"))
    assert Run(*Path("runs").iterdir()).value == pytest.approx(0.5)


def test_your_data(minari):
    shutil.copytree(minari / "cartpole-v0", "cartpole-v0")
    shutil.copy(SAMPLES / "robomimic_done2.hdf5", "demos.hdf5")
    shutil.copy(SAMPLES / "d4rl_v2.hdf5", "d4rl.hdf5")
    output = "".join(commands(*blocks("your-data.md", "sh")))
    assert output.count("\nvalue: ") == 4
    assert len(read_csv("values.csv")) == 330


def test_values():
    assert "over 50 steps" in "".join(commands(*blocks("values.md", "sh")))
    assert is_drawn("fit.png")


def test_improving(capsys):
    assert "the gain is real" in "".join(commands(*blocks("improving.md", "sh")))
    exec(*blocks("improving.md", "python"), {})
    assert capsys.readouterr().out.endswith("2\n")
    assert {"action", "p_0", "q_2"} <= read_csv("actions.csv")[0].keys()


def test_policies():
    with h5py.File(shutil.copy(SAMPLES / "d4rl_v2.hdf5", "d4rl.hdf5")) as file:
        write("target.h5", {"log_probs": file["infos/action_log_probs"][()] - 0.001})
    output = "".join(commands(*blocks("policies.md", "sh"), blocks("giving-a-policy.md", "sh")[0]))
    assert "balance, beyond doubt" in output
    assert "effective sample size" in output
    assert float(re.search(r"\nbalance +(\S+)", output)[1]) > 99  # it never falls


def test_python(capsys):
    exec("".join(blocks("python.md", "python")), {})
    assert "surely beats" in capsys.readouterr().out


def test_command_line():
    output = shell("".join(blocks("command-line.md", "sh")))
    assert "status:   converged" in output
    assert '"status": "converged"' in output
    page = (DOCS / "command-line.md").read_text()
    flags = [each.opts[0] for each in run_command.params if isinstance(each, click.Option)]
    assert [flag for flag in flags if f"`{flag}" not in page] == []


def test_experiments_and_the_job_array():
    Path("grid.toml").write_text(*blocks("experiments.md", "toml"))
    commands(*blocks("experiments.md", "sh"))
    for task in "0123":
        shell(*blocks("clusters.md", "bash"), SLURM_ARRAY_TASK_ID=task, SLURM_CPUS_PER_TASK="1")
    local, array = (read_csv(f"results/{name}/results.csv") for name in ("grid", "array"))
    assert len(local) == 24
    assert [row["gap"] for row in array] == [row["gap"] for row in local]
    assert Path("rmse.pdf").read_bytes().startswith(b"%PDF")
    assert all(
        map(is_drawn, ("values.png", "results/array/gap.png", "results/compare/compare.png"))
    )


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *DOCS.glob("*.md")):
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
