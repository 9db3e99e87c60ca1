"""Which of many columns matter: those that predict the reward, the ending or the logged action,
then those that predict them, and so on.

Keeping the action's predictors too is double selection (Belloni, Chernozhukov and Hansen, 2014).
It guards against a confounder whose effect on the outcome is too weak to be seen.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pe_cli.linalg.recurrence import decayed_sums
from pe_cli.models.history.coding import Coding
from pe_cli.models.history.scores import (
    BENDS,
    Smoother,
    critical_score,
    row_blocks,
    row_scores,
    summed,
    unit_score,
)
from pe_cli.models.history.steps import Steps

# Up to FEW_COLUMNS are all kept, and screening stops at MOST_COLUMNS.
FEW_COLUMNS = 4
MOST_COLUMNS = 48
FALSE_ALARMS = 0.1
# A column may matter only together with an action, or with one of the first columns found.
MOST_MODIFIERS = 4
MOST_ACTION_TARGETS = 8
DECAY = 0.7
OUTLIER = 4.0
BENDS_A_COLUMN = 24
# So many rows of large logs show the plain columns first, which saves rounds on all the rows.
FIRST_ROWS = 15_000
ROW_FIELDS = ("here", "there", "actions", "rewards", "terminals", "ages")


def relevant_columns(
    steps: Steps, actions: np.ndarray, units: np.ndarray, known: Sequence[int] = ()
) -> np.ndarray:
    """In the order in which they were found, after those `known`. `actions` are coded."""
    if steps.here.shape[1] <= FEW_COLUMNS:
        return np.arange(steps.here.shape[1])
    found, stride = np.array(known, int), len(units) // FIRST_ROWS
    if stride > 2 and len(rows := np.flatnonzero(units % stride == 0)) < len(units) / 2:
        some = {name: getattr(steps, name)[rows] for name in ROW_FIELDS}
        found = _extended(found, replace(steps, **some), actions[rows], units[rows])
    return _extended(found, steps, actions, units)


def _extended(
    found: np.ndarray, steps: Steps, actions: np.ndarray, units: np.ndarray
) -> np.ndarray:
    coding, ended = Coding.fit(steps.here), steps.terminals[:, None].astype(np.float32)
    terms, sources = _terms(coding, steps)
    while len(found) < min(MOST_COLUMNS, steps.here.shape[1]):
        here, there = steps.here[:, found], steps.there[:, found]
        states = Coding.fit(here)(here) if len(found) else actions[:, :0]
        # A column that never changes predicts itself.
        nexts = ((there - coding.center[found]) / coding.scale[found])[:, (here != there).any(0)]
        outcomes = np.column_stack([steps.rewards / (steps.rewards.std() or 1), nexts])
        bends = min(BENDS, BENDS_A_COLUMN * (1 + len(found)))
        modifiers = [
            1,
            ended,
            *actions.T[:MOST_MODIFIERS, :, None],
            *states.T[: min(len(found), MOST_MODIFIERS), :, None],
        ]
        left = _varying(np.hstack([
            Smoother(states, np.hstack([actions, ended]), bends).residuals(outcomes),
            Smoother(states, actions, bends).residuals(ended),
            Smoother(states, actions[:, :0], bends).residuals(actions[:, :MOST_ACTION_TARGETS]),
        ]))  # fmt: skip
        modified = [left[:, :1] * each for each in modifiers[1:]]
        modified += [left[:, 1:] * each for each in modifiers[2:4]]
        residuals = _varying(np.hstack([left, *modified]))
        scores = row_scores(terms, residuals) * ~np.isin(sources, found)[:, None]
        new = _sure(scores, terms, residuals, units, most=2 + len(found))
        if not len(new):
            break
        found = np.append(found, list(dict.fromkeys(sources[new])))
    return found[:MOST_COLUMNS]


def _terms(coding: Coding, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
    """Each column's codes, square and running mean, centred, and the column of each term."""
    columns, has_past = np.arange(len(coding.center)), steps.ages.any()
    sources = np.concatenate([coding.sources, *[columns] * (1 + has_past)])
    terms = np.empty((len(steps.ages), len(sources)), np.float32)

    def fill(rows: slice) -> list[np.ndarray]:
        codes = coding(steps.here[rows])
        numbers = codes[:, : len(columns)].clip(-OUTLIER, OUTLIER)
        parts = [numbers, codes[:, len(columns) :], np.square(numbers)]
        if has_past:  # a block's edge cuts one episode's past short, which hardly matters
            parts.append(decayed_sums(DECAY * (steps.ages[rows] > 0), numbers))
        return [np.concatenate(parts, axis=1, out=terms[rows]).sum(axis=0)]

    (totals,) = summed(fill, row_blocks(len(terms)))
    terms -= (totals / len(terms)).astype(np.float32)
    return terms, sources


def _varying(residuals: np.ndarray) -> np.ndarray:
    """Those that are more than rounding and a ridge's shrinkage, centred."""
    columns = np.array(residuals.T, np.float32, order="C")
    columns -= columns.mean(axis=1, keepdims=True)
    return columns[np.einsum("ij,ij->i", columns, columns) > 1e-6 * len(residuals)].T


def _sure(
    scores: np.ndarray, terms: np.ndarray, residuals: np.ndarray, units: np.ndarray, most: int
) -> np.ndarray:
    """The best terms, as long as whole units bear them out."""
    if not scores.size:
        return np.zeros(0, int)
    least, partners = critical_score(scores.size, FALSE_ALARMS), scores.argmax(axis=1)
    best = scores.max(axis=1)
    order = np.argsort(-best)[: min((best > least).sum(), 10 * most)]
    checked = np.array([unit_score(terms[:, k], residuals[:, partners[k]], units) for k in order])
    return order[checked > least][:most]
