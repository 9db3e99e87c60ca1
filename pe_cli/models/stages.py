"""A policy's action values on histories, by one regression a step, from the last step back.

This is fitted Q evaluation without a state (Bang and Robins, 2005), which suits short episodes. The
last step's regression is the same for every policy, and with one step it is the only one.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pe_cli.models.blend import Blend
from pe_cli.models.regressions import Coded
from pe_cli.system.threads import thread_map

if TYPE_CHECKING:
    from pe_cli.models.target import Asked, Target

# A policy that spreads over more actions than this is valued at so many draws a row.
MOST_DRAWS = 8


class RowValues(NamedTuple):
    """For each logged row, by fits that never saw it. Both are 0 past the horizon."""

    here: np.ndarray  # V(h)
    taken: np.ndarray  # Q(h, a) of the logged action


class Support(NamedTuple):
    """What a policy may do at some rows: an entry for each row and action, in the rows' order."""

    rows: np.ndarray
    actions: np.ndarray
    chances: np.ndarray

    def within(self, mask: np.ndarray) -> "Support":
        """At the marked rows."""
        return self if mask.all() else Support(*(each[mask[self.rows]] for each in self))


def row_values(target: "Target") -> RowValues:
    rows, fits = target.models.rows, _fits_by_age(target)
    regressions, last_rewards, last = rows.regressions, rows.last_rewards, max(fits)
    is_table = last_rewards.shape[1] == target.models.action_set.count

    def values(job: tuple[Coded, "Asked"]) -> tuple[np.ndarray, np.ndarray]:
        coded, asked = job
        ages, known = rows.ledger.ages[asked.place], last_rewards[asked.place]
        logged, (here, taken) = coded.actions[:, 0], np.zeros((2, len(ages)))
        for age, own in fits.items():
            at, choices = np.flatnonzero(ages == age), asked.support.within(ages == age)
            if age == last:
                taken[at] = known[at, logged[at] * is_table]
            else:
                taken[at] = regressions.returns(coded.take(at), own)
            found, is_new = taken[choices.rows], choices.actions != logged[choices.rows]
            if age == last and is_table:
                is_new = choices.actions == known.shape[1]  # one that the logs lack
                found = known[choices.rows, choices.actions * ~is_new]
            found[is_new] = regressions.returns_of(
                coded, choices.rows[is_new], choices.actions[is_new], own
            )
            here += np.bincount(choices.rows, choices.chances * found, len(here))
        return here, taken

    parts = thread_map(values, zip(rows.coded(), target.asked, strict=True))
    return RowValues(*map(np.concatenate, zip(*parts, strict=True)))


def _fits_by_age(target: "Target") -> dict[int, list[Blend]]:
    regressions, question = target.models.rows.regressions, target.models.asked
    sample, (*earlier, last) = regressions.sample, regressions.ages
    fits, data = {last: regressions.last_rewards}, sample.data
    if not earlier:
        return fits
    choices = support(target.choices_in(sample), np.random.default_rng(sample.seed))
    for age in reversed(earlier):
        rows, actions, chances = choices.within(sample.ages == age + 1)
        found = regressions.returns_of(regressions.coded, rows, actions, fits[age + 1])
        values = np.bincount(rows, chances * found, data.n)
        onward = question.gamma * np.roll(values, -1) * ~data.ends
        fits[age] = regressions.fit_at(age, data.rewards + onward)
    return fits


def support(choices: np.ndarray, rng: np.random.Generator) -> Support:
    """Of evenly spaced draws, where it is wide."""
    is_possible = choices > 0
    if np.count_nonzero(is_possible) > MOST_DRAWS * len(choices):
        marks = np.floor(MOST_DRAWS * choices.cumsum(axis=1) + rng.random((len(choices), 1)))
        choices = np.diff(marks, axis=1, prepend=0) / MOST_DRAWS
        is_possible = choices > 0
    places = np.flatnonzero(is_possible)
    rows, actions = np.divmod(places.astype(np.int32), choices.shape[1])
    return Support(rows, actions, choices.ravel()[places])
