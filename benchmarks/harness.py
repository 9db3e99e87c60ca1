"""Data, runs, interleaved timing and tables."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy import sparse

from pe_cli.api.runs import run
from pe_cli.api.settings import RunSettings
from pe_cli.data.episodes import open_dataset
from pe_cli.data.matrices import KHot
from pe_cli.generators import generate_file
from pe_cli.objective.problem import Problem
from pe_cli.readers.options import DataOptions

PE = str(Path(sys.executable).with_name("pe"))


@dataclass(frozen=True)
class Process:
    seconds: float
    peak_bytes: int
    output: str

    @property
    def summary(self) -> dict[str, Any]:
        return json.loads(self.output)


@dataclass(frozen=True)
class Bench:
    data: Path
    scratch: Path

    def generate(self, problem: str, **options: Any) -> Path:
        options = {"seed": 0} | options
        name = "-".join([problem, *(f"{key}{value}" for key, value in options.items())])
        if not (path := self.data / f"{name}.h5").exists():
            self.data.mkdir(parents=True, exist_ok=True)
            generate_file(problem, path, options)
        return path

    def car(self, n: float, d: float, **options: Any) -> Path:
        """Mountain Car with ten tilings and about d features."""
        bins = round((d / 10) ** 0.5)
        return self.generate("mountain-car", n=int(n), tilings=10, bins=bins, **options)

    def run(self, path: Path, **flags: Any) -> dict[str, Any]:
        settings = RunSettings((str(path),), **{"threads": 1} | flags)
        return run(settings, self.scratch / "run", overwrite=True, in_sweep=True)

    def step_seconds(self, path: Path, **flags: Any) -> float:
        summary = self.run(path, **flags)
        assert summary["status"] == "finished", summary["message"]
        return summary["solve_seconds"] / summary["steps"]

    def theta(self) -> np.ndarray:
        """Of the last run."""
        with h5py.File(self.scratch / "run" / "weights.h5") as file:
            return file["theta"][()]

    def command(self, data: object, *flags: object, env: dict[str, str] | None = None) -> Process:
        out = self.scratch / "run"
        return process(
            PE, "run", "--data", data, "--out", out, "--overwrite", "--json", *flags, env=env
        )


def process(*command: object, env: dict[str, str] | None = None) -> Process:
    # A child's peak starts from its parent's, so a small launcher stands between.
    launcher = (
        "import os, sys, time; start = time.perf_counter(); "
        "_, code, use = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0); "
        "print(time.perf_counter() - start, use.ru_maxrss * 1024); sys.exit(bool(code))"
    )
    arguments = [sys.executable, "-S", "-c", launcher, *map(str, command)]
    done = subprocess.run(arguments, env=os.environ | (env or {}), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    output, _, last = done.stdout.rstrip().rpartition("\n")
    return Process(float(last.split()[0]), int(last.split()[1]), output)


def load_problem(path: Path) -> Problem:
    dataset = open_dataset(DataOptions((str(path),)))
    return Problem(dataset, dataset.discount(None), 0.0, 0.0, None)


def read_matrices(path: Path) -> tuple[Any, Any, np.ndarray, np.ndarray]:
    """Φ and Φ', dense or CSR, the rewards and the discounts, as a peer would hold them."""
    with h5py.File(path) as file:
        if "features" in file:
            phi, following = file["features"][()], file["next_features"][()]
        else:
            width = int(file.attrs["n_features"])
            names = ("feature_indices", "next_feature_indices")
            phi, following = (KHot(file[name][()], width).tocsr() for name in names)
        return phi, following, file["rewards"][()], file.attrs["gamma"] * ~file["terminals"][()]


def scipy_a_and_b(
    phi: Any, following: Any, rewards: np.ndarray, discounts: np.ndarray
) -> tuple[Any, Any]:
    scaled = (
        sparse.diags_array(discounts) @ following
        if sparse.issparse(phi)
        else discounts[:, None] * following
    )
    return phi.T @ (phi - scaled), phi.T @ rewards


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def interleaved(*contenders: Callable[[], float], rounds: int = 5) -> list[float]:
    """Each contender's median, taking turns so that a noisy machine slows them alike."""
    times = [[contender() for contender in contenders] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def heading(*cells: str) -> None:
    row(*cells)
    print("|" + "---|" * len(cells))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def duration(value: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if value >= size:
            return f"{value / size:.3g} {unit}"
    return f"{value * 1e9:.3g} ns"


def ratio_heading() -> None:
    heading("work", "pe", "beside", "its time", "ratio", "target", "met")


def faster(work: str, ours: float, peer: str, theirs: float, target: float) -> None:
    ratio, met = theirs / ours, "yes" if theirs / ours >= target else "**no**"
    row(work, duration(ours), peer, duration(theirs), f"{ratio:.3g}× faster", f"≥ {target:g}×", met)


def within(work: str, ours: float, peer: str, theirs: float, target: float) -> None:
    ratio, met = ours / theirs, "yes" if ours / theirs <= target else "**no**"
    row(
        work,
        duration(ours),
        peer,
        duration(theirs),
        f"{ratio:.3g}× its time",
        f"≤ {target:g}×",
        met,
    )
