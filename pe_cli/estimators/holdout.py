"""The error of learned values on episodes that the solver never saw."""

import math
from typing import Any

import numpy as np

from pe_cli.data.episodes import Episodes
from pe_cli.estimators.logged_value import SPENT_DISCOUNT
from pe_cli.estimators.question import Question
from pe_cli.estimators.sample import backwards


def holdout_errors(
    held: Episodes,
    question: Question,
    theta: np.ndarray,
    seen: np.ndarray,
    limits: tuple[float, float],
) -> tuple[dict[str, Any], np.ndarray]:
    """Values against TD targets, and against the returns that followed, weighted off-policy. Also
    the (2, m) values and returns themselves, for the rows whose return is known."""
    pieces, has_returns = [], True
    for chunk in held.chunks():
        values = np.clip(chunk.states @ theta, *limits)
        ratios = np.ones(chunk.n) if chunk.ratios is None else chunk.ratios
        discounts = question.gamma * ~chunk.terminals
        onward = discounts * values[chunk.successors]
        unseen = chunk.states[: chunk.n].touches(~seen)
        has_returns &= chunk.inherits is None  # another policy's returns were never logged
        pieces.append(
            [values[: chunk.n], onward, chunk.rewards, ratios, discounts, chunk.ends, unseen]
        )
    values, onward, rewards, ratios, discounts, ends, unseen = np.concatenate(pieces, axis=1)

    td_errors, links = rewards + onward - values, discounts * (1 - ends)
    returns = backwards(ratios * (rewards + ends * onward), ratios * links)
    # After a timeout the return leans on the learned value, which must not grade itself.
    fair = backwards(ends * discounts, links) <= SPENT_DISCOUNT
    if horizon := question.horizon:
        steps, is_cut = (
            backwards(np.ones(len(ends)), 1 - ends),
            backwards(ends * (discounts > 0), 1 - ends) > 0,
        )
        fair = np.where(is_cut, steps == horizon, steps <= horizon)
        returns = backwards(ratios * rewards, ratios * links)
    fair &= has_returns
    errors = {
        "episodes": held.count,
        "n": held.n,
        "return_rmse": math.sqrt(np.mean((values - returns)[fair] ** 2)) if fair.any() else None,
        "td_rmse": math.sqrt(ratios @ td_errors**2 / ratios.sum())
        if ratios.any() and not horizon
        else None,
        "unseen_share": float(unseen.mean()),
    }
    return errors, np.array([values[fair], returns[fair]])
