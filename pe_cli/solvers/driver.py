"""The one loop that runs every solver."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, cast

import numpy as np

from pe_cli.objective.problem import Problem
from pe_cli.objective.routes import Preconditioning
from pe_cli.solvers.base import Solver
from pe_cli.solvers.history import History, Sink
from pe_cli.solvers.registry import PRECONDITIONED, resolve
from pe_cli.solvers.sampling import Sampler
from pe_cli.solvers.scoring import Score, Scorer
from pe_cli.solvers.settings import SolverSettings
from pe_cli.solvers.settling import Settling
from pe_cli.solvers.status import Status
from pe_cli.solvers.stopping import Goal, ScoreSchedule, StallWatch
from pe_cli.system.interrupts import Abandoned, Interrupts
from pe_cli.system.progress import Display, Progress
from pe_cli.system.state import Stateful
from pe_kernels.clock import work_clock

# A run has diverged if it ends with a residual this many times its first, and this large.
DIVERGED = 10.0
# Past this it is stopped without waiting for the end.
BLOWN_UP = 1e8

NO_SOLUTION = (
    "Aθ = b has no solution, so the values are undefined. With gamma 1, some states may never "
    "reach a terminal; off-policy, the ratios may not suit the features. Lower `gamma`."
)


class Limit(Enum):
    """What ends a run whether or not its tolerance is met."""

    EPOCHS = "max_epochs"
    SECONDS = "max_seconds"
    STALL = "stall"
    BLOW_UP = "blow-up"
    INTERRUPT = "interrupt"


@dataclass(frozen=True)
class Hooks:
    """How a caller follows a run, saves it and stops it."""

    progress: Display = Display.NONE
    interrupts: Interrupts = field(default_factory=Interrupts)
    log: Sink | None = None
    checkpoint: Callable[[dict[str, Any]], None] | None = None
    checkpoint_seconds: float = math.inf


@dataclass(frozen=True)
class Outcome:
    status: Status
    reason: str
    score: Score
    theta: np.ndarray  # the last that was finite
    w: np.ndarray | None


def preconditioning_for(settings: SolverSettings) -> Preconditioning:
    """Steps, an order or an epoch's length that the user gives are those of plain SVRG."""
    given = settings.step, settings.dual_step, settings.inner, settings.log_every
    needs_gap = settings.asks_for_the_gap or settings.epochs is not None
    if any(given) or settings.order == "file":
        return Preconditioning.NEVER
    if settings.algo == "svrg":
        return Preconditioning.BESIDE_THE_GAP if needs_gap else Preconditioning.IF_POSSIBLE
    is_free = settings.algo == "auto" and not needs_gap
    return Preconditioning.IF_CHEAPER if is_free else Preconditioning.NEVER


