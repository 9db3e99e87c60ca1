"""What `--resume` may go on from."""

import hashlib
from pathlib import Path
from typing import Any

from pe_cli.errors import InputError
from pe_cli.runs.settings import FREE_FLAGS, RunSettings, flag
from pe_cli.runs.stopping import Goal
from pe_cli.solvers.problem import Problem
from pe_cli.solvers.registry import resolve


def identity_of(settings: RunSettings, problem: Problem) -> dict[str, Any]:
    """Everything that decides the iterates."""
    algorithm, dataset = settings.algorithm, problem.dataset
    feature_map = dataset.header.feature_map
    start = hashlib.sha256(problem.start.tobytes() + problem.columns.tobytes())
    return {name: value for name, value in settings.plain().items() if name not in FREE_FLAGS} | {
        # A default that is spelled out is no change.
        "algo": resolve(settings.algo),
        "gamma": problem.gamma,
        "order": settings.row_order,
        "inner": settings.inner or (2 * problem.n if "inner" in algorithm.flags else None),
        "descents": settings.descents or 1,
        "select": settings.select or "greedy",
        "features": feature_map and feature_map.spec,
        "low": feature_map and feature_map.low.tolist(),
        "high": feature_map and feature_map.high.tolist(),
        "data": f"{dataset.stored.checksum}:{problem.width}",
        "init": start.hexdigest(),
    }


def require_same(folder: Path, stored: dict[str, Any], identity: dict[str, Any]) -> None:
    changed = [name for name in identity if stored.get(name) != identity[name]]
    if not changed:
        return
    name = changed[0]
    what = {"data": "different data", "init": "different starting weights"}.get(
        name, f"{flag(name)} {stored.get(name)}, not {identity[name]}"
    )
    raise InputError(
        f"{folder} holds a run with {what}. On resuming, only budgets, the tolerance and threads "
        "may change: restore it, or choose another --out, or pass --overwrite."
    )


def is_done(summary: dict[str, Any], goal: Goal) -> bool:
    """Whether the stored result already answers `goal`."""
    status = summary["status"]
    if status in ("interrupted", "diverged"):
        return status == "diverged"
    if status == "not_converged":
        return all(summary["settings"][name] == value for name, value in vars(goal).items())
    if not goal.criterion:
        return summary["epochs"] >= goal.max_epochs
    figure = summary[goal.criterion]
    return status == "converged" and figure is not None and figure <= goal.tol
