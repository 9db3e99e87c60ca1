"""`pe rank` on one-step logs, beside five-fold doubly robust on LightGBM, and from the shell."""

import gc
import statistics
import time
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeVar
from unittest.mock import patch

import h5py

import pe_cli
from benchmarks.harness import PE, ROOT, Bench, duration, heading, process, row
from benchmarks.offers import Offers
from benchmarks.yardstick import peer
from benchmarks.yardstick.task import draw_task

Result = TypeVar("Result")

FAMILIES = ("coupons", "recommending", "therapy")
SEED = 7  # which no tuning has seen
LEAVES = 8


def measure(bench: Bench) -> None:
    warm_up()
    heading("logs", "rows", "pe's CPU", "LightGBM's", "ratio", "width, over its", "covered")
    for name in (*FAMILIES, "offers"):
        _beside_lightgbm(bench, name, 20_000)
    for name in ("coupons", "offers"):
        _beside_lightgbm(bench, name, 1_000_000)
    heading("from the shell", "rows", "columns", "actions", "policies", "time", "peak memory")
    _from_the_shell(bench, "rank", 20_000, 10, 4, 1)
    _from_the_shell(bench, "rank", 20_000, 10, 4, 50)
    _from_the_shell(bench, "rank", 50_000, 10, 500, 20)
    _from_the_shell(bench, "rank", 50_000, 500, 4, 3)
    _from_the_shell(bench, "improve", 20_000, 10, 4, 0)


def warm_up() -> None:
    """So that no row pays for imports."""
    world = Offers(6, 3)
    pe_cli.rank(world.logs(500, False), world.policies(2), threads=1, check=False)


def cpu_seconds(work: Callable[[], Result]) -> tuple[float, Result]:
    gc.collect()  # so that the last run's memory is free
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def _task(bench: Bench, name: str, rows: int) -> Any:
    if name in FAMILIES:
        return draw_task(name, SEED, rows, bench.data)
    world = Offers(12, 5)
    policies = world.policies(3)
    return SimpleNamespace(
        world=SimpleNamespace(action_count=world.actions),
        logs=world.logs(rows),
        policies=policies,
        keywords={},
        truths={name: world.value(policy) for name, policy in policies.items()},
    )


def _beside_lightgbm(bench: Bench, name: str, rows: int) -> None:
    import lightgbm  # noqa: F401  (so that its import is not timed)

    task = _task(bench, name, rows)
    rank = partial(pe_cli.rank, task.logs, task.policies, threads=1, **task.keywords)
    ours, ranking = cpu_seconds(rank)
    with patch.dict(peer.BOOSTING, num_leaves=LEAVES):
        theirs, answers = cpu_seconds(partial(peer.doubly_robust, task))
    values = {each.name: each.value for each in ranking.policies if each.name in task.policies}
    widths = [
        (own.high - own.low) / (answers[k]["value"]["high"] - answers[k]["value"]["low"])
        for k, own in values.items()
    ]
    covered = sum(own.low <= task.truths[k] <= own.high for k, own in values.items())
    figures = duration(ours), duration(theirs), f"{ours / theirs:.2f}"
    row(name, f"{rows:,}", *figures, f"{statistics.median(widths):.2f}", f"{covered} of 3")


def _from_the_shell(
    bench: Bench, command: str, rows: int, columns: int, actions: int, policies: int
) -> None:
    data, code = bench.scratch / "offers.h5", bench.scratch / "offer_rules.py"
    logs = Offers(columns, actions).logs(rows)
    with h5py.File(data, "w") as file:
        file.attrs["gamma"] = logs.pop("gamma")
        file.update(logs)
    code.write_text(
        f"import sys\nsys.path.append({str(ROOT)!r})\n"
        "from benchmarks.offers import Offers\n"
        f"policies = Offers({columns}, {actions}).policies({policies})\n"
        "for number, act in enumerate(policies.values()):\n"
        "    globals()[f'act{number}'] = act\n"
    )
    flags = [f"--policy=p{number}={code}:act{number}" for number in range(policies)]
    done = process(
        PE, command, "--data", data, "--out", bench.scratch / command, "--overwrite", *flags
    )
    sizes = f"{rows:,}", columns, actions, policies or ""
    row(f"`pe {command}`", *sizes, duration(done.seconds), f"{done.peak_bytes / 1e6:.0f} MB")
