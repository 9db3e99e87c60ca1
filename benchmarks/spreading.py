"""`pe rank` and `pe improve` on two threads, beside one."""

import gc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Bench, duration, heading, row, seconds
from benchmarks.ranking import warm_up
from benchmarks.ranking_growth import improving, offers, sequences
from pe_cli.system.threads import computing, thread_each

MANY = "rank, sequences of 2e4 rows, 21 policies"
TRIMMING = "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_"


def measure(bench: Bench) -> None:
    warm_up()
    heading("work", "one thread", "two", "times as fast")
    for name, make in (
        ("rank, 1e6 single steps, 3 policies", partial(offers, 1_000_000)),
        (
            "rank, 2e5 single steps with no propensities, 20 policies",
            partial(offers, 200_000, policies=20, has_propensities=False),
        ),
        ("rank, sequences of 2e4 rows, 3 policies", partial(sequences, bench)),
        (MANY, partial(sequences, bench, policies=21)),
        ("rank, sequences of 1e5 rows, 3 policies", partial(sequences, bench, 100_000)),
        ("improve, 2e4 single steps", partial(improving, 20_000)),
        ("matrix products alone", lambda: _products),
    ):
        work = make()
        one, two = (_seconds(work, threads=count) for count in (1, 2))
        row(name, duration(one), duration(two), f"{one / two:.2f}")
        if name == MANY:
            two = _on_processes(bench, work)
            row("the same, on two Dask workers", duration(one), duration(two), f"{one / two:.2f}")


def _seconds(work: Callable[..., object], **where: Any) -> float:
    gc.collect()  # so that the last run's memory is free
    return seconds(partial(work, **where))


def _on_processes(bench: Bench, work: Callable[..., object]) -> float:
    import dask
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with dask.config.set({TRIMMING: None}), LocalCluster(n_workers=2, **options) as cluster:
        where = {"scheduler": cluster.scheduler_address, "threads": 2}
        sequences(bench, 2000)(**where)  # so that the workers have imported pe
        return _seconds(work, **where)


def _products(threads: int) -> None:
    """The most that two threads gain on this machine."""
    matrix = np.ones((1000, 1000), np.float32)
    with computing(threads):
        thread_each(lambda _: matrix @ matrix, range(100))
