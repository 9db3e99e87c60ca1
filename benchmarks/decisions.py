"""How often intervals hold under weights, clusters, censoring and confounding, and jointly."""

from functools import cache
from typing import Any

import numpy as np

import pe_cli
from benchmarks.harness import Bench, heading, row
from benchmarks.tasks.customers import Customers, offer_to_the_active

EPISODES = 2000
DATA_SETS = {1: 200, 3: 200}  # by the number of steps
CASES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "weights": ({"is_sampled": True}, {}),
    "clusters": ({"stores": 30}, {}),
    "censoring": ({"is_censored": True}, {}),
    "segments": ({}, {"by": ["plan", "region"]}),
    "metrics": ({}, {"metric": ["discount given:min", "complaints:min"]}),
    "confounding": ({"confounding": 1.5}, {"confounding": 1.5}),
}


def measure(bench: Bench) -> None:
    heading("case", "steps", "data sets", "logged value", "policy's value", "gain", "gain's width")
    for steps, count in DATA_SETS.items():
        for case in CASES:
            *held, width = np.mean([trial(case, steps, seed) for seed in range(count)], axis=0)
            row(case, steps, count, *(f"{each:.1%}" for each in held), f"{width:.3f}")


def trial(case: str, steps: int, seed: int) -> list[float]:
    """Whether each kind of interval held, for all the segments or metrics if there are any."""
    world, asked = _world(case, steps), CASES[case][1]
    table, keywords = world.logs(EPISODES, seed)
    ranking = pe_cli.rank(
        table, {"new": offer_to_the_active}, check=False, threads=1, **keywords, **asked
    )
    rows = {each["name"]: each for each in ranking.summary["policies"]}
    logged, new = _parts(rows["logged"]), _parts(rows["new"])
    held, widths = np.ones(3, bool), []
    for name in new:
        before, after = _truth(world, *name)
        figures = logged[name]["value"], new[name]["value"], new[name]["gain"]
        held &= [
            a["low"] <= b <= a["high"]
            for a, b in zip(figures, (before, after, after - before), strict=True)
        ]
        widths.append(figures[2]["high"] - figures[2]["low"])
    return [*held, np.mean(widths)]


def _parts(ranked: dict[str, Any]) -> dict[tuple[str, ...], dict[str, Any]]:
    parts = {(name,): each for name, each in ranked["metrics"].items()}
    for column, segments in ranked["segments"].items():
        parts |= {("reward", column, label): each for label, each in segments.items()}
    return parts or {("reward",): ranked}


@cache
def _world(case: str, steps: int) -> Customers:
    return Customers(steps, **CASES[case][0])


@cache
def _truth(world: Customers, column: str, *segment: str) -> tuple[float, float]:
    return world.truth(column, **dict([segment] if segment else []))
