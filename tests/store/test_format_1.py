"""What the first release wrote still opens, predicts and resumes.

The archive has that release's own finished runs, and the same runs stopped early.
"""

import json
import os
from pathlib import Path

import pytest

import pe_cli
from support import Run, pe, read_csv

RUNS = ("saga", "chosen", "holdout", "ilstd", "krylov")


@pytest.fixture(autouse=True)
def released(unpack, in_empty_folder):
    os.chdir(unpack("format-1.tar.xz"))


@pytest.mark.parametrize("name", RUNS)
def test_runs_open_predict_and_resume(name):
    flags = json.loads(Path("flags.json").read_text())[name]
    finished = Run(f"{name}-whole")
    assert pe_cli.load(finished.folder).value.estimate == finished.value
    assert "value:" in str(pe_cli.load(finished.folder))
    pe("predict", run=finished.folder, data="states.h5", out="values.csv")
    ours, theirs = (
        [float(row["value"]) for row in read_csv(path)] for path in ("values.csv", f"{name}.csv")
    )
    assert ours == pytest.approx(theirs, rel=1e-12)

    stopped = Run(f"{name}-part")
    begun = stopped.log[:-1]
    pe("run", *flags, out=stopped.folder, resume=True)
    resumed = Run(stopped.folder)
    assert resumed.log[: len(begun)] == begun
    # Another CPU rounds otherwise, and a large solve now goes on until its values settle.
    assert resumed.theta == pytest.approx(finished.theta, abs=1e-2 if name == "krylov" else 1e-6)
    pe("run", *flags, out=finished.folder, resume=True)
    assert Run(finished.folder).value == pytest.approx(finished.value, rel=1e-4)


def test_a_sweep_is_drawn_and_extended():
    before = read_csv("sweep/results.csv")
    pe("plot", "sweep", out="again.png")
    grid = Path("grid.toml")
    grid.write_text(grid.read_text().replace("seed = [0, 1]", "seed = [0, 1, 2]"))
    pe("sweep", grid, out="sweep", jobs=1)
    after = {row["run"]: row["solve_seconds"] for row in read_csv("sweep/results.csv")}
    assert len(after) == 6
    assert all(after[row["run"]] == row["solve_seconds"] for row in before)
