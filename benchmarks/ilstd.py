"""An iLSTD step, beside the paper's dense form and beside the first release."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numba import njit

from benchmarks.harness import (
    Bench,
    Process,
    faster,
    interleaved,
    ratio_heading,
    read_matrices,
    seconds,
)


@njit(fastmath={"reassoc", "contract"})
def paper_form(
    here: np.ndarray,
    there: np.ndarray,
    rewards: np.ndarray,
    discounts: np.ndarray,
    columns: np.ndarray,
    alpha: float,
) -> np.ndarray:
    """O(d + k²) a step: a dense M, stored by column, and a scan of μ."""
    theta, mu = np.zeros(len(columns)), np.zeros(len(columns))
    for t in range(len(rewards)):
        delta = rewards[t]
        for k in range(here.shape[1]):
            delta += discounts[t] * theta[there[t, k]] - theta[here[t, k]]
        for k in range(here.shape[1]):
            mu[here[t, k]] += delta
            for i in here[t]:
                columns[here[t, k], i] += 1
                columns[there[t, k], i] -= discounts[t]
        j, largest = 0, 0.0
        for i in range(len(mu)):
            if abs(mu[i]) > largest:
                j, largest = i, abs(mu[i])
        change = alpha * mu[j]
        theta[j] += change
        for i in range(len(mu)):
            mu[i] -= change * columns[j, i]
    return theta


def measure(bench: Bench) -> None:
    small, large = bench.car(2e5, 1e4), bench.car(2e5, 1e6)
    phi, following, rewards, discounts = read_matrices(small)
    indices = [each.indices.reshape(-1, 10).view(np.uint32) for each in (phi, following)]
    columns = np.empty((phi.shape[1],) * 2)

    def paper_step() -> float:
        columns[:] = 0
        return seconds(lambda: paper_form(*indices, rewards, discounts, columns, 1e-4)) / len(
            rewards
        )

    ours, paper = interleaved(partial(bench.step_seconds, small, algo="ilstd"), paper_step)
    ratio_heading()
    faster("`ilstd` step, n = 2e5, d = 1e4", ours, "the paper's form", paper)

    def step(command: Callable[..., Process], path: Path) -> float:
        summary = command(path, "--algo", "ilstd", "--threads", 1).summary
        return summary["solve_seconds"] / summary["steps"]

    for name, path in (("1e4", small), ("1e6", large)):
        contenders = (partial(step, each, path) for each in (bench.command, bench.released))
        ours, theirs = interleaved(*contenders, rounds=9)
        faster(f"`ilstd` step in a new process, d = {name}", ours, "release 0.1", theirs)
