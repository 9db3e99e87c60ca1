"""Logs that invite a wrong answer: thin walls, and doctors who saw more than the logs."""

from typing import Any

import numpy as np

import pe_cli
from benchmarks.harness import Bench, heading, row
from benchmarks.tasks.sepsis import Sepsis
from benchmarks.tasks.walls import Wall
from benchmarks.yardstick.task import Task, task_in

# The walls' first seed served to build the method, so it is left out.
WALL_SEEDS, SEPSIS_SEEDS = (1,), (0, 1)
WALLS = {
    "stops a step": {},
    "stops it, with fewer hits": {"top": 0.2},
    "stops it, with more hits": {"top": 0.42},
    "stops it, with three times the noise": {"noise": 0.03},
    "stops it, with four actions": {"is_discrete": True},
    "deflects a step": {"effect": "deflects", "pays_for_nearness": True},
    "ends the episode": {"effect": "kills"},
    "costs a fine": {"effect": "fines"},
}


def measure(bench: Bench) -> None:
    walls(bench)
    sepsis(bench)


def walls(bench: Bench) -> None:
    heading("the wall", "through it: truth", "`pe`", "round it: truth", "`pe`")
    for name, settings in WALLS.items():
        for rng in map(np.random.default_rng, WALL_SEEDS):
            task = task_in(Wall(rng, **settings), rng, 20_000, bench.data)
            row(name, *_beside_the_truth(task, ["straight", "round"]))


def sepsis(bench: Bench) -> None:
    heading(
        *("probabilities", "`rank`: truth", "`pe`"),
        *("`improve`: true gain", "reported gain", "called real"),
    )
    for is_logged in (True, False):
        for rng in map(np.random.default_rng, SEPSIS_SEEDS):
            task = task_in(Sepsis(rng, is_logged), rng, 30_000, bench.data)
            found = pe_cli.improve(task.logs, check=False, **task.keywords)
            gain, truth = found.gain, task.value_of(found.policy) - task.truths["logged"]
            row(
                "logged" if is_logged else "not logged",
                *_beside_the_truth(task, ["weaning"]),
                f"{truth:+.2f}",
                "undetermined" if found.status == "undetermined" else _cell(gain),
                "yes" if found.status != "undetermined" and gain.low > 0 else "no",
            )


def _beside_the_truth(task: Task, names: list[str]) -> list[str]:
    policies = {name: task.policies[name] for name in names}
    ranking = pe_cli.rank(task.logs, policies, check=False, **task.keywords)
    rows = {each["name"]: each for each in ranking.summary["policies"]}
    cells = []
    for name in names:
        is_open = rows[name]["status"] == "undetermined"
        cells += [
            f"{task.truths[name]:.3g}",
            "undetermined" if is_open else _cell(ranking[name].value),
        ]
    return cells


def _cell(value: Any) -> str:
    return f"{value.estimate:.3g} [{value.low:.3g}, {value.high:.3g}]"
