"""Whether logged probabilities agree with how often the logged actions were taken."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from pe_cli.data.convention import Convention
from pe_cli.readers.columns.log import Log
from pe_cli.readers.episodes.findings import Finding
from pe_cli.readers.episodes.timeline import Timeline

BLOCK_ROWS = 1 << 15  # its temporary arrays stay in the cache
# A gap counts if it is beyond chance, in standard errors, and too large to come from rounding or
# from a fair model of the probabilities, as a share.
BEYOND_CHANCE = 4.5
LEAST_GAP = 0.05
LEAST_EXCESS = 0.2
# Probabilities are grouped in tenths, outwards from a half. The edges avoid round numbers.
GROUP_WIDTH, GROUP_EDGE = 0.1, 0.5377
MOST_GROUP = 5
# Few rows prove nothing, but may fit the chance of treatment so many times better.
ODDS_TO_ASK, ODDS_AGAINST_A_KEY = 10, 1000
LEAST_CHANCE = 1e-3


class Tally(NamedTuple):
    """Sums over the rows of each action and group of probabilities p. Tallies of files add up."""

    name: str
    actions: np.ndarray  # as text
    groups: np.ndarray
    sums: np.ndarray  # of 1, 1 − p, (1 − p)², 1 / p and 1 / p²
    may_be_of_one_action: bool  # it is one plain column, and the user has not said that it is


def tally(log: Log, timeline: Timeline, convention: Convention) -> Tally | None:
    """None unless each step has one discrete action, and its probability."""
    if not log.behavior or not log.actions or log.actions.width > 1:
        return None
    found, delay = [], int(convention.action_timing == "arriving")
    for start in range(0, log.rows, BLOCK_ROWS):
        own = timeline.kept(start - delay, min(start + BLOCK_ROWS, log.rows) - delay)
        first = max(start - delay, 0)
        steps = own[first - start + delay :]  # a view, without the row before the first
        steps &= ~log.forces(first, first + len(steps), steps)
        taken = log.actions.read(start, start + len(own), own)[own, 0]
        chances = np.exp(log.behavior.logs(start, start + len(own), own)[own])
        if (taken != np.floor(taken)).any():
            return None
        if not chances.all():
            taken, chances = taken[chances > 0], chances[chances > 0]
        found.append(_sums(taken, chances))
    actions, groups, sums = map(np.concatenate, zip(*found, strict=True))
    space = log.space("actions")
    labels = space.dimensions[0].labels if space else ()
    names = np.array(labels)[actions] if labels else actions.astype(str)
    is_plain = len(log.layout.arrays("behavior_probs")) == log.behavior.column.width == 1
    return Tally(log.behavior.first.array.name, names, groups, sums, is_plain)


def _sums(taken: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    actions, width = np.unique(taken).astype(np.int64), 2 * MOST_GROUP + 1
    offsets = np.minimum(chances, 1) - 0.5
    groups = (offsets / GROUP_WIDTH + np.copysign(GROUP_EDGE, offsets)).astype(np.int64)
    places = np.searchsorted(actions, taken) * width + groups + MOST_GROUP
    rests, weights = 1 - chances, 1 / chances
    terms = None, rests, rests * rests, weights, weights * weights
    sums = np.column_stack([np.bincount(places, each) for each in terms])
    used = np.flatnonzero(sums[:, 0])
    return actions[used // width], used % width - MOST_GROUP, sums[used]


def mismatch(tallies: list[Tally], keyed: Container[str]) -> Finding | None:
    """`keyed` has the roles that the user has named."""
    if not any(len(each.actions) for each in tallies):  # no step had a choice
        return None
    columns, *parts, _ = zip(*tallies, strict=True)
    name, (actions, groups, sums) = columns[0], map(np.concatenate, parts)
    names, numbers = np.unique(actions, return_inverse=True)
    counts, rests, rest_squares, weights, weight_squares = sums.T
    rows = counts.sum()
    # Weighted by 1 / p, each action's rows stand for the rows in which it was possible.
    totals, squares = np.bincount(numbers, weights), np.bincount(numbers, weight_squares)
    excess = totals - rows
    is_wrong = ((excess > BEYOND_CHANCE * np.sqrt(squares)) & (excess > LEAST_EXCESS * rows)).any()
    is_wrong |= rests.sum() < -LEAST_GAP * rows  # percentages, or weights
    if len(names) == 2:
        # Of the rows in which the second action had a chance near e, a share e should take it.
        signs = 2 * numbers - 1
        places = signs * groups + MOST_GROUP
        gaps, variances = np.bincount(places, signs * rests), np.bincount(places, rest_squares)
        variances = np.maximum(variances, np.bincount(places, rests - rest_squares))
        is_sure = (gaps**2 / np.maximum(variances, 1)).sum() > BEYOND_CHANCE**2 + 2 * len(gaps)
        is_large = np.abs(gaps).sum() > LEAST_GAP * rows
        is_wrong |= is_sure and is_large
        if is_large and tallies[0].may_be_of_one_action:
            odds = _odds_of_one_action(numbers, groups, counts, rests)
            is_wrong |= odds > np.log(ODDS_AGAINST_A_KEY)
            if not is_wrong and "behavior_probs" not in keyed and odds > np.log(ODDS_TO_ASK):
                return Finding(
                    f"'{name}' fits these few rows better as the chance of one and the same "
                    "action than as that of each row's own",
                    f"If it is the chance of the second of two actions, such as treatment, pass "
                    f"`key='treatment_probs={name}'`. If it is that of the action that was taken, "
                    f"pass `key='behavior_probs={name}'`.",
                )
    if not is_wrong:
        return None
    return Finding(
        f"the actions were not taken as often as '{name}' says, so it is not the probability of "
        "each row's own action",
        f"If it is the chance of the second of two actions, such as treatment, pass "
        f"`key='treatment_probs={name}'`. To do without it, pass `key='behavior_probs=none'`.",
    )


def _odds_of_one_action(
    actions: np.ndarray, groups: np.ndarray, counts: np.ndarray, rests: np.ndarray
) -> float:
    """The log-likelihood ratio of "p is the chance of one of the two actions" over "of the row's
    own". Among rows whose p is near m or 1 − m, either reading says in which rows the rarer action
    was taken, which has the chance m, and leaves open how often each action is the rarer."""
    ratios = np.zeros(2)
    for size in range(1, MOST_GROUP + 1):
        own, is_high = np.abs(groups) == size, groups > 0
        cells = np.bincount((2 * actions + is_high)[own], counts[own], 4).reshape(2, 2)
        if rows := cells.sum():
            rare = max(np.where(is_high, rests, counts - rests)[own].sum() / rows, LEAST_CHANCE)
            lows, first_is_low = cells[:, 0].sum(), cells[0, 0] + cells[1, 1]
            taken = _fit(lows, rows, rare) + _fit(first_is_low, rows)
            for action, rarer in enumerate((first_is_low, rows - first_is_low)):
                ratios[action] += _fit(rarer, rows, rare) + _fit(lows, rows) - taken
    return float(ratios.max())


def _fit(hits: float, rows: float, chance: float | None = None) -> float:
    """The log-likelihood of a chance, or of the one that fits best."""
    chance = min(max(hits / rows, 1e-9), 1 - 1e-9) if chance is None else chance
    return hits * np.log(chance) + (rows - hits) * np.log(1 - chance)