class Driver(Stateful):
    STATE = {
        "solver": "solver",
        "sampler": "sampler",
        "schedule": "schedule",
        "watch": "watch",
        "settling": "settling",
        "log": "history",
        "first_residual": "first_residual",
        "is_scored": "is_scored",
        "solve_seconds": "solve_seconds",
        "score_seconds": "score_seconds",
    }

    def __init__(self, problem: Problem, settings: SolverSettings) -> None:
        """Everything that can refuse the input happens here, before `run`."""
        self.problem, self.settings = problem, settings
        self.solve_seconds = self.score_seconds = 0.0
        self._prepare()

    def _prepare(self) -> None:
        problem, settings = self.problem, self.settings
        self.goal = Goal.of(settings, problem)
        self.sampler = Sampler(settings.seed, settings.row_order)
        make_solver = (PRECONDITIONED if problem.is_preconditioned else settings.algorithm).load()
        # The exact solution is a direct method's own work. For the others it only serves scoring.
        if problem.exact and resolve(settings.algo) == "lstd" and not settings.log_every:
            self.solve_seconds += problem.route.seconds
        with self._timing("solve_seconds"):
            self.solver: Solver = make_solver(problem, settings, self.sampler)
        self.scorer = Scorer(problem, self.solver, needs_gap=self.goal.criterion == "gap")
        self.schedule, self.watch = ScoreSchedule(self.scorer.cost), StallWatch()
        is_our_tolerance = self.goal.criterion == "residual" and settings.tol is None
        is_unknown = is_our_tolerance and not (problem.exact or self.solver.descent)
        self.settling = Settling(self.scorer) if is_unknown else None
        self.history = History(by_episode=bool(settings.log_every))
        self.first_residual = math.nan
        self.is_scored = True  # the schedule calls for a score of the present iterate

    def run(self, hooks: Hooks | None = None, saved: dict[str, Any] | None = None) -> Outcome:
        """Start, or go on from a state that `hooks.checkpoint` was given."""
        hooks = hooks or Hooks()
        with hooks.interrupts.watched():
            goes_on = not saved or self.solver.can_restore(saved["solver"])
            if (goes_on or not self.solver.descent) and (outcome := self._attempt(hooks, saved)):
                return outcome
            # Preconditioning was given up, now or before the checkpoint.
            self.problem.stop_preconditioning()
            del self.solver, self.scorer
            self._prepare()
            return cast(Outcome, self._attempt(hooks, None if goes_on else saved))

    def _attempt(self, hooks: Hooks, saved: dict[str, Any] | None) -> Outcome | None:
        is_resumed = bool(saved and self.solver.can_restore(saved["solver"]))
        if saved and is_resumed:
            self.restore(saved if self.settling else _without(saved, "settling"))
        self.history.send_to(hooks.log)
        fixed_epochs = None if self.goal.criterion else self.goal.max_epochs
        with closing(Progress(resolve(self.settings.algo), fixed_epochs, hooks.progress)) as bar:
            return self._loop(hooks, bar, is_resumed)

    def _loop(self, hooks: Hooks, progress: Progress, is_resumed: bool) -> Outcome | None:
        solver = self.solver
        theta, w = solver.theta(), solver.dual()
        # Scores taken only because the run is ending stay out of the saved state, so that a run
        # that is resumed or extended is the run that was never stopped.
        score = self._score(theta, w) if self.is_scored else None
        if score and not is_resumed:
            self.first_residual = score.residual
            self.history.add(solver, 0.0, score)
        next_save, stalled = time.monotonic() + hooks.checkpoint_seconds, False
        while True:
            if limit := self._limit(stalled, hooks.interrupts):
                score = score or self._score(theta, w)
            if score and self._has_grown(score, BLOWN_UP if solver.epoch % 1 else DIVERGED):
                if limit is not Limit.INTERRUPT and solver.retreat():
                    self.history.restart()
                    theta, w, self.watch = solver.theta(), solver.dual(), StallWatch()
                    self.settling = self.settling and Settling(self.scorer)
                    score, self.is_scored, stalled = None, False, False
                    continue
                if self._has_grown(score, BLOWN_UP):
                    limit = Limit.BLOW_UP
            is_met = bool(
                score and (limit or not solver.would_go_on) and self._is_met(score, theta, w)
            )
            if score and (limit or is_met):
                if hooks.checkpoint and limit is not Limit.BLOW_UP:
                    hooks.checkpoint(self.state())
                self.history.add(solver, self.solve_seconds, score, is_last=True)
                verdict = self._verdict(score, theta, limit, is_met)
                return Outcome(*verdict, score, *solver.tidied(theta, w))
            if hooks.checkpoint and time.monotonic() > next_save:
                hooks.checkpoint(self.state())
                next_save = time.monotonic() + hooks.checkpoint_seconds

            if score and self.settling:
                self.settling.record(solver.epoch, theta)
            try:
                with self._timing("solve_seconds"):
                    solver.advance()
            except Abandoned:
                continue
            if solver.descent and solver.descent.has_given_up:
                return None
            latest = solver.theta(), solver.dual()
            self.is_scored = self.schedule.is_due(solver)
            if not all(part is None or np.isfinite(part).all() for part in latest):
                score = Score()
                continue
            theta, w = latest
            score = self._score(theta, w) if self.is_scored else None
            if score:
                self.history.add(solver, self.solve_seconds, score)
                figure = self.goal.figure(score)
                stalled = figure is not None and self.watch.has_stalled(solver.epoch, figure)
            progress.update(solver.epoch, str(score) if score else None)

    def _is_met(self, score: Score, theta: np.ndarray, w: np.ndarray | None) -> bool:
        if self.solver.descent and self.goal.criterion == "residual":
            return self.goal.is_met(score) and self.solver.descent.is_settled
        if not self.goal.is_met(score) or not self.settling:
            return self.goal.is_met(score)
        with self._timing("score_seconds"):
            return self.settling.is_settled(self.solver.epoch, theta, w, score.residual)

    def _limit(self, stalled: bool, interrupts: Interrupts) -> Limit | None:
        if self.solver.is_exhausted or stalled:
            return Limit.STALL
        if self.solver.epoch >= self.goal.max_epochs:
            return Limit.EPOCHS
        if self.solve_seconds >= (self.goal.max_seconds or math.inf):
            return Limit.SECONDS
        return Limit.INTERRUPT if interrupts.requested else None

    def _verdict(
        self, score: Score, theta: np.ndarray, limit: Limit | None, is_met: bool
    ) -> tuple[Status, str]:
        goal, exact = self.goal, self.problem.exact
        if limit is Limit.INTERRUPT:
            return Status.INTERRUPTED, "a signal stopped it. Add `resume` to go on."
        if self._has_grown(score, DIVERGED) and not goal.is_met(score):
            return Status.DIVERGED, f"the iterate blew up. {self._advice()}"
        if (exact and not exact.solvable) or (self.settling and self.settling.is_absurd(theta)):
            return Status.NOT_CONVERGED, NO_SOLUTION
        if not goal.criterion:
            return Status.FINISHED, "the work asked for is done."
        reached = f"the {goal.criterion} is {goal.figure(score):.3g}"
        if is_met:
            return Status.CONVERGED, f"{reached}, within {goal.tol:g}."
        reached += (
            ", but the values have not settled" if goal.is_met(score) else f", above {goal.tol:g}"
        )
        if limit in (Limit.EPOCHS, Limit.SECONDS):
            return Status.NOT_CONVERGED, f"{reached}. Raise `{limit.value}`, and add `resume`."
        remedy = "Try `algo='auto'`."
        if resolve(self.settings.algo) == "lstd":
            remedy = (
                "Loosen `tol`."
                if exact
                else f"It may be that {NO_SOLUTION[:-1]}, or use fewer features."
            )
        return Status.NOT_CONVERGED, f"{reached}, and it has stalled. {remedy}"

    def _advice(self) -> str:
        settings, advice = self.settings, []
        if settings.step or settings.dual_step:
            advice.append("Lower `step`" + " and `dual_step`" * bool(settings.dual_step))
            advice[0] += ", or leave the steps to pe."
        if self.problem.episodes.survey.off_policy and "dual_step" not in settings.algorithm.takes:
            advice.append(f"Off-policy, {settings.algo} can diverge at any step: use tdrc or auto.")
        return " ".join(advice) or "Try `algo='auto'`."

    def _has_grown(self, score: Score, factor: float) -> bool:
        return not score.residual <= factor * max(self.first_residual, 1)

    def _score(self, theta: np.ndarray, w: np.ndarray | None) -> Score:
        with self._timing("score_seconds"):
            return self.scorer.score(*self.solver.tidied(theta, w))

    @contextmanager
    def _timing(self, total: str) -> Iterator[None]:
        start = work_clock.now()
        yield
        setattr(self, total, getattr(self, total) + work_clock.now() - start)


def _without(state: dict[str, Any], name: str) -> dict[str, Any]:
    return {key: value for key, value in state.items() if key != name}
