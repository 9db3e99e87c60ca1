"""Predictions beside what followed them, for `pe plot --fit`."""

from typing import Any

import numpy as np

from pe_cli.data import combine
from pe_cli.estimators.choice import Design
from pe_cli.estimators.logged_value import SPENT_DISCOUNT
from pe_cli.estimators.sample import backwards
from pe_cli.objective.problem import Problem

POINTS, TRAINING_ROWS = 300, 20_000


def fit_picture(
    design: Design, problem: Problem, theta: np.ndarray, held: np.ndarray | None
) -> dict[str, Any] | None:
    """From held-out episodes, where the run has any: its `holdout`, or else its folds."""
    if held is not None and held.size:
        return _thinned(held, "return in held-out episodes")
    if design.validation is not None:
        against = (
            "return"
            if design.choice and "returns" in design.choice["by"]
            else "reward plus next value"
        )
        return _thinned(design.validation, f"{against} in held-out episodes")
    if problem.horizon:
        return None
    chunk = next(problem.episodes.chunks())
    chunk = combine.take(chunk, np.arange(min(chunk.n, TRAINING_ROWS)))
    values, discounts = chunk.states @ theta, problem.gamma * ~chunk.terminals
    if chunk.inherits is not None or chunk.ratios is not None:
        targets = chunk.rewards + discounts * values[chunk.successors]
        return _thinned(
            np.array([values[: chunk.n], targets]), "reward plus next value in training episodes"
        )
    ends = np.append(chunk.ends[:-1], True)
    returns = backwards(
        chunk.rewards + ends * discounts * values[chunk.successors], discounts * ~ends
    )
    fair = backwards(ends * discounts, discounts * ~ends) <= SPENT_DISCOUNT
    rows = fair if fair.any() else ~fair
    return _thinned(
        np.array([values[: chunk.n][rows], returns[rows]]), "return in training episodes"
    )


def _thinned(pairs: np.ndarray, against: str) -> dict[str, Any] | None:
    known = np.flatnonzero(np.isfinite(pairs).all(axis=0))
    chosen = np.random.default_rng(0).permutation(known)[:POINTS]
    return (
        {"against": against, "predicted": pairs[0, chosen], "targets": pairs[1, chosen]}
        if len(chosen)
        else None
    )
