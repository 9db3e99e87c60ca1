"""The error of learned values on episodes that the solver never saw."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from pe_cli.data.transitions import Transitions
from pe_cli.linalg.recurrence import sums_to_go
from pe_cli.models.question import Question
from pe_cli.models.returns import SPENT_DISCOUNT


class Rows(NamedTuple):
    """A model's value of each row, beside what followed that row."""

    values: np.ndarray
    td_targets: np.ndarray
    returns: np.ndarray  # weighted by the ratios, and completed by the model after a timeout
    is_complete: np.ndarray  # the return owes almost nothing to the model
    ratios: np.ndarray


def beside_targets(
    chunks: Iterable[Transitions],
    question: Question,
    theta: np.ndarray,
    limits: tuple[float, float] = (-math.inf, math.inf),
) -> Rows:
    pieces, has_returns = [], True
    for chunk in chunks:
        values = np.clip(chunk.states @ theta, *limits)
        ratios = np.ones(chunk.n) if chunk.ratios is None else chunk.ratios
        discounts = question.gamma * ~chunk.terminals
        onward = discounts * values[chunk.successors]
        has_returns &= chunk.inherits is None  # another policy's returns were never logged
        pieces.append([values[: chunk.n], onward, chunk.rewards, ratios, discounts, chunk.ends])
    values, onward, rewards, ratios, discounts, ends = np.concatenate(pieces, axis=1)

    links, tails = discounts * (1 - ends), ends * onward
    is_complete = sums_to_go(ends * discounts, links) <= SPENT_DISCOUNT
    if horizon := question.horizon:
        steps, tails = sums_to_go(np.ones(len(ends)), 1 - ends), 0
        is_cut = sums_to_go(ends * (discounts > 0), 1 - ends) > 0
        is_complete = np.where(is_cut | question.reaches_limit, steps == horizon, steps <= horizon)
    returns = sums_to_go(ratios * (rewards + tails), ratios * links)
    return Rows(values, rewards + onward, returns, is_complete & has_returns, ratios)


def holdout_errors(
    chunks: Callable[[], Iterable[Transitions]],
    question: Question,
    theta: np.ndarray,
    seen: np.ndarray,
    limits: tuple[float, float],
) -> tuple[dict[str, Any], np.ndarray]:
    """The RMS errors, and the (2, m) values and returns of the rows whose return is complete."""
    rows = beside_targets(chunks(), question, theta, limits)
    pairs, ratios = np.array([rows.values, rows.returns])[:, rows.is_complete], rows.ratios
    has_td = ratios.any() and not question.horizon
    td_squares = (rows.td_targets - rows.values) ** 2
    unseen = sum(chunk.states[: chunk.n].touches(~seen).sum() for chunk in chunks())
    errors = {
        "return_rmse": math.sqrt(np.mean(np.diff(pairs, axis=0) ** 2)) if pairs.size else None,
        "td_rmse": math.sqrt(ratios @ td_squares / ratios.sum()) if has_td else None,
        "unseen_share": float(unseen / len(ratios)),
    }
    return errors, pairs
