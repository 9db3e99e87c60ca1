"""The one loop that runs every solver."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from pe_cli import signals
from pe_cli.runs.log import Log
from pe_cli.runs.progress import Progress
from pe_cli.runs.sampling import Sampler
from pe_cli.runs.scoring import Score, Scorer
from pe_cli.runs.settings import RunSettings
from pe_cli.runs.stopping import Goal, ScoreSchedule, StallWatch
from pe_cli.solvers.base import Tuning
from pe_cli.solvers.problem import Problem
from pe_cli.solvers.registry import resolve
from pe_cli.solvers.state import Stateful
from pe_kernels.clock import work_clock

# A run has diverged if it ends with a residual this many times its first, and this large.
DIVERGED = 10.0
# Past this it is stopped without waiting for the end.
BLOWN_UP = 1e8


@dataclass(frozen=True)
class Outcome:
    status: str
    reason: str
    score: Score
    theta: np.ndarray  # the last that was finite
    w: np.ndarray | None


class Driver(Stateful):
    STATE = (
        "solver",
        "sampler",
        "schedule",
        "watch",
        "log",
        "first_residual",
        "is_scored",
        "solve_seconds",
        "score_seconds",
    )

    def __init__(self, problem: Problem, settings: RunSettings, goal: Goal) -> None:
        """Everything that can refuse the input happens here, before a file is written."""
        self.problem, self.settings, self.goal = problem, settings, goal
        self.solve_seconds = self.score_seconds = 0.0
        self.sampler = Sampler(settings.seed, settings.row_order)
        tuning = Tuning(**{each.name: getattr(settings, each.name) for each in fields(Tuning)})
        make_solver = settings.algorithm.load()
        with self._timing("solve_seconds"):
            self.solver = make_solver(problem, tuning, self.sampler)
        self.scorer = Scorer(problem, self.solver.system, needs_gap=goal.criterion == "gap")
        self.schedule, self.watch = ScoreSchedule(self.scorer.cost), StallWatch()
        self.first_residual = math.nan
        self.is_scored = True  # the schedule calls for a score of the present iterate

    def run(
        self, log: Log, saved: dict[str, Any] | None, save: Callable[[], None], shown: bool
    ) -> Outcome:
        """Start, or go on from the state `saved`. `save` is called whenever a checkpoint is due."""
        self.log = log
        if saved:
            self.restore(saved)
        log.rewrite()
        fixed_epochs = None if self.goal.criterion else self.goal.max_epochs
        progress = Progress(resolve(self.settings.algo), fixed_epochs, shown)
        try:
            return self._loop(save, progress, is_resumed=bool(saved))
        finally:
            progress.close()

    def _loop(self, save: Callable[[], None], progress: Progress, is_resumed: bool) -> Outcome:
        solver = self.solver
        theta, w = solver.theta(), solver.dual()
        # Scores taken only because the run is ending stay out of the saved state, so that a run
        # that is resumed or extended is the run that was never stopped.
        score = self._score(theta, w) if self.is_scored else None
        if score and not is_resumed:
            self.first_residual = score.residual
            self.log.add(solver, 0.0, score)
        next_save, stalled = time.monotonic() + self.settings.checkpoint_seconds, False
        while True:
            if limit := self._limit(stalled):
                score = score or self._score(theta, w)
            if score and self._has_grown(score, BLOWN_UP if solver.epoch % 1 else DIVERGED):
                if limit != "signal" and solver.retreat():
                    self.log.restart()
                    theta, w, self.watch = solver.theta(), solver.dual(), StallWatch()
                    score, self.is_scored, stalled = None, False, False
                    continue
                if self._has_grown(score, BLOWN_UP):
                    limit = "blow-up"
            if score and (limit or (self.goal.is_met(score) and solver.is_settled)):
                if limit != "blow-up":
                    save()
                self.log.add(solver, self.solve_seconds, score, is_last=True)
                return Outcome(*self._verdict(score, limit), score, theta, w)
            if time.monotonic() > next_save:
                save()
                next_save = time.monotonic() + self.settings.checkpoint_seconds

            with self._timing("solve_seconds"):
                solver.advance()
            latest = solver.theta(), solver.dual()
            self.is_scored = self.schedule.is_due(solver)
            if not all(part is None or np.isfinite(part).all() for part in latest):
                score = Score()
                continue
            theta, w = latest
            score = self._score(theta, w) if self.is_scored else None
            if score:
                self.log.add(solver, self.solve_seconds, score)
                figure = self.goal.figure(score)
                stalled = figure is not None and self.watch.has_stalled(solver.epoch, figure)
            progress.update(solver.epoch, score)

    def _limit(self, stalled: bool) -> str | None:
        """What ends the run whether or not the tolerance is met."""
        if self.solver.is_exhausted or stalled:
            return "stall"
        if self.solver.epoch >= self.goal.max_epochs:
            return "--max-epochs"
        if self.solve_seconds >= (self.goal.max_seconds or math.inf):
            return "--max-seconds"
        return "signal" if signals.received else None

    def _verdict(self, score: Score, limit: str | None) -> tuple[str, str]:
        goal = self.goal
        if limit == "signal":
            return "interrupted", "a signal stopped it. Add --resume to go on."
        if self._has_grown(score, DIVERGED) and not goal.is_met(score):
            return "diverged", f"the iterate blew up. {self._advice()}"
        if self.problem.is_dense and not self.problem.exact.solvable:
            return "not_converged", (
                "Aθ = b has no solution, so the values are undefined. With gamma 1, some states "
                "may never reach a terminal; off-policy, the ratios may not suit the features. "
                "Lower --gamma, or add --reg."
            )
        if not goal.criterion:
            return "finished", "the work asked for is done."
        reached = f"the {goal.criterion} is {goal.figure(score):.3g}"
        if goal.is_met(score):
            return "converged", f"{reached}, within {goal.tol:g}."
        if limit != "stall":
            return (
                "not_converged",
                f"{reached}, above {goal.tol:g}. Raise {limit} and add --resume.",
            )
        remedy = (
            "Loosen --tol, or add --reg"
            if self.settings.algo in ("auto", "lstd")
            else "Try --algo auto"
        )
        return "not_converged", f"{reached}, above {goal.tol:g}, and has stalled. {remedy}."

    def _advice(self) -> str:
        settings, advice = self.settings, []
        if settings.step or settings.dual_step:
            advice.append("Lower --step" + " and --dual-step" * bool(settings.dual_step))
            advice[0] += ", or leave the steps to pe."
        if self.problem.dataset.survey.off_policy and "dual_step" not in settings.algorithm.flags:
            advice.append(f"Off-policy, {settings.algo} can diverge at any step: use tdrc or auto.")
        return " ".join(advice) or "Try --algo auto."

    def _has_grown(self, score: Score, factor: float) -> bool:
        return not score.residual <= factor * max(self.first_residual, 1)

    def _score(self, theta: np.ndarray, w: np.ndarray | None) -> Score:
        with self._timing("score_seconds"):
            return self.scorer.score(theta, w)

    @contextmanager
    def _timing(self, total: str) -> Iterator[None]:
        start = work_clock.now()
        yield
        setattr(self, total, getattr(self, total) + work_clock.now() - start)
