"""Default flags on a suite of problems, and automatic steps beside the best of a grid."""

import math
from collections import defaultdict
from itertools import product
from operator import itemgetter
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import h5py
import numpy as np

from benchmarks.harness import ROOT, Bench, duration, heading, read_matrices, row
from pe_cli.solvers.registry import ALGORITHMS

# Each is a generator, its options, and flags. `scale` multiplies the features.
SUITE: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    "car": ("mountain-car", {}, {}),
    "car, n = 2e4, γ = 0.99": ("mountain-car", {"n": 20000, "gamma": 0.99}, {}),
    "car, γ = 1": ("mountain-car", {"gamma": 1.0}, {}),
    "car cut at 100 steps, γ = 0.9": ("mountain-car", {"max_steps": 100, "gamma": 0.9}, {}),
    "car, 8 tilings hashed to 256": ("mountain-car", {"n": 10000, "tilings": 8, "hash": 256}, {}),
    "car, ρ = 1e-3": ("mountain-car", {}, {"reg": 1e-3}),
    "car, λ = 0.8": ("mountain-car", {}, {"lam": 0.8}),
    "car, off-policy, λ = 0.5": (
        "mountain-car",
        {"n": 10000, "target_epsilon": 0.05},
        {"lam": 0.5},
    ),
    "Boyan 12": ("boyan", {}, {}),
    "Boyan 100 × 1e-3": ("boyan", {"states": 100, "scale": 1e-3}, {}),
    "Boyan 100, λ = 0.9": ("boyan", {"states": 100}, {"lam": 0.9}),
    "Boyan 400": ("boyan", {"states": 400, "episodes": 70}, {}),
    "MDP × 1e3": ("random-mdp", {"scale": 1e3}, {}),
    "MDP, ρ = 0.1": ("random-mdp", {}, {"reg": 0.1}),
    "MDP, off-policy, d = 51": ("random-mdp", {"n": 10000, "features": 50, "off_policy": True}, {}),
    "Baird": ("baird", {}, {}),
}
LARGE: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    "car, n = 1e6, d = 1e5": ("mountain-car", {"n": 10**6, "tilings": 10, "bins": 100}, {}),
    "car, n = 2e5, d = 25000, λ = 0.8": (
        "mountain-car",
        {"n": 200000, "tilings": 10, "bins": 50},
        {"lam": 0.8},
    ),
    "car, n = 2e5, d = 25000, ρ = 1e-6": (
        "mountain-car",
        {"n": 200000, "tilings": 10, "bins": 50},
        {"reg": 1e-6},
    ),
    "car, n = 2e5, d = 25000, cut at 100 steps, γ = 0.99": (
        "mountain-car",
        {"n": 200000, "tilings": 10, "bins": 50, "max_steps": 100, "gamma": 0.99},
        {},
    ),
    "car, n = 2e5, hashed to 16384, off-policy": (
        "mountain-car",
        {"n": 200000, "tilings": 10, "bins": 100, "hash": 16384, "target_epsilon": 0.02},
        {},
    ),
}
# The grid: these multiples of the equal steps that release 0.1 settles on, to bracket the best.
MULTIPLES = (0.25, 0.5, 1, 2, 4)
# On the large problems the iterative batch methods are only checked for stability, this long.
LARGE_EPOCHS = 30


def measure(bench: Bench) -> None:
    heading(
        "problem",
        "`auto`",
        "`svrg-aa`",
        *("`saga`", "release 0.1", "best cell", "`svrg`", "release 0.1", "best cell"),
        "largest gap",
        "diverged",
    )
    ratios: dict[str, list[float]] = defaultdict(list)
    seconds: dict[str, list[float]] = {}
    for name, (problem, options, flags) in SUITE.items():
        path, runs, gaps = _file(bench, problem, options), {}, []
        true_gap = _dense_gap(path, **flags)
        for algo in _algorithms(flags):
            runs[algo] = bench.run(
                path, algo=algo, **flags, max_seconds=5 if algo == "pdbg" else None
            )
            if algo in ("lstd", "svrg-aa", "saga", "svrg"):
                assert runs[algo]["status"] == "converged", (name, algo)
                gaps.append(true_gap(bench.theta()))
            if runs[algo]["status"] == "converged":
                seconds.setdefault(algo, []).append(
                    runs[algo]["solve_seconds"] / runs["lstd"]["solve_seconds"]
                )
        counts = [runs["svrg-aa"]["passes"]]
        for algo in ("saga", "svrg"):
            ours, theirs = _beside_release(bench, path, algo, flags)
            counts += [ours["passes"], theirs["passes"], _best_cell(bench, path, theirs, flags)]
            group = f"{algo} on {'tiles' if problem == 'mountain-car' else 'dense features'}"
            ratios[f"{group}, the best cell's passes"].append(counts[-1] / ours["passes"])
            for key in ("passes", "solve_seconds"):
                ratios[f"{group}, release 0.1's {key}"].append(theirs[key] / ours[key])
        row(
            name,
            duration(runs["lstd"]["solve_seconds"]),
            *map(round, counts),
            f"{max(gaps):.1e}",
            _diverged(runs),
        )
    print("\nOver the automatic run's (geometric mean, least):")
    for name, each in ratios.items():
        print(f"{name}: {geometric_mean(each):.2f}, {min(each):.2f}")
    summary = bench.run(ROOT / "data" / "mc.h5", algo="pdbg")
    print(f"pdbg on data/mc.h5: {summary['status']} after {summary['epochs']} epochs")
    print("Seconds over auto's where converged (geometric mean, least, problems):")
    print(
        ", ".join(
            f"{algo} {geometric_mean(s):.1f} {min(s):.1f} {len(s)}" for algo, s in seconds.items()
        ),
        "\n",
    )

    heading("problem", "`auto`", "route", "residual", "diverged")
    for name, (problem, options, flags) in LARGE.items():
        path, runs = _file(bench, problem, options), {}
        for algo in _algorithms(flags):
            is_long = algo != "lstd" and not ALGORITHMS[algo].is_online
            runs[algo] = bench.run(
                path, algo=algo, threads=2, **flags, epochs=LARGE_EPOCHS if is_long else None
            )
        auto = runs["lstd"]
        assert auto["status"] == "converged", name
        row(
            name,
            duration(auto["solve_seconds"]),
            auto["route"],
            f"{auto['residual']:.0e}",
            _diverged(runs),
        )


