"""The few numbers of every logged row that weighting needs. Without states, they fit in memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from pe_cli.data.roster import Roster
from pe_cli.data.transitions import Transitions
from pe_cli.linalg.recurrence import sums_to_go
from pe_cli.models.question import Question
from pe_cli.system.once import cached_property

COLUMNS = ("rewards", "terminals", "ends", "starts", "ratios", "behavior", "censored", "weights")
# Products of weights are cut off at e to this power, before their squares could overflow.
MOST_LOG_WEIGHT = 300
# Episodes this short are weighted and modelled step by step.
MOST_STAGES = 6


@dataclass(frozen=True)
class Ledger:
    roster: Roster
    rewards: np.ndarray
    terminals: np.ndarray
    ends: np.ndarray
    starts: np.ndarray
    weights: np.ndarray  # how many episodes of the population each row stands for
    ratios: np.ndarray | None = None
    behavior: np.ndarray | None = None
    censored: np.ndarray | None = None

    @classmethod
    def of(cls, chunks: Iterable[Transitions], roster: Roster) -> Self:
        """A column that some chunks lack is left out, but rows without ratios are on-policy."""
        pieces = [{name: getattr(chunk, name) for name in COLUMNS} for chunk in chunks]
        for name in ("weights", "ratios")[: 1 + any(each["ratios"] is not None for each in pieces)]:
            for each in pieces:
                each[name] = np.ones(len(each["ends"])) if each[name] is None else each[name]
        whole = (name for name in COLUMNS if all(each[name] is not None for each in pieces))
        return cls(roster, **{name: np.concatenate([p[name] for p in pieces]) for name in whole})

    @cached_property
    def lasts(self) -> np.ndarray:
        """Each episode's last row."""
        return np.flatnonzero(self.ends)

    @cached_property
    def firsts(self) -> np.ndarray:
        return np.append(0, self.lasts[:-1] + 1)

    @cached_property
    def episodes(self) -> np.ndarray:
        """Each row's."""
        return np.cumsum(self.ends) - self.ends

    @cached_property
    def ages(self) -> np.ndarray:
        return np.arange(len(self.ends)) - self.firsts[self.episodes]

    @cached_property
    def counted(self) -> np.ndarray:
        """The weights, but 0 in an episode whose start was not logged."""
        return self.weights * self.starts[self.firsts][self.episodes]

    def by_episode(self, terms: np.ndarray) -> np.ndarray:
        return (
            terms.copy() if len(self.lasts) == len(terms) else np.add.reduceat(terms, self.firsts)
        )

    def products(self, factors: np.ndarray) -> np.ndarray:
        """For each row, the product of its episode's factors up to and including its own."""
        if len(self.lasts) == len(factors):
            return np.minimum(factors, np.exp(MOST_LOG_WEIGHT))
        logs = np.log(np.maximum(factors, 1e-300))
        logs = sums_to_go(logs[::-1], 1.0 * (self.ages[::-1] > 0))[::-1]
        return np.exp(np.minimum(logs, MOST_LOG_WEIGHT)) * (logs > -MOST_LOG_WEIGHT)

    def before(self, terms: np.ndarray, first: float) -> np.ndarray:
        """For each row, the term of the row before it in its episode."""
        return np.where(self.ages > 0, np.roll(terms, 1), first)

    def discounts(self, question: Question) -> np.ndarray:
        ages = np.arange(self.ages.max() + 1)
        return (question.gamma**ages * (ages < (question.horizon or np.inf)))[self.ages]
