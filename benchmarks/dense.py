"""Many dense rows: the preconditioned route's time, and its state values."""

from functools import partial
from operator import attrgetter
from pathlib import Path

import h5py
import numpy as np
from threadpoolctl import threadpool_limits

import pe_cli
from benchmarks.growth import locomotion, locomotion_values
from benchmarks.harness import LAST_RELEASE, Bench, interleaved, ratio_heading, seconds, within

ROWS, BLOCK_ROWS = 400_000, 20_000


def measure(bench: Bench) -> None:
    ratio_heading()
    path, flags = locomotion(bench, ROWS), ("--gamma", 0.99)
    for spec in ("kernel:centers=2000", "fourier:terms=2000"):
        run = partial(bench.command, path, *flags, "--features", spec)
        first = run()
        phi = np.random.default_rng(0).random((BLOCK_ROWS, first.summary["d"]))
        ours, symmetric, general = interleaved(
            lambda run=run: run().seconds,
            partial(_product_seconds, phi, phi),
            partial(_product_seconds, phi, phi.copy()),
            rounds=3,
        )
        work = f"`{spec}`, n = 4e5, in {first.peak_bytes / 1e6:.0f} MB"
        within(work, ours, "ΦᵀΦ as a general product", general)
        within(work, ours, "ΦᵀΦ by its symmetry", symmetric)
        if spec.startswith("kernel"):
            assembled = bench.released(path, *flags, "--features", spec, commit=LAST_RELEASE)
            within(work, ours, "release 0.2", assembled.seconds)

    path = locomotion(bench)
    runs = {"pe": bench.command, "release": partial(bench.released, commit=LAST_RELEASE)}
    best, errors = {}, {}
    for name, command in runs.items():
        turns = (command(path, *flags) for _ in range(3 if name == "pe" else 1))
        best[name] = min(turns, key=attrgetter("seconds"))
        errors[name] = _error_of_locomotion(bench, path)
    work = f"default, n = 1e6, 17 dimensions, in {best['pe'].peak_bytes / 1e6:.0f} MB"
    within(work, best["pe"].seconds, "release 0.2", best["release"].seconds)
    print(f"\nIts state values' RMS error is {errors['pe']:.3g}, and was {errors['release']:.3g}.")


def _product_seconds(left: np.ndarray, right: np.ndarray) -> float:
    """On two threads. One block of the rows stands for all, since they would fill 7 GB."""
    with threadpool_limits(2):
        return seconds(lambda: left.T @ right) * ROWS / BLOCK_ROWS


def _error_of_locomotion(bench: Bench, path: Path) -> float:
    with h5py.File(path) as file:
        states = file["observations"][::199]
    errors = pe_cli.load(bench.scratch / "run").predict(states) - locomotion_values(states, 0.99)
    return float(np.sqrt(np.mean(errors**2)))
