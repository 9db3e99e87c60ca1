"""Policies that are given only by their probabilities of the logged actions, against the truth."""

import numpy as np

import pe_cli
from benchmarks.harness import Bench, heading, row
from benchmarks.targets import truths
from benchmarks.tasks.catalogue import TASKS

COMPARED, SEEDS = ("cart-pole", "corridor", "mountain car", "acrobot", "reservoir"), 2


def measure(bench: Bench) -> None:
    """Errors and widths are shares of the spread of a task's true values."""
    heading("task", "mean error", "answered", "of those, held", "median width")
    for task in map(TASKS.get, COMPARED):
        errors, held, widths = [], [], []
        for seed in range(SEEDS):
            values, spread = truths(bench, task, seed)
            for target, truth in zip(task.targets.values(), values, strict=True):
                data = task.logs_with_ratios(seed, bench.data / "tasks", target)
                result = pe_cli.evaluate(data, check=False, **task.question)
                errors.append(abs(result.value.estimate - truth) / spread)
                if result.summary["status"] != "undetermined":
                    held.append(result.value.low <= truth <= result.value.high)
                    widths.append((result.value.high - result.value.low) / spread)
        row(
            task.name + "†" * task.is_held_out,
            f"{np.mean(errors):.3f}",
            f"{len(held)} of {len(errors)}",
            f"{sum(held)} of {len(held)}",
            f"{np.median(widths):.2f}" if widths else "",
        )
