"""Codes for columns of many labels, such as a branch's id, whose numbers say nothing.

A label is coded by what the other folds' rows with it had on average: the reward, the ending, the
action and the other columns. The action's mean is there because a label that sways both the action
and the outcome is a confounder (Mundlak, 1978).
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from pe_cli.models.history.coding import standardised, whole_columns
from pe_cli.models.history.scores import unit_score
from pe_cli.models.labels import LEAST_LABELS, LabelMeans

if TYPE_CHECKING:
    from pe_cli.models.history.steps import Steps

MOST_ACTION_CODES = 8
MOST_COMPONENTS = 4
# Whole numbers are counts, and need no codes, if neighbours' codes correlate this well.
ORDERED = 0.5
# A code must predict its own fold's rows by this many standard errors, over whole episodes.
SURE_SCORE = 4.0


class LabelCodes:
    def __init__(self, steps: "Steps", columns: Iterable[int], others: np.ndarray) -> None:
        """Any of `columns` may be labels. They may also differ in the `others` of their rows."""
        self.parts: list[tuple[int, LabelMeans, np.ndarray]] = []
        columns = [each for each in columns if _has_many_whole_numbers(steps.here[:, each])]
        if steps.folds is None or not columns:
            return
        actions = steps.action_coding()(steps.actions)[:, :MOST_ACTION_CODES]
        for column in columns:
            labels = steps.here[:, [column]]
            rest = others[:, (others != steps.there[:, [column]]).any(axis=0)]
            targets = np.column_stack([steps.rewards, steps.terminals, actions, rest])
            if (targets := standardised(targets[:, np.ptp(targets, axis=0) > 0])).size:
                means = LabelMeans(labels, targets, steps.folds)
                axes = _axes(means, labels, targets, steps.folds, steps.ages)
                self.parts += [(column, means, axes)] if axes.size else []

    @property
    def columns(self) -> list[int]:
        return [column for column, _, _ in self.parts]

    @property
    def count(self) -> int:
        return sum(axes.shape[1] for _, _, axes in self.parts)

    def __call__(self, observations: np.ndarray, folds: np.ndarray) -> np.ndarray:
        codes = [means(observations[:, [k]], folds) @ axes for k, means, axes in self.parts]
        return np.hstack([observations[:, :0], *codes], dtype=np.float32)


def _has_many_whole_numbers(values: np.ndarray) -> bool:
    return bool(whole_columns(values[:, None])) and len(np.unique(values)) >= LEAST_LABELS


def _axes(
    means: LabelMeans, labels: np.ndarray, targets: np.ndarray, folds: np.ndarray, ages: np.ndarray
) -> np.ndarray:
    """From a label's means to its codes: their sure principal components, with a variance of 1."""
    if not (found := means(labels, folds)).any():
        return np.zeros((0, 0))
    variances, axes = np.linalg.eigh(found.T @ found / len(found))
    kept = np.flatnonzero(variances > 1e-6 * variances[-1])[::-1][:MOST_COMPONENTS]
    axes = axes[:, kept] / np.sqrt(variances[kept])
    codes, levels = found @ axes, np.unique(labels)
    neighbours = levels[np.searchsorted(levels, labels, "right") % len(levels)]
    likeness = (codes * (means(neighbours, folds) @ axes)).mean(axis=0)
    episodes = np.cumsum(ages == 0)
    is_sure = [
        unit_score(code, targets[:, np.abs(code @ targets).argmax()], episodes) > SURE_SCORE
        for code in codes.T
    ]
    return axes[:, (likeness < ORDERED) & is_sure]
