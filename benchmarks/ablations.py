"""What the tuning tasks lose when a part of the estimate is taken away."""

import math
from unittest.mock import patch

import pe_cli
from benchmarks import targets
from benchmarks.harness import Bench, heading, row
from benchmarks.tasks.catalogue import TASKS
from benchmarks.tasks.task import Task
from benchmarks.tasks.worlds import Finite
from pe_cli.estimators import calibration, routes

DRIFT_SEEDS = 8


def measure(bench: Bench) -> None:
    tasks = [task for task in TASKS.values() if not task.is_held_out]
    _without_simulators(
        bench, [task for task in tasks if task.targets and not isinstance(task.world, Finite)]
    )
    heading("task whose states drift", "intervals that held", "without the allowance")
    for task in tasks:
        if _run(bench, task, 0).summary["checks"].get("drifts"):
            usual = _held(bench, task)
            with patch.object(calibration, "DRIFT_GROWTH", math.inf):
                row(task.name, usual, _held(bench, task))


def _without_simulators(bench: Bench, tasks: list[Task]) -> None:
    def lstd_alone(target, baseline):
        return [found] if (found := routes.lstd(target, baseline)) else []

    heading(f"{len(tasks)} tasks with continuous states", *targets.FIGURES)
    for name, methods in (("as usual", routes.estimates_of), ("LSTD alone", lstd_alone)):
        with patch.object(routes, "estimates_of", methods):
            targets.summarise(name, [targets.ranked(bench, task, 0) for task in tasks])


def _run(bench: Bench, task: Task, seed: int):
    return pe_cli.evaluate(task.logs(seed, bench.data / "tasks"), check=False, **task.question)


def _held(bench: Bench, task: Task) -> str:
    truth = task.truth(bench.data / "tasks")
    values = (_run(bench, task, seed).value for seed in range(DRIFT_SEEDS))
    return f"{sum(each.low <= truth <= each.high for each in values)} of {DRIFT_SEEDS}"
