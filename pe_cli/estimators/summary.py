"""What a run came to, as plain values."""

from dataclasses import asdict
from typing import Any

from pe_cli.estimators.description import describe
from pe_cli.estimators.setup import Design, Setup
from pe_cli.estimators.start_value import start_value
from pe_cli.features.base import FeatureMap
from pe_cli.objective.problem import Problem
from pe_cli.solvers.driver import Driver, Outcome
from pe_cli.solvers.registry import resolve
from pe_cli.solvers.status import Status
from pe_cli.solvers.stopping import DEFAULT_TOLERANCE

# Warn when this share of the start value's discounted future passes outside the data, or, where
# that is unknown, this share of the rows.
OUTSIDE_SHARE, OUTSIDE_ROWS = 0.05, 0.01


def summarise(
    setup: Setup, design: Design, shown_map: FeatureMap | None, driver: Driver, outcome: Outcome
) -> dict[str, Any]:
    problem, solver, settings = driver.problem, driver.solver, driver.settings
    data = describe(setup.stored, problem.episodes, shown_map, design.is_chosen)
    warnings, resolved, gap = data.pop("warnings"), solver.resolved(), outcome.score.gap
    is_solved = outcome.status is Status.CONVERGED or (
        outcome.status is Status.FINISHED and gap is not None and gap <= DEFAULT_TOLERANCE["gap"]
    )
    answer: dict[str, Any] = {
        "value": dict.fromkeys(("estimate", "low", "high", "units")),
        **dict.fromkeys(("mean_return", "projected_rows", "outside_share", "holdout")),
    }
    if outcome.status not in (Status.DIVERGED, Status.INTERRUPTED):
        answer |= start_value(problem, outcome.theta, outcome.w, is_solved, solver.system)
        warnings += _outside_warning(answer["projected_rows"], answer["outside_share"], problem.n)
        warnings += _impossible_warning(answer["value"]["estimate"], problem)
        if held := setup.held:
            from pe_cli.estimators.holdout import holdout_errors

            theta, seen = problem.expand(outcome.theta), problem.episodes.survey.columns.seen
            held = design.feature_map.encode(held) if design.feature_map else held
            answer["holdout"] = holdout_errors(held, problem.gamma, theta, seen)
    if forgone := problem.shortages.forgone:
        warnings.append(
            f"Memory was too short for {' and '.join(forgone)}, so the weights may differ slightly "
            "from those of a run with more."
        )

    used = vars(driver.goal) | {"gamma": problem.gamma, "lambda": problem.lam, "reg": problem.reg}
    used["order"] = settings.row_order if "order" in settings.algorithm.takes else None
    used["features"] = data["features"]["map"]
    return {
        "status": outcome.status,
        "message": outcome.reason,
        "algo": resolve(settings.algo),
        "route": resolved.pop("route", None),
        "reason": resolved.pop("reason", None),
        "n": problem.n,
        "d": problem.width,
        "episodes": problem.episodes.count,
        **{name: data[name] for name in ("terminated", "truncated", "dropped")},
        "gamma": problem.gamma,
        "epochs": solver.epoch,
        "steps": solver.steps,
        "passes": solver.rows_touched / problem.n,
        "solve_seconds": driver.solve_seconds,
        "score_seconds": driver.score_seconds,
        **asdict(outcome.score),
        "criterion": driver.goal.criterion,
        "solved": is_solved,
        **answer,
        "warnings": warnings,
        "data": data,
        "checksum": setup.stored.survey.checksum,
        "settings": used | resolved,
    }


def _impossible_warning(estimate: float, problem: Problem) -> list[str]:
    """No discounted sum of these rewards lies outside their range over 1 − γ."""
    rewards, horizon = problem.episodes.survey.rewards, 1 - problem.gamma
    low, high = min(rewards.low, 0), max(rewards.high, 0)
    slack = 0.05 * (high - low)
    if not horizon or not slack or low - slack <= estimate * horizon <= high + slack:
        return []
    return [
        f"These rewards allow values from {low / horizon:.4g} to {high / horizon:.4g}, and the "
        "estimate lies outside. The features extrapolate badly: use fewer, or a larger `lam`."
    ]


def _outside_warning(rows: int, share: float | None, n: int) -> list[str]:
    if rows < OUTSIDE_ROWS * n if share is None else share < OUTSIDE_SHARE:
        return []
    weight = "" if share is None else f", and they carry {min(share, 1):.0%} of the answer's weight"
    return [
        f"{rows} rows lead to next states outside the data{weight}. The data does not give their "
        "values, so the estimate may be far off. Use longer episodes or coarser features."
    ]
