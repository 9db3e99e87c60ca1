"""An iLSTD step, beside itself at a larger d and beside the paper's dense form."""

from functools import partial

import numpy as np
from numba import njit

from benchmarks.harness import (
    Bench,
    faster,
    interleaved,
    ratio_heading,
    read_matrices,
    seconds,
    within,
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

    step = partial(bench.step_seconds, algo="ilstd")
    ours, wide, paper = interleaved(partial(step, small), partial(step, large), paper_step)
    ratio_heading()
    within("`ilstd` step, n = 2e5, d = 1e6", wide, "itself at d = 1e4", ours)
    faster("`ilstd` step, n = 2e5, d = 1e4", ours, "the paper's form", paper)
