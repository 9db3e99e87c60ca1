"""What a solver did, and how well its weights fit."""

from dataclasses import dataclass
from typing import Any, Self

from pe_cli.data.episodes import Episodes
from pe_cli.estimators.choice import Design
from pe_cli.estimators.conclusion import Conclusion
from pe_cli.results.answers import finite
from pe_cli.solvers.driver import Driver
from pe_cli.solvers.registry import resolve
from pe_cli.solvers.status import Status


@dataclass(frozen=True)
class ModelChoice:
    by: str  # the error that the models were compared on
    count: int
    rows: int
    tried: list[dict[str, Any]]  # the best few, best first


@dataclass(frozen=True)
class HoldoutErrors:
    episodes: int
    n: int
    return_rmse: float | None
    td_rmse: float | None
    unseen_share: float


@dataclass(frozen=True, kw_only=True)
class SolveReport:
    """It speaks of the equations alone. Whether the logs can answer is an `AnswerReport`'s part."""

    solver_status: Status
    solver_message: str
    algo: str
    route: str | None
    reason: str | None  # for that route
    n: int
    d: int
    episodes: int
    epochs: float
    steps: int
    passes: float
    solve_seconds: float
    score_seconds: float
    objective: float | None
    gap: float | None
    residual: float | None
    rmse: float | None
    criterion: str | None
    solved: bool  # to the tolerance
    projected_rows: int | None
    holdout: HoldoutErrors | None
    choice: ModelChoice | None = None

    @classmethod
    def of(cls, logs: Episodes, design: Design, driver: Driver, ending: Conclusion) -> Self:
        """`logs` are the training episodes, before any weights repeated them."""
        problem, solver, outcome = driver.problem, driver.solver, ending.outcome
        resolved, score = solver.resolved(), outcome.score
        return cls(
            solver_status=outcome.status,
            solver_message=outcome.reason,
            algo=resolve(driver.settings.algo),
            route=resolved.get("route"),
            reason=resolved.get("reason"),
            n=logs.n,
            d=problem.width,
            episodes=logs.count,
            epochs=solver.epoch,
            steps=solver.steps,
            passes=solver.rows_touched / problem.n,
            solve_seconds=driver.solve_seconds,
            score_seconds=driver.score_seconds,
            objective=finite(score.objective),
            gap=finite(score.gap),
            residual=finite(score.residual),
            rmse=finite(score.rmse),
            criterion=driver.goal.criterion,
            solved=ending.is_solved,
            projected_rows=ending.projected_rows,
            holdout=HoldoutErrors(**ending.holdout) if ending.holdout else None,
            choice=ModelChoice(**design.choice) if design.choice else None,
        )
