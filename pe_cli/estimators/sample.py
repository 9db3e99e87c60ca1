"""Enough of the data to compare models on, held in memory and dealt into folds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pe_cli.data import combine
from pe_cli.data.episodes import Episodes
from pe_cli.data.policy import distinct_rows
from pe_cli.data.transitions import Transitions

FOLDS = 4
# Long episodes are shortened so that the sample has about this many.
ENOUGH_EPISODES = 48
# With fewer episodes than the first, they are cut into about the second many blocks.
LEAST_UNITS, BLOCKS = 8, 32


@dataclass(frozen=True)
class Sample:
    data: Transitions
    episodes: np.ndarray  # the number, among all the data's, of each of its episodes

    @classmethod
    def draw(cls, episodes: Episodes, most_rows: int) -> Self:
        """Whole episodes where that leaves enough of them, and otherwise their first rows."""
        if episodes.n <= most_rows:
            return cls(combine.join(list(episodes.chunks())), np.arange(episodes.count))
        longest = most_rows // min(episodes.count, ENOUGH_EPISODES)
        mean = episodes.n / episodes.count
        longest = longest if mean > longest else max(longest, most_rows // 8)
        count = max(1, round(most_rows / min(mean, longest)))
        chosen = np.random.default_rng(0).permutation(episodes.count) < count
        pieces, last, age = [], -1, 0
        for chunk in episodes.chunks():
            numbers, ages = last + np.cumsum(chunk.firsts), ages_of(chunk, age)
            last, age = numbers[-1], ages[-1] + 1
            if len(rows := np.flatnonzero(chosen[numbers] & (ages < longest))):
                pieces.append(
                    combine.take(replace(chunk, ends=chunk.ends | (ages == longest - 1)), rows)
                )
        return cls(replace(combine.join(pieces), continues=False), np.flatnonzero(chosen))

    @property
    def n(self) -> int:
        return self.data.n

    @cached_property
    def ages(self) -> np.ndarray:
        return ages_of(self.data, 0)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.flatnonzero(self.data.starts)

    @property
    def has_whole_units(self) -> bool:
        return len(self.episodes) >= LEAST_UNITS

    @cached_property
    def units(self) -> np.ndarray:
        """Each row's independent unit: its episode, or a block of it."""
        if self.has_whole_units:
            return np.cumsum(self.data.firsts) - 1
        return np.cumsum(self.ages % max(1, self.n // BLOCKS) == 0) - 1

    @cached_property
    def folds(self) -> list[np.ndarray]:
        """The rows of each."""
        homes = np.random.default_rng(0).permutation(self.units[-1] + 1)[self.units] % FOLDS
        return [np.flatnonzero(homes == fold) for fold in range(FOLDS)]

    @cached_property
    def state_ids(self) -> np.ndarray:
        """A number for each stored state. Equal states get one number."""
        states = self.data.states
        if states.is_dense and states.shape[1] <= 16:
            return distinct_rows(states.algebra())[0]
        matrix = states.csr()
        # Whole-number keys add up to the same in any order.
        keys = matrix.data.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + matrix.indices.astype(
            np.uint64
        )
        keys = (keys ^ (keys >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
        totals = np.append(np.uint64(0), np.cumsum(keys ^ (keys >> np.uint64(29))))
        return np.unique(np.diff(totals[matrix.indptr]), return_inverse=True)[1]

    def by_unit(self, terms: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.bincount(self.units[rows], terms, self.units[-1] + 1)

    def start_shares(self, values: np.ndarray) -> np.ndarray:
        """What the start states' own values add to the noise in their mean."""
        return self.by_unit((values - values.mean()) / len(values), self.starts)


def ages_of(data: Transitions, carried: int) -> np.ndarray:
    """Each row's step within its episode. An open episode has had `carried` steps before."""
    rows = np.arange(data.n)
    return rows - np.maximum.accumulate(np.where(data.firsts, rows, -carried))


def backwards(terms: np.ndarray, links: np.ndarray) -> np.ndarray:
    """x_t = terms[t] + links[t] x_{t+1}, by doubling the reach of each sum."""
    totals, links, reach = terms.astype(np.float64), links.astype(np.float64), 1
    while reach < len(totals) and links[:-reach].max() > 1e-18:
        totals[:-reach] += links[:-reach] * totals[reach:]
        links[:-reach], links[-reach:] = links[:-reach] * links[reach:], 0
        reach *= 2
    return totals
