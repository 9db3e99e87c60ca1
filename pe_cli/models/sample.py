"""Enough of the data to fit models to, held in memory and dealt into folds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from pe_cli.data import combine
from pe_cli.data.actions import ActionSet
from pe_cli.data.episodes import Episodes
from pe_cli.data.matrices import FeatureMatrix
from pe_cli.data.policy import distinct_rows
from pe_cli.data.roster import Roster
from pe_cli.data.transitions import Transitions
from pe_cli.data.whole import whole_episodes
from pe_cli.linalg.recurrence import sums_to_go
from pe_cli.models.crossfit import FOLDS, Fold, deal_folds
from pe_cli.models.question import Question
from pe_cli.system.once import cached_property

# Long episodes are shortened so that the sample has about this many.
ENOUGH_EPISODES = 48
# Fewer episodes than this are too few to tell their own noise, so they are cut into BLOCKS.
LEAST_EPISODES = 8
BLOCKS = 32
HASHED_ENTRIES = 1 << 15  # at a time


class Taken(NamedTuple):
    """The logged action of each row of a sample."""

    actions: ActionSet
    choices: np.ndarray  # in the form of a policy's choices


@dataclass(frozen=True)
class Sample:
    source: Episodes
    data: Transitions
    episodes: np.ndarray  # the number, in the source, of each of its episodes
    seed: int

    @classmethod
    def draw(cls, episodes: Episodes, most_rows: int, seed: int) -> Self:
        """Whole episodes where that leaves enough of them, and otherwise their first rows."""
        if episodes.n <= most_rows:
            data = combine.join(list(episodes.chunks()))
            return cls(episodes, data, np.arange(episodes.count), seed)
        longest = most_rows // min(episodes.count, ENOUGH_EPISODES)
        mean = episodes.n / episodes.count
        longest = longest if mean > longest else max(longest, most_rows // 8)
        count = max(1, round(most_rows / min(mean, longest)))
        chosen = np.random.default_rng(seed).permutation(episodes.count) < count
        pieces, last, age = [], -1, 0
        for chunk in episodes.chunks():
            numbers, ages = last + np.cumsum(chunk.firsts), ages_of(chunk, age)
            last, age = numbers[-1], ages[-1] + 1
            if len(rows := np.flatnonzero(chosen[numbers] & (ages < longest))):
                pieces.append(
                    combine.take(replace(chunk, ends=chunk.ends | (ages == longest - 1)), rows)
                )
        data = replace(combine.join(pieces), continues=False)
        return cls(episodes, data, np.flatnonzero(chosen), seed)

    @classmethod
    def in_batches(cls, episodes: Episodes, rows: int, seed: int) -> Iterator[Self]:
        """All of them in order, whole, and about so many rows at a time."""
        first = 0
        for data in whole_episodes(episodes.chunks(), rows):
            count = int(data.firsts.sum())
            yield cls(episodes, data, np.arange(first, first + count), seed)
            first += count

    @property
    def n(self) -> int:
        return self.data.n

    @cached_property
    def points(self) -> np.ndarray:
        """The states as an array: one for each row, and then the next states after timeouts."""
        return self.data.states.algebra()

    @cached_property
    def ages(self) -> np.ndarray:
        return ages_of(self.data, 0)

    @cached_property
    def row_episodes(self) -> np.ndarray:
        """For each row, its episode's place among `episodes`."""
        return np.cumsum(self.data.firsts) - 1

    @cached_property
    def starts(self) -> np.ndarray:
        return np.flatnonzero(self.data.starts)

    @cached_property
    def last_rows(self) -> np.ndarray:
        """For each row, the last row of its episode."""
        ends = self.data.ends
        return np.flatnonzero(ends)[np.cumsum(ends) - ends]

    def returns(self, question: Question) -> np.ndarray:
        """The logged return from each row on, up to the horizon or the end of the log."""
        returns = sums_to_go(self.data.rewards, question.gamma * ~self.data.ends)
        if question.horizon:
            rows = np.flatnonzero(np.arange(self.n) + question.horizon <= self.last_rows)
            returns[rows] -= question.gamma**question.horizon * returns[rows + question.horizon]
        return returns

    def at_limit(self, question: Question) -> np.ndarray:
        """Marks the rows that end their episode because of the step count."""
        return self.ages + 1 == (question.step_limit or 0)

    @cached_property
    def roster(self) -> Roster:
        return self.source.roster[self.episodes]

    @cached_property
    def has_enough_episodes(self) -> bool:
        return round((1 / self.roster.copies).sum()) >= LEAST_EPISODES

    @cached_property
    def is_dealt_by_cluster(self) -> bool:
        """Too few clusters cannot fill the folds. Intervals still go by them."""
        return len(np.flatnonzero(np.bincount(self.roster.units))) >= LEAST_EPISODES

    @cached_property
    def units(self) -> np.ndarray:
        """Each row's unit, numbered from 0: its cluster, its episode, or a block of that."""
        if not self.has_enough_episodes:
            return np.cumsum(self.ages % max(1, self.n // BLOCKS) == 0) - 1
        labels = self.roster.units if self.is_dealt_by_cluster else self.roster.origins
        return renumbered(labels)[self.row_episodes]

    @cached_property
    def unit_labels(self) -> np.ndarray:
        """The roster's number for each of those. Blocks are numbered on from its last."""
        labels = np.arange(self.units.max() + 1) + self.source.roster.units.max() + 1
        if self.has_enough_episodes or not self.source.roster.is_plain:
            labels[self.units] = self.roster.units[self.row_episodes]
        return labels

    @cached_property
    def folds(self) -> list[Fold]:
        return deal_folds(self.units, self.seed)

    @cached_property
    def homes(self) -> np.ndarray:
        """For each row, the fold that holds it out."""
        return np.argmax([fold.held for fold in self.folds], axis=0)

    def homes_of(self, roster: Roster) -> np.ndarray:
        """For any episodes of the same logs, a fold whose models did not learn from them."""
        ours, theirs = (
            each.units if self.is_dealt_by_cluster else each.origins
            for each in (self.roster, roster)
        )
        homes = np.arange(max(ours.max(), theirs.max()) + 1) % FOLDS
        homes[ours] = self.homes[self.data.firsts]
        return homes[theirs]

    @cached_property
    def state_ids(self) -> np.ndarray:
        """A number for each stored state. Equal states get one number."""
        states = self.data.states
        if states.is_dense and states.shape[1] <= 16:
            return distinct_rows(states.algebra())[0]
        return np.unique(state_keys(states), return_inverse=True)[1]

    def by_unit(self, terms: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.bincount(self.units[rows], terms, len(self.unit_labels))

    def start_effects(self, values: np.ndarray) -> np.ndarray:
        """Each unit's effect on the mean of the start states' `values`, by having its own start."""
        return self.by_unit((values - values.mean()) / len(values), self.starts)


def state_keys(states: FeatureMatrix) -> np.ndarray:
    """A hash of each state. That of each entry is added up, which is exact in any order."""
    if states.is_dense:
        points, columns = states.algebra(), np.arange(states.shape[1])
        blocks = np.array_split(points, 1 + points.size // HASHED_ENTRIES)
        return np.concatenate([(_hashed(own, columns) * (own != 0)).sum(axis=1) for own in blocks])
    matrix = states.csr()
    totals = np.append(np.uint64(0), np.cumsum(_hashed(matrix.data, matrix.indices)))
    return np.diff(totals[matrix.indptr])


def _hashed(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    keys = values.astype(float, copy=False).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    keys += columns.astype(np.uint64)
    keys = (keys ^ (keys >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return keys ^ (keys >> np.uint64(29))


def renumbered(numbers: np.ndarray) -> np.ndarray:
    """Whole numbers from 0, in the same order but with no gaps."""
    return (np.cumsum(np.bincount(numbers.ravel()) > 0) - 1)[numbers]


def ages_of(data: Transitions, carried: int) -> np.ndarray:
    """Each row's step within its episode. An open episode has had `carried` steps before."""
    rows = np.arange(data.n)
    return rows - np.maximum.accumulate(np.where(data.firsts, rows, -carried))
