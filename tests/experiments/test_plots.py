"""compare and plot, and the configs that reproduce the papers."""

import importlib.util
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pe_cli.commands.sweep_config import read_plan
from pe_cli.experiments.curves.series import over_seeds
from pe_cli.experiments.sweeps.plan import named_cells
from pe_cli.experiments.sweeps.sweep import sweep
from pe_cli.report.figures.style import COLOURS
from pe_cli.solvers.registry import ALGORITHMS
from support import MC, ROOT, Run, generate, is_drawn, pe, refusal, run

SWEEPS = [
    path for path in sorted((ROOT / "configs").glob("*.toml")) if "pe sweep" in path.read_text()
]


def test_compare_ranks_and_draws():
    output = pe(
        "compare", data=MC, algos="td,pdbg,SAGA,lstd", max_epochs=50, out="a", code=3
    ).stdout
    ranked = [line.split()[1] for line in output.splitlines()[1:5]]
    gaps = [Run(f"a/{algo}")["gap"] for algo in ranked]
    assert ranked[0] == "lstd"
    assert gaps == sorted(gaps)
    assert Run("a/td")["epochs"] == 50
    assert Path("a/compare.png").read_bytes().startswith(b"\x89PNG")
    assert "--overwrite" in refusal("compare", data=MC, out="a")
    assert "--reg" in refusal("compare", data=MC, algos="saga,td", reg=0.1, out="b")
    assert "no such file" in refusal("compare", data="absent.h5", out="b")
    assert not Path("b").exists()


@pytest.mark.parametrize(
    ("suffix", "magic"), [("png", b"\x89PNG"), ("SVG", b"<?xml"), ("pdf", b"%PDF")]
)
def test_formats(suffix, magic):
    pe("plot", run(MC, algo="td").folder, out=f"a.{suffix}")
    assert Path(f"a.{suffix}").read_bytes().startswith(magic)


def test_seeds_merge_diverged_runs_show_and_text_stays_text():
    name = r"$\frac{a$ <b>.h5"
    shutil.copy(MC, name)
    folders = [run(name, algo="saga", epochs=5, seed=seed).folder for seed in range(3)]
    folders.append(run(name, algo="td", step=1e9, code=4).folder)
    pe("plot", *folders, out="a.svg", x="passes")
    drawn = Path("a.svg").read_text()
    assert drawn.count(">saga<") == 1
    assert "td (diverged)" in drawn
    assert r"$\frac{a$ &lt;b&gt;.h5" in drawn
    assert COLOURS["saga"].lower() in drawn


def test_each_algorithm_has_its_own_colour():
    assert len({COLOURS[name] for name in ALGORITHMS}) == len(ALGORITHMS)


def test_the_mean_and_spread_over_seeds():
    curves = [
        (np.array([0, 1, 2]), np.array([1, 1e-2, 1e-4])),
        (np.array([0, 1]), np.array([1, 1e-6])),
    ]
    expected = [[0, 1, 2], [1, 1e-4, 1e-5], [1, 1e-6, 1e-6], [1, 1e-2, 1e-4]]
    np.testing.assert_allclose(over_seeds(curves), expected)


def test_the_value_surface():
    pe("plot", run(MC).folder, surface=True, out="a.svg")
    assert "observations[1]" in Path("a.svg").read_text()
    assert "two-dimensional" in refusal(
        "plot", run(generate("boyan")).folder, surface=True, out="b.png"
    )


def test_bad_plots(monkeypatch):
    folder = run(MC).folder
    assert ".png" in refusal("plot", folder, out="a.gif")
    assert "summary.json" in refusal("plot", ".", out="a.png")
    assert "--log-every" in refusal("plot", folder, x="episodes", out="a.png")
    Path("ranked").mkdir()
    Path("ranked/ranking.json").touch()
    assert "holds a ranking" in refusal("plot", "ranked", out="a.png")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert "pe-cli[plot]" in refusal("plot", folder, out="a.png")
    assert not list(Path().glob("a.*"))


@pytest.mark.parametrize("path", SWEEPS, ids=lambda path: path.stem)
def test_each_sweep_config_in_miniature(path):
    plan = read_plan(path)
    # Each number of tilings has kernels of its own, and most tests use three.
    limits = {"generate.n": 400, "generate.episodes": 6, "generate.tilings": 3, "epochs": 2}
    small = (
        {
            name: min(value, limits[name]) if name in limits else value
            for name, value in cell.flags.items()
        }
        for cell in plan.cells
    )
    # Of each search, the first cell and the one with automatic steps.
    searches = {}
    for flags in small:
        flags.pop("seed", None)
        shared = {name: value for name, value in flags.items() if name not in plan.tune}
        searches.setdefault(repr(shared), [flags, shared])
    cells = named_cells(flags for pair in searches.values() for flags in pair)
    results, code = sweep(replace(plan, cells=cells), Path("a"), 1, (0, 1), None, False)
    assert code == 0
    assert {result.flags["algo"] for result in results} == {
        cell.flags["algo"] for cell in plan.cells
    }
    assert plan.drawings
    assert all(is_drawn(Path("a", drawing.out)) for drawing in plan.drawings)


def test_the_run_config():
    shutil.copytree(ROOT / "data", "data")
    assert run(None, config=ROOT / "configs" / "saga.toml")["status"] == "converged"
