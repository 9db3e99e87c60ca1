"""What a run came to, as plain values."""

from dataclasses import asdict
from typing import Any

from pe_cli.estimators.choice import Design
from pe_cli.estimators.conclusion import Conclusion
from pe_cli.estimators.description import describe
from pe_cli.estimators.setup import Setup
from pe_cli.features.base import FeatureMap
from pe_cli.solvers.driver import Driver, Outcome
from pe_cli.solvers.registry import resolve


def summarise(
    setup: Setup,
    design: Design,
    shown_map: FeatureMap | None,
    driver: Driver,
    outcome: Outcome,
    ending: Conclusion,
) -> dict[str, Any]:
    problem, solver, settings = driver.problem, driver.solver, driver.settings
    data = describe(setup.stored, problem.episodes, shown_map, bool(design.choice))
    warnings, resolved = data.pop("warnings") + ending.warnings, solver.resolved()
    if forgone := problem.shortages.forgone:
        warnings.append(
            f"Memory was too short for {' and '.join(forgone)}, so the weights may differ slightly "
            "from those of a run with more."
        )

    used = vars(driver.goal) | {"gamma": problem.gamma, "lambda": problem.lam, "reg": problem.reg}
    used["order"] = settings.row_order if "order" in settings.algorithm.takes else None
    used |= {"features": data["features"]["map"], "ridge": problem.ridge}
    return {
        "status": ending.status,
        "message": ending.message,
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
        **ending.record,
        "outside_share": ending.record["unsupported"],
        "warnings": warnings,
        "data": data,
        "checksum": setup.stored.survey.checksum,
        "settings": used | resolved,
    }
