"""A policy's action values on histories, by one regression a step, from the last step back.

This is fitted Q evaluation without a state (Bang and Robins, 2005), which suits short episodes. The
last step's regression is the same for every policy, and with one step it is the only one.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pe_cli.models.blend import Blend
from pe_cli.models.regressions import Coded, Regressions
from pe_cli.models.sample import ages_of

if TYPE_CHECKING:
    from pe_cli.models.target import Target

# A policy that spreads over more actions than this is valued at so many draws a row.
MOST_DRAWS = 8


class RowValues(NamedTuple):
    """For each logged row, by fits that never saw it. Both values are 0 past the horizon."""

    here: np.ndarray  # V(h)
    taken: np.ndarray  # Q(h, a) of the logged action
    chances: np.ndarray  # the policy's probability of that action
    untried: np.ndarray  # and of one that the logs never take


def row_values(target: "Target") -> RowValues:
    models, rows, parts = target.models, target.models.rows, []
    regressions, fits = rows.regressions, _fits_by_age(target)
    is_untried = ~np.isin(np.arange(models.taken.actions.count + 1), rows.tried)
    for number, (data, coded) in enumerate(rows.coded()):
        choices, ages = target.choices_in(data, number), ages_of(data, 0)
        here, taken = np.zeros((2, data.n))
        for age, own in fits.items():
            at = np.flatnonzero(ages == age)
            here[at] = _state_values(regressions, own, coded.take(at), choices[at])
            taken[at] = regressions.returns(coded.take(at), own)
        chances = choices[np.arange(data.n), coded.actions[:, 0]]
        parts.append((here, taken, chances, choices @ is_untried))
    return RowValues(*map(np.concatenate, zip(*parts, strict=True)))


def _fits_by_age(target: "Target") -> dict[int, list[Blend]]:
    regressions, question = target.models.rows.regressions, target.models.asked
    sample, coded = regressions.sample, regressions.coded
    data = sample.data
    ages = np.unique(sample.ages[~regressions.is_lost])
    *earlier, last = ages[ages < (question.horizon or np.inf)].tolist()
    fits, values = {last: regressions.last_rewards(last)}, np.zeros(data.n)
    choices = target.choices_in(data, 0) if earlier else np.zeros(0)
    for age in reversed(earlier):
        at = np.flatnonzero(sample.ages == age + 1)
        values[at] = _state_values(regressions, fits[age + 1], coded.take(at), choices[at])
        onward = question.gamma * np.roll(values, -1) * ~data.ends
        fits[age] = regressions.fit_at(age, data.rewards + onward)
    return fits


def _state_values(
    regressions: Regressions, fits: list[Blend], coded: Coded, choices: np.ndarray
) -> np.ndarray:
    if not len(choices):
        return np.zeros(0)
    rows, chosen, chances = support(choices, np.random.default_rng(regressions.sample.seed))
    return np.bincount(
        rows, chances * regressions.returns_of(coded, rows, chosen, fits), len(choices)
    )


def support(choices: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The rows, actions and probabilities of what it may do, or of evenly spaced draws."""
    if np.count_nonzero(choices) > MOST_DRAWS * len(choices):
        marks = np.floor(MOST_DRAWS * choices.cumsum(axis=1) + rng.random((len(choices), 1)))
        choices = np.diff(marks, axis=1, prepend=0) / MOST_DRAWS
    rows, chosen = np.nonzero(choices)
    return rows, chosen, choices[rows, chosen]
