"""Coordinates for ids, whose numbers say nothing of which states are alike."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from pe_cli.models.history.coding import Coding

if TYPE_CHECKING:
    from pe_cli.models.history.steps import Steps

LEAST_IDS = 14
MOST_IDS = 1024
DIMENSIONS = 10
# Up to this many discrete actions each have their own mean reward.
MOST_ACTIONS = 8
# Whole numbers are counts, and need no embedding, if neighbours correlate this well in how often
# they are seen, or in its first coordinate.
ORDERED = 0.7
# As if each id also had this many steps to and from ids at random, so that the graph is connected.
PRIOR_STEPS = 0.5


def with_embedding(coding: Coding, column: int, steps: "Steps") -> Coding:
    """The slowest modes of the graph of transitions (Mahadevan's proto-value functions), and the
    mean rewards on leaving and on reaching each id."""
    both = np.append(steps.here[:, column], steps.there[:, column])
    ids, places = np.unique(both, return_inverse=True)
    if not LEAST_IDS <= len(ids) <= MOST_IDS or (ids % 1).any():
        return coding
    count, (here, there) = len(ids), places.reshape(2, -1)
    links = np.bincount(here * count + there, here != there, count**2).reshape(count, count)
    links = links + links.T + PRIOR_STEPS / count
    slowest = [count - DIMENSIONS - 1, count - 2]
    modes = linalg.eigh(links, np.diag(links.sum(axis=1)), subset_by_index=slowest)[1][:, ::-1]
    profiles = np.sqrt(np.bincount(places)), modes[:, 0]
    if any(each.std() and np.corrcoef(each[1:], each[:-1])[0, 1] > ORDERED for each in profiles):
        return coding
    rewards = [
        np.bincount(each, steps.rewards - steps.rewards.mean(), count)
        / (np.bincount(each, minlength=count) + 1)
        for each in (here, there)
    ]
    if steps.is_discrete and (kinds := steps.actions.max() + 1) <= MOST_ACTIONS:
        cells, rest = here * kinds + steps.actions[:, 0], steps.rewards - steps.rewards.mean()
        sums, sizes = (np.bincount(cells, each, count * kinds) for each in (rest, None))
        rewards[:1] = (sums / (sizes + 1)).reshape(count, kinds).T
    table = np.column_stack([modes, *rewards])
    table = Coding.fit(table[here], 0).numbers(table)
    return replace(coding, embedded=column, ids=ids, embedding=table)
