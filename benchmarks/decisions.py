"""How often intervals hold under weights, clusters, censoring and confounding, and jointly."""

from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import pe_cli
from benchmarks.harness import Bench, heading, row
from benchmarks.tasks.customers import Customers, offer_to_the_active

EPISODES = 2000
CLICK_LOGS = 40
DATA_SETS = {1: 200, 2: 100}  # by the number of steps
CASES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "weights": ({"is_sampled": True}, {}),
    "clusters": ({"stores": 30}, {}),
    "censoring": ({"is_censored": True}, {}),
    "segments": ({}, {"by": ["plan", "region"]}),
    "metrics": ({}, {"metric": ["discount given:min", "complaints:min"]}),
    "confounding": ({"confounding": 1.5}, {"confounding": 1.5}),
}


def measure(bench: Bench) -> None:
    coverage()
    sharpness()
    clicks()


def coverage() -> None:
    heading("case", "steps", "data sets", "logged value", "policy's value", "gain", "gain's width")
    for steps, count in DATA_SETS.items():
        for case in CASES:
            *held, width = np.mean([trial(case, steps, seed) for seed in range(count)], axis=0)
            row(case, steps, count, *(f"{each:.1%}" for each in held), f"{width:.3f}")


def sharpness() -> None:
    """One step, normal noise whose spread varies, and so a sharp bound that is known exactly."""
    heading("L", "half-width of the bound", "the sharp one")
    rng = np.random.default_rng(0)
    shown = rng.normal(size=(20_000, 3))
    chances, spreads = expit(shown[:, 0]), np.exp(shown[:, 1] / 2)
    actions = 1 * (rng.random(len(shown)) < chances)
    rewards = rng.normal(np.sin(2 * shown[:, 2]) + shown[:, 0] + actions, spreads)
    logs = {"observations": shown, "actions": actions, "rewards": rewards}
    for strength in (1.2, 2, 5):
        ranking = pe_cli.rank(
            logs,
            {"all": lambda shown: np.ones(len(shown), int)},
            one_step=True,
            confounding=strength,
        )
        (bound,) = (a for a in ranking["all"].answer.allowances if a.reason == "confounding")
        tail = stats.norm.pdf(stats.norm.ppf(strength / (strength + 1)))
        sharp = (strength - 1 / strength) * tail * np.mean((1 - chances) * spreads)
        row(strength, f"{(bound.below + bound.above) / 2:.3f}", f"{sharp:.3f}")


def clicks() -> None:
    """Like the Open Bandit sample: 10,000 rows, 80 items, hashed traits and one click in 200."""
    heading("policy", "width over self-normalised weighting's", "coverage", "weighting's")
    rng, items = np.random.default_rng(0), 80
    rates = expit(rng.normal(-5.3, 0.3, items) + rng.normal(0, 0.2, (4, items)))
    logger = rng.dirichlet(np.full(items, 3.0))
    policies = {
        "uniform": np.full(items, 1 / items),
        "ten best": (rates.mean(axis=0).argsort().argsort() >= items - 10) / 10,
    }
    scores: dict[str, list[list[float]]] = {name: [] for name in policies}
    for _ in range(CLICK_LOGS):
        traits, shown = (
            rng.integers([4, 6, 10, 10], size=(10_000, 4)),
            rng.choice(items, 10_000, p=logger),
        )
        clicked = 1 * (rng.random(len(shown)) < rates[traits[:, 0], shown])
        table = pd.DataFrame(np.char.add("h", traits.astype(str))).add_prefix("user_feature_")
        table = table.assign(
            position=1, item_id=shown, click=clicked, propensity_score=logger[shown]
        )
        asked = {name: partial(_everywhere, each) for name, each in policies.items()}
        ranking = pe_cli.rank(table, asked, check=False, threads=1)
        for name, policy in policies.items():
            weights, value, truth = (
                (policy / logger)[shown],
                ranking[name].value,
                policy @ rates.mean(axis=0),
            )
            mean = np.average(clicked, weights=weights)
            margin = 1.96 * np.linalg.norm(weights * (clicked - mean)) / weights.sum()
            held = value.low <= truth <= value.high, abs(mean - truth) <= margin
            scores[name].append([(value.high - value.low) / (2 * margin), *held])
    for name, each in scores.items():
        row(
            name,
            f"{np.median(each, axis=0)[0]:.3f}",
            *(f"{held:.0%}" for held in np.mean(each, axis=0)[1:]),
        )


def _everywhere(chances: np.ndarray, table: pd.DataFrame) -> np.ndarray:
    return np.tile(chances, (len(table), 1))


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
