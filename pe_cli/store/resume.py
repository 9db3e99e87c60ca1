"""What a run may go on from."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pe_cli.solvers.status import Status
from pe_cli.solvers.stopping import Goal
from pe_cli.system.errors import InputError

if TYPE_CHECKING:
    from pe_cli.results.summaries import RunSummary

# Everything that decides the iterates, by its stored name, with the value that it has in a run
# stored before it existed. Budgets, tolerances and resources are not among them.
IDENTITY: dict[str, Any] = {
    "command": "run",
    "data": None,
    "obs_keys": None,
    "row_axis": None,
    "drop_after_terminal": False,
    "chunk_rows": None,
    "holdout": None,
    "seed": 0,
    "gamma": None,
    "horizon": None,
    "minimize": False,
    "confounding": None,
    "metric": None,
    "by": None,
    "policy": None,
    "algo": None,
    "step": None,
    "dual_step": None,
    "inner": None,
    "descents": 1,
    "select": "greedy",
    "decay": None,
    "order": None,
    "log_every": None,
    "features": None,
    "low": None,
    "high": None,
    "lam": 0.0,
    "reg": 0.0,
    "init": None,
    "rule": None,
    "memory": False,
    "tune": None,
}
# These are stored as checksums.
DESCRIPTIONS = {
    "command": "another command or `plain`",
    "data": "different data",
    "init": "different starting weights",
    "policy": "a different policy",
}


def require_same(folder: Path, stored: dict[str, Any], identity: dict[str, Any]) -> None:
    """In those fields that `identity` has."""
    for name, default in IDENTITY.items():
        if name in identity and (before := stored.get(name, default)) != identity[name]:
            what = DESCRIPTIONS.get(name, f"`{name}` {before}, not {identity[name]}")
            raise InputError(
                f"{folder} holds a run with {what}. On resuming, only budgets, the tolerance and "
                "threads may change: restore it, or choose another `out`, or pass `overwrite`."
            )


def is_done(summary: "RunSummary", goal: Goal) -> bool:
    """Whether the stored result already answers `goal`."""
    solve, status = summary.solve, summary.solve.solver_status
    if status in (Status.INTERRUPTED, Status.DIVERGED):
        return status is Status.DIVERGED
    if status is Status.NOT_CONVERGED:
        return all(summary.context.settings[name] == value for name, value in vars(goal).items())
    if not goal.criterion or goal.tol is None:
        return solve.epochs >= goal.max_epochs
    figure = solve.gap if goal.criterion == "gap" else solve.residual
    return status is not Status.FINISHED and figure is not None and figure <= goal.tol
