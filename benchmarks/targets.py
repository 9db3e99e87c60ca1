"""Other policies' values and their ranking, with default flags, against the truth."""

import numpy as np

import pe_cli
from benchmarks.harness import Bench, heading, row
from benchmarks.tasks.catalogue import TASKS
from benchmarks.tasks.task import Task

SEEDS = 3
FIGURES = "mean error", "best picked", "answered", "of those, held", "median width"


def measure(bench: Bench) -> None:
    """Errors and widths are shares of the spread of a task's true values."""
    heading("task", *FIGURES)
    runs = {}
    for task in TASKS.values():
        if task.targets:
            runs[task.name] = [ranked(bench, task, seed) for seed in range(SEEDS)]
            summarise(task.name + "†" * task.is_held_out, runs[task.name])
    summarise("all", [run for each in runs.values() for run in each])
    summarise("all †", [run for name in runs if TASKS[name].is_held_out for run in runs[name]])


def truths(bench: Bench, task: Task, seed: int) -> tuple[np.ndarray, float]:
    """Each target's value, and the spread of those and the logging policy's."""
    folder = bench.data / "tasks"
    values = [task.truth_from_logged_starts(seed, folder, name) for name in task.targets]
    return np.array(values), float(np.ptp([*values, task.truth(folder)]))


def ranked(bench: Bench, task: Task, seed: int) -> dict[str, np.ndarray]:
    logs, (truth, spread) = task.logs(seed, bench.data / "tasks"), truths(bench, task, seed)

    ranking = pe_cli.rank(logs, task.targets, check=False, **task.question)

    by_name = {each["name"]: each for each in ranking.summary["policies"]}
    rows = [by_name[name] for name in task.targets]
    estimate, low, high = (
        np.array([each["value"][key] for each in rows], float)
        for key in ("estimate", "low", "high")
    )
    answered = np.array([each["status"] != "undetermined" for each in rows])
    return {
        "errors": abs(estimate - truth) / spread,
        "picked": np.array([truth[estimate.argmax()] == truth.max()]),
        "answered": answered,
        "held": ((low <= truth) & (truth <= high))[answered],
        "widths": (high - low)[answered] / spread,
    }


def summarise(name: str, runs: list[dict[str, np.ndarray]]) -> None:
    found = {key: np.concatenate([run[key] for run in runs]) for key in runs[0]}
    row(
        name,
        f"{found['errors'].mean():.3f}",
        *(f"{found[key].sum()} of {len(found[key])}" for key in ("picked", "answered", "held")),
        f"{np.median(found['widths']):.2f}" if len(found["widths"]) else "",
    )
