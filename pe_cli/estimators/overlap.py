"""How like a policy is to the one that made the logs."""

from typing import NamedTuple

import numpy as np

from pe_cli.data.roster import effective_size
from pe_cli.estimators.answer import Answer
from pe_cli.estimators.estimate import Method
from pe_cli.models.returns import SPENT_DISCOUNT
from pe_cli.models.target import Target

WEIGHTED = Method.ONE_STEP, Method.STAGEWISE, Method.DOUBLY_ROBUST, Method.IMPORTANCE


class Overlap(NamedTuple):
    """A figure is None where the actions are continuous, and come without ratios."""

    agreement: float | None = None
    effective_episodes: float | None = None
    unused_propensities: str | None = None


def overlap(target: Target, answer: Answer) -> Overlap:
    if target.is_logging_policy:
        shares = target.models.returns.roster.shares
        return Overlap(effective_episodes=round(effective_size(shares), 6))
    chances, weights = target.chances, target.models.rows.sampled.weights
    agreement = None if chances is None else float(np.average(chances, weights=weights))
    return Overlap(agreement, effective_episodes(target), _why_unused(target, answer))


def effective_episodes(target: Target) -> float | None:
    """Kish's effective sample size of whole episodes' weights, as far as their rewards count."""
    if target.row_ratios is None:
        return None
    ledger = target.models.rows.ledger
    counts = ledger.discounts(target.models.asked) > SPENT_DISCOUNT
    ends = ledger.firsts + ledger.by_episode(counts.astype(int)) - 1
    return effective_size((ledger.counted * ledger.products(target.row_ratios))[ends])


def _why_unused(target: Target, answer: Answer) -> str | None:
    """None if there are no logged propensities, or if they gave the number."""
    if answer.method in WEIGHTED:
        return None
    if not target.has_true_ratios:
        is_partial = target.models.logs.survey.counts["rows_with_behavior"]
        return "some of the files lack them" if is_partial else None
    if target.has_choices and not target.models.action_set.count:
        return "the actions are continuous, and the policy gives no density to set against them"
    if any(each.method in WEIGHTED for each in answer.estimates):
        return f"{answer.method} is more precise, so they served only to check it"
    if any(each.method in WEIGHTED for each in answer.declined):
        return "the policy differs too much from the logs: its weights rest on too few episodes"
    if not target.models.sample.has_enough_episodes:
        return "there are too few episodes to weigh"
    return "every state has enough rows of each action for their plain means"
