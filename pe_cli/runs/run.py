"""One run, from its settings to its folder."""

import json
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from pe_cli import parallel, signals
from pe_cli.data.dataset import Dataset, open_dataset
from pe_cli.errors import InputError
from pe_cli.machine import usable_cpus
from pe_cli.runs import folder as files
from pe_cli.runs.checkpoint import read_checkpoint, write_checkpoint
from pe_cli.runs.driver import Driver
from pe_cli.runs.log import Log
from pe_cli.runs.resume import identity_of, is_done, require_same
from pe_cli.runs.settings import RunSettings
from pe_cli.runs.stopping import Goal
from pe_cli.runs.summary import summarise
from pe_cli.runs.weights import Model, read_theta, write_weights
from pe_cli.solvers.problem import Problem


def run(
    settings: RunSettings,
    out: Path,
    overwrite: bool = False,
    resume: bool = False,
    in_sweep: bool = False,
) -> dict[str, Any]:
    """Run, and return the summary. Nothing in `out` is touched until the input has passed.

    A sweep's run shows no progress, and waits for a folder that a dying worker may still hold.
    """
    files.require_free(out, overwrite or resume)
    settings = replace(settings, threads=settings.threads or usable_cpus())
    parallel.set_threads(settings.threads or 1)
    with ExitStack() as stack:
        # Overflow is a verdict here, not a warning. BLAS's own threads would change the bits.
        stack.enter_context(np.errstate(all="ignore"))
        stack.enter_context(threadpool_limits(1))
        if is_locked := out.is_dir():
            stack.enter_context(files.locked(out, wait=in_sweep))
        problem, held = _problem(settings, stack)
        goal, identity = Goal.of(settings, problem), identity_of(settings, problem)
        if resume and (summary := files.read_json(out / files.SUMMARY)):
            require_same(out, summary["identity"], identity)
            if is_done(summary, goal):
                return summary

        driver = Driver(problem, settings, goal)
        if not is_locked:
            stack.enter_context(files.locked(out, wait=in_sweep))
        files.require_free(out, overwrite or resume)
        saved = _saved_state(out, identity, goal) if resume else None
        with signals.deferred():
            files.remove(out, files.RESULTS if saved else files.FILES)
            return _drive(driver, held, out, identity, saved, show_progress=not in_sweep)


def _problem(settings: RunSettings, stack: ExitStack) -> tuple[Problem, Dataset | None]:
    start = read_theta(settings.init) if settings.init else None
    mapper = None
    if settings.scheduler:
        from pe_cli.runs.cluster import connect, part_mapper

        mapper = part_mapper(stack.enter_context(connect(settings.scheduler)))
    dataset, held = open_dataset(settings, mapper, needs_gamma=settings.gamma is None), None
    if settings.holdout:
        dataset, held = dataset.hold_out(settings.holdout, settings.seed)
    start = dataset.header.initial_theta if start is None else start
    return Problem(
        dataset, dataset.discount(settings.gamma), settings.lam, settings.reg, start
    ), held


def _saved_state(out: Path, identity: dict[str, Any], goal: Goal) -> dict[str, Any] | None:
    if not (checkpoint := read_checkpoint(out / files.CHECKPOINT)):
        return None
    require_same(out, checkpoint["identity"], identity)
    if (epoch := checkpoint["driver"]["solver"]["epoch"]) > goal.max_epochs:
        raise InputError(
            f"The run in {out} has already done {epoch:g} epochs, more than the {goal.max_epochs} "
            "now allowed. Raise the budget, or choose another --out."
        )
    return checkpoint["driver"]


def _drive(
    driver: Driver,
    held: Dataset | None,
    out: Path,
    identity: dict[str, Any],
    saved: dict[str, Any] | None,
    show_progress: bool,
) -> dict[str, Any]:
    def save() -> None:
        write_checkpoint(out / files.CHECKPOINT, {"identity": identity, "driver": driver.state()})

    log = Log(out / files.LOG, by_episode=bool(driver.settings.log_every))
    outcome = driver.run(log, saved, save, show_progress)
    problem, header = driver.problem, driver.problem.dataset.header
    model = Model(
        problem.expand(outcome.theta),
        problem.dataset.survey.seen,
        header.feature_map,
        header.role == "observations",
        outcome.status,
    )
    name = files.LAST_ITERATE if outcome.status == "diverged" else files.WEIGHTS
    write_weights(out / name, model, None if outcome.w is None else problem.expand(outcome.w))
    summary = summarise(driver, outcome, held) | {"out": str(out), "identity": identity}
    files.write_json(out / files.SUMMARY, summary)
    return json.loads(files.strict_json(summary))
