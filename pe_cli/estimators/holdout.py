"""The error of learned values on episodes that the solver never saw."""

import math
from typing import Any

import numpy as np

from pe_cli.data.episodes import Episodes
from pe_cli.estimators.start_value import SPENT_DISCOUNT
from pe_kernels.traces import accumulate


def holdout_errors(
    held: Episodes, gamma: float, theta: np.ndarray, seen: np.ndarray
) -> dict[str, Any]:
    """Values against TD targets, and against the returns that followed, weighted off-policy."""
    pieces = []
    for chunk in held.chunks():
        values = chunk.states @ theta
        ratios = np.ones(chunk.n) if chunk.ratios is None else chunk.ratios
        discounts = gamma * ~chunk.terminals
        onward = discounts * values[chunk.successors]
        unseen = chunk.states[: chunk.n].touches(~seen)
        pieces.append(
            [values[: chunk.n], onward, chunk.rewards, ratios, discounts, chunk.ends, unseen]
        )
    values, onward, rewards, ratios, discounts, ends, unseen = np.concatenate(pieces, axis=1)

    td_errors = rewards + onward - values
    links = discounts * (1 - ends)
    returns = _backwards(ratios * (rewards + ends * onward), ratios * links)
    # After a timeout the return leans on the learned value, which must not grade itself.
    fair = _backwards(ends * discounts, links) <= SPENT_DISCOUNT
    return {
        "episodes": held.survey.counts["episodes"],
        "n": held.n,
        "return_rmse": math.sqrt(np.mean((values - returns)[fair] ** 2)) if fair.any() else None,
        "td_rmse": math.sqrt(ratios @ td_errors**2 / ratios.sum()) if ratios.any() else None,
        "unseen_share": float(unseen.mean()),
    }


def _backwards(terms: np.ndarray, links: np.ndarray) -> np.ndarray:
    """x_t = terms[t] + links[t] x_{t+1}."""
    column = terms[::-1].reshape(-1, 1).copy()
    accumulate(links[::-1].copy(), column, np.zeros(1))
    return column[::-1, 0]