def _algorithms(flags: dict[str, Any]) -> list[str]:
    return [name for name, each in ALGORITHMS.items() if "reg" in each.takes or "reg" not in flags]


def _diverged(runs: dict[str, dict[str, Any]]) -> str:
    return ", ".join(
        f"`{algo}`" for algo, summary in runs.items() if summary["status"] == "diverged"
    )


def _file(bench: Bench, problem: str, options: dict[str, Any]) -> Path:
    path = bench.generate(
        problem, **{name: each for name, each in options.items() if name != "scale"}
    )
    if "scale" not in options:
        return path
    with h5py.File(path) as source, h5py.File(scaled := bench.scratch / "scaled.h5", "w") as file:
        file.attrs.update(source.attrs)
        file.update({name: source[name][()] for name in ("rewards", "terminals", "timeouts")})
        file.update(
            {name: source[name][()] * options["scale"] for name in ("features", "next_features")}
        )
    return scaled


def _beside_release(bench: Bench, path: Path, algo: str, flags: dict[str, Any]) -> list[Any]:
    """The summary of each side's quicker turn."""
    names = {"lam": "--lambda", "reg": "--reg"}
    given = [part for name, value in flags.items() for part in (names[name], value)]
    arguments = path, "--algo", algo, "--threads", 1, *given
    turns = [[run(*arguments).summary for run in (bench.command, bench.released)] for _ in range(2)]
    return [min(own, key=itemgetter("solve_seconds")) for own in zip(*turns, strict=True)]


def _best_cell(bench: Bench, path: Path, automatic: dict[str, Any], flags: dict[str, Any]) -> float:
    """A cell is cut off once it has lost to the best so far."""
    best, settings = math.inf, automatic["settings"]
    epochs = 3 * automatic["epochs"]
    for a, b in sorted(product(MULTIPLES, repeat=2), key=lambda cell: np.abs(np.log(cell)).sum()):
        steps = {"step": a * settings["step"], "dual_step": b * settings["dual_step"]}
        cell = bench.run(path, algo=automatic["algo"], max_epochs=epochs, **steps, **flags)
        if cell["status"] == "converged":
            best, epochs = min(best, cell["passes"]), cell["epochs"]
    return best


def _dense_gap(path: Path, lam: float = 0.0, reg: float = 0.0) -> Any:
    """The gap from plain NumPy, with none of pe's code."""
    phi, following, rewards, discounts = read_matrices(path)
    phi, following = (
        each if isinstance(each, np.ndarray) else each.toarray() for each in (phi, following)
    )
    n, d = phi.shape
    with h5py.File(path) as file:
        ratios = file["ratios"][()] if "ratios" in file else np.ones(n)
        decays = lam * discounts * ratios * ~file["timeouts"][()]
        start = file["initial_theta"][()] if "initial_theta" in file else np.zeros(d)
    traces = phi.copy()
    for t in range(1, n):
        traces[t] += decays[t - 1] * traces[t - 1]
    values, vectors = np.linalg.eigh(phi.T @ phi / n)
    values, vectors = values[values > 1e-12 * values[-1]], vectors[:, values > 1e-12 * values[-1]]
    weighted = (vectors / np.sqrt(values)).T @ (ratios * traces.T) / n
    u = phi - discounts[:, None] * (following @ vectors @ vectors.T)
    matrix, target = (
        np.vstack([weighted @ u, np.sqrt(reg) * np.eye(d)]),
        np.append(weighted @ rewards, np.zeros(d)),
    )
    best = np.linalg.lstsq(matrix, target, rcond=1e-10)[0]
    return lambda theta: (
        np.sum((matrix @ (theta - best)) ** 2) / np.sum((matrix @ (start - best)) ** 2)
    )
