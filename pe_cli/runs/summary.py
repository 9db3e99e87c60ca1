"""summary.json."""

import platform
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from pe_cli import __version__
from pe_cli.data.dataset import Dataset
from pe_cli.data.description import describe
from pe_cli.runs.driver import Driver, Outcome
from pe_cli.runs.estimate import start_value
from pe_cli.runs.folder import FORMAT_VERSION
from pe_cli.solvers.problem import Problem
from pe_cli.solvers.registry import resolve

# Warn when this share of the start value's discounted future passes outside the data, or, where
# that is unknown, this share of the rows.
OUTSIDE_SHARE, OUTSIDE_ROWS = 0.05, 0.01


def summarise(driver: Driver, outcome: Outcome, held: Dataset | None) -> dict[str, Any]:
    problem, solver, settings = driver.problem, driver.solver, driver.settings
    data, resolved = describe(problem.dataset), solver.resolved()
    warnings = data.pop("warnings")
    answer: dict[str, Any] = {
        "value": dict.fromkeys(("estimate", "low", "high", "units")),
        **dict.fromkeys(("mean_return", "projected_rows", "outside_share", "holdout")),
    }
    if outcome.status not in ("diverged", "interrupted"):
        is_converged = outcome.status == "converged"
        answer |= start_value(problem, outcome.theta, outcome.w, is_converged, solver.system)
        warnings += _outside_warning(answer["projected_rows"], answer["outside_share"], problem.n)
        warnings += _impossible_warning(answer["value"]["estimate"], problem)
        if held:
            from pe_cli.runs.holdout import holdout_errors

            theta, seen = problem.expand(outcome.theta), problem.dataset.survey.seen
            answer["holdout"] = holdout_errors(held, problem.gamma, theta, seen)

    used = settings.plain() | vars(driver.goal) | {"gamma": problem.gamma}
    used["lambda"] = used.pop("lam")
    used["order"] = settings.row_order if "order" in settings.algorithm.flags else None
    used["features"] = data["features"]["map"]
    return {
        "status": outcome.status,
        "message": outcome.reason,
        "algo": resolve(settings.algo),
        "route": resolved.pop("route", None),
        "reason": resolved.pop("reason", None),
        "n": problem.n,
        "d": problem.width,
        "episodes": problem.dataset.survey.counts["episodes"],
        **{name: data[name] for name in ("terminated", "truncated", "dropped")},
        "gamma": problem.gamma,
        "epochs": solver.epoch,
        "steps": solver.steps,
        "passes": solver.rows_touched / problem.n,
        "solve_seconds": driver.solve_seconds,
        "score_seconds": driver.score_seconds,
        **asdict(outcome.score),
        "criterion": driver.goal.criterion,
        **answer,
        "warnings": warnings,
        "data": data,
        "checksum": problem.dataset.stored.checksum,
        "settings": used | resolved,
        "versions": {
            "pe": __version__,
            "python": platform.python_version(),
            **{package: version(package) for package in ("numba", "numpy", "scipy", "h5py")},
        },
        "format_version": FORMAT_VERSION,
    }


def _impossible_warning(estimate: float, problem: Problem) -> list[str]:
    """No discounted sum of these rewards lies outside their range over 1 − γ."""
    rewards, horizon = problem.dataset.survey.rewards, 1 - problem.gamma
    low, high = min(rewards.low, 0), max(rewards.high, 0)
    slack = 0.05 * (high - low)
    if not horizon or not slack or low - slack <= estimate * horizon <= high + slack:
        return []
    return [
        f"These rewards allow values from {low / horizon:.4g} to {high / horizon:.4g}, and the "
        "estimate lies outside. The features extrapolate badly: use fewer, or a larger --lambda."
    ]


def _outside_warning(rows: int, share: float | None, n: int) -> list[str]:
    if rows < OUTSIDE_ROWS * n if share is None else share < OUTSIDE_SHARE:
        return []
    weight = "" if share is None else f", and they carry {min(share, 1):.0%} of the answer's weight"
    return [
        f"{rows} rows lead to next states outside the data{weight}. The data does not give their "
        "values, so the estimate may be far off. Use longer episodes or coarser features."
    ]
