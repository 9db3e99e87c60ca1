"""Choosing a family of models for each part of a simulator, by held-out loss.

The first fold tries every family. Those that are not surely worse than the best then take the folds
in turn. Fits that the logs cannot tell apart may still differ where a policy goes, and the folds'
spread then shows it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pe_cli.models.crossfit import Fold
from pe_cli.system.progress import report
from pe_cli.system.spreading import spread

# A family is worse than another if its held-out loss is higher by this many standard errors.
WORSE_SCORE = 2.0

# From inputs, values and a fold to a fit, whose `losses` are on the same held-out rows for all.
Family = Callable[..., Any]


class Contest(NamedTuple):
    families: Sequence[Family]
    width: int  # it reads this many of the first inputs
    values: np.ndarray
    folds: Sequence[Fold]


def winners(contests: Sequence[Contest], inputs: np.ndarray) -> list[list[Any]]:
    """For each contest, a fit for each of its folds."""

    def fit(job: tuple[int, int, int]) -> Any:
        (families, width, values, folds), family, fold = contests[job[0]], *job[1:]
        return families[family](np.ascontiguousarray(inputs[:, :width]), values, folds[fold])

    def fitted(jobs: list[tuple[int, int, int]], doing: str) -> list[list[Any]]:
        fits = spread(fit, jobs, lambda done: report(f"{doing}: {done} of {len(jobs)}"))
        return [[f for job, f in zip(jobs, fits, strict=True) if job[0] == k] for k in numbers]

    numbers = range(len(contests))
    trials = [(k, family, 0) for k in numbers for family in range(len(contests[k].families))]
    firsts = fitted(trials, "trying models for a simulator")
    ties = [_tied([fit.losses for fit in each]) for each in firsts]
    turns = [
        (k, ties[k][fold % len(ties[k])], fold)
        for k in numbers
        for fold in range(1, len(contests[k].folds))
    ]
    others = fitted(turns, "learning the simulators")
    return [[firsts[k][ties[k][0]], *others[k]] for k in numbers]


def _tied(losses: list[np.ndarray]) -> list[int]:
    """The best family, and then those that are not surely worse."""
    order = np.argsort([each.mean() for each in losses], kind="stable").tolist()
    excesses = {family: losses[family] - losses[order[0]] for family in order}
    return [
        family
        for family, excess in excesses.items()
        if excess.sum() <= WORSE_SCORE * np.linalg.norm(excess - excess.mean())
    ]
