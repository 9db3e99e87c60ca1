"""Assembling A and b beside SciPy and BLAS, and what a second thread gains."""

from collections.abc import Callable
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import (
    Bench,
    faster,
    interleaved,
    load_problem,
    ratio_heading,
    read_matrices,
    scipy_a_and_b,
    seconds,
)
from pe_cli.objective.assembly import assemble
from pe_cli.system.threads import computing, thread_each


def measure(bench: Bench) -> None:
    ratio_heading()
    cases = {
        "n = 1e6, d = 1e5": (bench.car(1e6, 1e5), "SciPy's products"),
        "dense, n = 2e4, d = 1000": (bench.generate("random-mdp", features=999), "BLAS on two"),
    }
    for name, (path, peer) in cases.items():
        block, matrices = load_problem(path).rows.load("The benchmark"), read_matrices(path)
        build = partial(assemble, block, with_c=False)
        two, one, theirs = interleaved(
            partial(_on_threads, 2, build),
            partial(_on_threads, 1, build),
            partial(_with_blas_threads, partial(scipy_a_and_b, *matrices)),
            rounds=7,
        )
        faster(f"A and b on two threads, {name}", two, peer, theirs)
        faster(f"A and b on two threads, {name}", two, "one thread", one)
        gradient = partial(block.gradient, *np.random.default_rng(0).normal(size=(2, block.d)))
        two, one = interleaved(
            *(partial(_on_threads, count, gradient) for count in (2, 1)), rounds=41
        )
        faster(f"gradient on two threads, {name}", two, "one thread", one)

        results = []
        for count in (1, 2):
            with computing(count):
                results.append((build().a.data, build().b, gradient()))
        assert all(map(np.array_equal, *results)), "the bits depend on the thread count"

    square = np.random.default_rng(0).random((600, 600))
    products = partial(thread_each, lambda _: square @ square, range(8))
    two, one = interleaved(*(partial(_on_threads, count, products) for count in (2, 1)), rounds=21)
    print(f"\nAs a control, independent matrix products gain {one / two:.2f}× on two threads here.")


def _on_threads(count: int, work: Callable[[], object]) -> float:
    with computing(count):
        return seconds(work)


def _with_blas_threads(work: Callable[[], object]) -> float:
    with threadpool_limits(2):
        return seconds(work)
