"""One stochastic step, on one thread, beside scikit-learn, the memory floor and NumPy."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from sklearn.linear_model import Ridge

from benchmarks.harness import (
    Bench,
    faster,
    interleaved,
    load_problem,
    ratio_heading,
    read_matrices,
    seconds,
    within,
)
from pe_kernels.jit import kernel
from pe_kernels.layout import Rows
from pe_kernels.matrix import scatter
from pe_kernels.simd import at, pack
from pe_kernels.transition import look_ahead

STEPS = 10_000_000


@kernel
def touch(rows: Rows, order: np.ndarray, weights: np.ndarray) -> None:
    """The floor: read each row and add to its weights once, with the same prefetching."""
    amount = pack((1.0, 1.0, 1.0, 1.0))
    for step in range(len(order)):
        look_ahead(rows, None, order, step, weights, 4)
        t = at(order, step)
        scatter(rows.states, t, weights, amount)
        scatter(rows.states, at(rows.successors, t), weights, amount)


def measure(bench: Bench) -> None:
    ratio_heading()
    cases = {
        "n = 2e5, d = 1e3": bench.car(2e5, 1e3),
        "n = 1e6, d = 1e6": bench.car(1e6, 1e6),
        "dense, n = 2e4, d = 201": bench.generate("random-mdp"),
    }
    for name, path in cases.items():
        phi, _, rewards, _ = read_matrices(path)
        epochs = min(STEPS // len(rewards), 100)
        *ours, peer, floor = interleaved(
            partial(bench.step_seconds, path, algo="saga", epochs=epochs),
            partial(bench.step_seconds, path, algo="svrg", epochs=epochs // 2),
            partial(_scikit_step, phi, rewards, max(3, epochs // 5)),
            _floor(path),
        )
        for algo, step in zip(("saga", "svrg"), ours, strict=True):
            faster(f"`{algo}` step, {name}", step, "scikit-learn", peer)
            within(f"`{algo}` step, {name}", step, "the floor", floor)

    saga = partial(bench.step_seconds, algo="saga", epochs=10)
    wide, narrow = interleaved(*(partial(saga, bench.car(1e6, d)) for d in (1e6, 1e3)), rounds=3)
    within("`saga` step, n = 1e6, d = 1e6", wide, "itself at d = 1e3", narrow)

    path = bench.car(2e5, 300, hash=300)
    for algo in ("td", "gtd2", "tdc"):
        ours, peer = interleaved(
            partial(bench.step_seconds, path, algo=algo), _numpy_loop(path, algo)
        )
        faster(f"`{algo}` step, n = 2e5, d = 300", ours, "a NumPy loop", peer)


def _scikit_step(phi: Any, rewards: np.ndarray, epochs: int) -> float:
    model = Ridge(solver="saga", fit_intercept=False, max_iter=epochs, tol=0, copy_X=False)
    with warnings.catch_warnings(action="ignore"):
        return seconds(lambda: model.fit(phi, rewards)) / (model.n_iter_[0] * len(rewards))


def _floor(path: Path) -> Any:
    problem = load_problem(path)
    rows, weights = problem.rows.load("The floor").rows, problem.new_weights(4).flat
    order = np.random.default_rng(0).integers(problem.n, size=2_000_000, dtype=np.uint32)
    touch(rows, order, weights)
    return lambda: seconds(lambda: touch(rows, order, weights)) / len(order)


def _numpy_loop(path: Path, algo: str) -> Any:
    """As researchers write it: a Python loop over dense rows."""
    phi, following, rewards, discounts = (each[:20000] for each in read_matrices(path))
    phi, following, alpha = phi.toarray(), following.toarray(), 0.002
    with h5py.File(path) as file:
        d = file.attrs["n_features"]

    def loop() -> None:
        theta, w = np.zeros(d), np.zeros(d)
        for x, y, reward, gamma in zip(phi, following, rewards, discounts, strict=True):
            delta = reward + gamma * (y @ theta) - x @ theta
            if algo == "td":
                theta += alpha * delta * x
                continue
            estimate = x @ w
            if algo == "gtd2":
                theta += alpha * estimate * (x - gamma * y)
            else:
                theta += alpha * delta * x - alpha * gamma * estimate * y
            w += alpha * (delta - estimate) * x

    return lambda: seconds(loop) / len(rewards)
