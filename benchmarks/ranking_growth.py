"""How the CPU of `pe rank` and `pe improve` grows with each size of their input."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np

import pe_cli
from benchmarks.harness import Bench, duration, heading, row
from benchmarks.offers import Offers
from benchmarks.ranking import SEED, cpu_seconds, warm_up
from benchmarks.yardstick.task import draw_task

FAMILY = "inventory"


def measure(bench: Bench) -> None:
    warm_up()
    heading("work", "from", "CPU", "to", "CPU", "ratio")
    for work, make, size, small, large in (
        ("one step, policies", offers, "policies", 1, 50),
        ("the same, no propensities", partial(offers, has_propensities=False), "policies", 1, 50),
        ("one step, rows", offers, "rows", 100_000, 1_000_000),
        ("one step, actions", partial(offers, rows=50_000), "actions", 50, 500),
        ("one step, columns", partial(offers, rows=50_000), "columns", 50, 500),
        ("five segments and two metrics", partial(offers, rows=50_000), "annotated", False, True),
        ("improve, one step, rows", improving, "rows", 10_000, 100_000),
        ("sequences, policies", partial(sequences, bench), "policies", 1, 50),
        ("sequences, rows", partial(sequences, bench), "rows", 20_000, 200_000),
    ):
        before, after = (cpu_seconds(make(**{size: each}))[0] for each in (small, large))
        ends = [("without", "with")[e] if isinstance(e, bool) else f"{e:,}" for e in (small, large)]
        row(work, ends[0], duration(before), ends[1], duration(after), f"{after / before:.1f}")


def offers(
    rows: int = 20_000,
    columns: int = 12,
    actions: int = 5,
    policies: int = 3,
    has_propensities: bool = True,
    annotated: bool = False,
) -> partial:
    world = Offers(columns, actions)
    logs, keywords = world.logs(rows, has_propensities), world.ANNOTATIONS if annotated else {}
    logs = world.annotated(logs) if annotated else logs
    return partial(pe_cli.rank, logs, world.policies(policies), threads=1, **keywords)


def improving(rows: int) -> partial:
    return partial(pe_cli.improve, Offers(12, 5).logs(rows), threads=1)


def sequences(bench: Bench, rows: int = 20_000, policies: int = 3) -> partial:
    """The task's own policies in turn, each of which reads the observations a little wrong."""
    task = draw_task(FAMILY, SEED, rows, bench.data)
    own = list(task.policies.values())
    many = {f"p{k}": _misreading(own[k % len(own)], 1 + k / 200) for k in range(policies)}
    return partial(pe_cli.rank, task.logs, many, threads=1, check=False, **task.keywords)


def _misreading(policy: Callable[..., Any], factor: float) -> Callable[..., Any]:
    @wraps(policy)  # keeps the signature, which says whether it takes `rng`
    def act(observations: np.ndarray, **keywords: Any) -> Any:
        return policy(factor * observations, **keywords)

    return act
