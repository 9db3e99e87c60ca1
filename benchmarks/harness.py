"""Data, runs, interleaved timing and tables."""

import json
import os
import shutil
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

import pe_cli
from pe_cli import generators
from pe_cli.data.episodes import Episodes
from pe_cli.data.matrices import KHot
from pe_cli.objective.problem import Problem
from pe_cli.readers.dataset import Dataset
from pe_cli.readers.formats.roles import Needs
from pe_cli.readers.options import ReadOptions
from pe_cli.store.trajectories import write_trajectories

PE = str(Path(sys.executable).with_name("pe"))
ROOT = Path(__file__).parent.parent
FIRST_RELEASE, LAST_RELEASE = "08f1414", "3ed96e9"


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
            write_trajectories(path, generators.generate(problem, **options))
        return path

    def car(self, n: float, d: float, **options: Any) -> Path:
        """Mountain Car with ten tilings and about d features."""
        bins = round((d / 10) ** 0.5)
        return self.generate("mountain-car", n=int(n), tilings=10, bins=bins, **options)

    def run(self, path: Path, **flags: Any) -> dict[str, Any]:
        out = self.scratch / "run"
        flags = {"threads": 1, "check": False} | flags
        return pe_cli.evaluate(path, out=out, overwrite=True, **flags).summary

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

    def released(self, data: object, *flags: object, commit: str = FIRST_RELEASE) -> Process:
        """`command`, by an earlier release. It needs a clone with its history."""
        out = self.scratch / "run"
        shutil.rmtree(out, ignore_errors=True)
        arguments = ("-m", "pe_cli", "run", "--data", data, "--out", out, "--json", *flags)
        return self.released_python(*arguments, commit=commit)

    def released_python(self, *arguments: object, commit: str = FIRST_RELEASE) -> Process:
        if not (source := self.data / "releases" / commit).exists():
            source.mkdir(parents=True)
            archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit])
            subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
        path = f"{source}{os.pathsep}{source / 'kernels'}"
        return process(sys.executable, "-P", *arguments, env={"PYTHONPATH": path})


def process(*command: object, env: dict[str, str] | None = None) -> Process:
    # A child's peak starts from its parent's, so a small launcher stands between.
    launcher = (
        "import os, sys, time; start = time.perf_counter(); "
        "_, code, use = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0); "
        "print(time.perf_counter() - start, use.ru_maxrss * 1024); sys.exit(code not in (0, 3 << "
        "8))"
    )
    arguments = [sys.executable, "-S", "-c", launcher, *map(str, command)]
    done = subprocess.run(arguments, env=os.environ | (env or {}), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    output, _, last = done.stdout.rstrip().rpartition("\n")
    return Process(float(last.split()[0]), int(last.split()[1]), output)


def read_episodes(data: Any, with_actions: bool = False) -> Episodes:
    dataset = Dataset.of(data, ReadOptions(), Needs(actions=with_actions))
    return dataset.read(dataset.header()[0])


def load_problem(path: Path) -> Problem:
    episodes = read_episodes(path)
    return Problem(episodes, episodes.discount(None))


def read_matrices(path: Path) -> tuple[Any, Any, np.ndarray, np.ndarray]:
    """Φ and Φ', dense or CSR, the rewards and the discounts, as a peer would hold them."""
    with h5py.File(path) as file:
        if "features" in file:
            phi, following = file["features"][()], file["next_features"][()]
        else:
            width = int(file.attrs["n_features"])
            names = ("feature_indices", "next_feature_indices")
            phi, following = (KHot(file[name][()], width).csr() for name in names)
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
    print()  # or Markdown joins this table to the one before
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
    heading("work", "pe", "beside", "its time", "ratio")


def faster(work: str, ours: float, peer: str, theirs: float) -> None:
    row(work, duration(ours), peer, duration(theirs), f"{theirs / ours:.3g}× faster")


def within(work: str, ours: float, peer: str, theirs: float) -> None:
    row(work, duration(ours), peer, duration(theirs), f"{ours / theirs:.3g}× its time")
