"""Time and memory as the data grows."""

from pathlib import Path

import h5py
import numpy as np

from benchmarks.harness import Bench, duration, heading, row
from pe_cli.system.machine import format_bytes


def measure(bench: Bench) -> None:
    heading("work", "time", "peak memory")
    costs = []
    for n in (1e6, 1e7):
        done = bench.command(bench.car(n, 1e6), "--algo", "saga", "--epochs", 5, "--threads", 1)
        costs.append((done.summary["solve_seconds"] / done.summary["passes"], done.peak_bytes))
        size = f"`saga`, n = {n:.0e}, d = 1e6".replace("e+0", "e")
        row(size, f"{duration(costs[-1][0])} a pass", format_bytes(done.peak_bytes))
    row(
        "from the first to the second",
        *(f"{b / a:.1f}×" for a, b in zip(*costs, strict=True)),
    )

    path = bench.car(2e7, 1e4)
    streamed = bench.command(path, "--algo", "lstd")
    theta = bench.theta()
    row(
        "streamed `lstd`, n = 2e7, d = 1e4",
        duration(streamed.seconds),
        format_bytes(streamed.peak_bytes),
    )
    whole = bench.command(path, "--algo", "lstd", "--chunk-rows", 20_000_000)
    difference = np.abs(theta - bench.theta()).max() / np.abs(theta).max()
    row("the same in one chunk", duration(whole.seconds), format_bytes(whole.peak_bytes))

    print(f"\nThe streamed weights differ from those of one chunk by {difference:.0e}, relatively.")


def locomotion(bench: Bench, n: int = 10**6) -> Path:
    """Episodes of 1000 steps of a noisy linear system, stored as D4RL stores HalfCheetah."""
    rng, states = np.random.default_rng(0), np.empty((1001, 1000, 17), np.float32)
    rotation = _rotation(rng)
    states[0] = rng.normal(size=(1000, 17))
    for t in range(1000):
        states[t + 1] = states[t] @ rotation + rng.normal(0, 0.3, (1000, 17))
    here, there = (
        part.transpose(1, 0, 2).reshape(-1, 17)[:n] for part in (states[:-1], states[1:])
    )
    with h5py.File(path := bench.scratch / "locomotion.hdf5", "w") as file:
        file.update(
            observations=here, next_observations=there, rewards=here[:, 8] - here[:, 0] ** 2
        )
        file.update(terminals=np.zeros(n, bool), timeouts=np.arange(n) % 1000 == 999)
    return path


def locomotion_values(states: np.ndarray, gamma: float) -> np.ndarray:
    """Exact, from the mean and the variance of each later state."""
    rotation, means = _rotation(np.random.default_rng(0)), states.astype(float)
    values, variance = np.zeros(len(states)), 0.0
    for step in range(2000):
        values += gamma**step * (means[:, 8] - means[:, 0] ** 2 - variance)
        means, variance = means @ rotation, 0.95**2 * variance + 0.3**2
    return values


def _rotation(rng: np.random.Generator) -> np.ndarray:
    return 0.95 * np.linalg.qr(rng.normal(size=(17, 17)))[0]
