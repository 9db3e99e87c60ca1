"""The logged returns of all episodes, and where those that were cut off leave the sum open."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from pe_cli.data.episodes import Episodes
from pe_cli.data.matrices import FeatureMatrix, stack
from pe_cli.data.roster import Roster
from pe_cli.data.tally import Tally
from pe_cli.data.transitions import Transitions
from pe_cli.models.question import Question

# Rewards are left out of the sums once their discount is below this, or their age above OLDEST.
NEGLIGIBLE_DISCOUNT = 1e-9
OLDEST = 1 << 20
MOST_CUT_STATES = 2000
# A return counts as complete if its timeout leaves no more than this of the discount.
SPENT_DISCOUNT = 0.01
# The p-value below which episodes that all end at one length are not a coincidence. It is strict,
# because a chance of ending that rises with age makes such ties more common than the test assumes.
COINCIDENCE = 1e-6


class ReturnSums(Tally):
    """Sums rewards by episode and by age (the step within an episode) as the rows stream by."""

    def __init__(self, episodes: Episodes, question: Question) -> None:
        gamma, survey = question.gamma, episodes.survey
        fading = math.log(NEGLIGIBLE_DISCOUNT) / math.log(gamma) if 0 < gamma < 1 else math.inf
        oldest = min(question.horizon or OLDEST, survey.longest_episode, OLDEST)
        self.reach = int(min(oldest, fading + 1 if gamma else 1))
        self.discounts = np.append(gamma ** np.arange(self.reach), 0.0)
        self.by_age = np.zeros(self.reach + 1)
        self.totals, self.lengths = np.zeros(episodes.count), np.zeros(episodes.count, np.int64)
        self.terminated, self.started, self.lost = np.zeros((3, episodes.count), bool)
        self.stride, self.last = 1 + survey.truncated // MOST_CUT_STATES, -1
        self.cuts: list[np.ndarray] = []
        self.states: list[FeatureMatrix] = []

    @classmethod
    def expected(cls, episodes: Episodes, question: Question) -> Self:
        return episodes.expect(question, lambda: cls(episodes, question))

    def add(self, chunk: Transitions) -> None:
        heads = np.append(0, np.flatnonzero(chunk.ends[:-1]) + 1)
        sizes = np.diff(heads, append=chunk.n)
        own = self.last + (not chunk.continues) + np.arange(len(heads))
        ages = np.arange(chunk.n) - np.repeat(heads - self.lengths[own], sizes)
        np.minimum(ages, self.reach, out=ages)
        self.started[own] |= chunk.starts[heads]
        started = self.started[own]
        rewards = chunk.rewards if started.all() else chunk.rewards * np.repeat(started, sizes)
        self.totals[own] += np.add.reduceat(rewards * self.discounts[ages], heads)
        self.by_age[: ages.max() + 1] += np.bincount(
            ages, rewards if chunk.weights is None else rewards * chunk.weights
        )
        self.lengths[own] += sizes
        tails, self.last = heads + sizes - 1, own[-1]
        self.terminated[own] = chunk.terminals[tails]
        self.lost[own] = False if chunk.censored is None else chunk.censored[tails]
        is_cut = chunk.ends[tails] & ~chunk.terminals[tails] & started
        is_cut &= (np.cumsum(is_cut) - 1) % self.stride == 0
        self.cuts.append(own[is_cut])
        self.states.append(chunk.states[chunk.successors[tails[is_cut]]])


@dataclass(frozen=True)
class Returns:
    """The discounted return of each episode whose start was logged."""

    question: Question
    episodes: np.ndarray  # their numbers
    roster: Roster
    totals: np.ndarray
    lengths: np.ndarray  # in steps that were seen
    terminated: np.ndarray
    followed: np.ndarray  # 0 if it was censored, and over 1 if it stands for others that were
    by_age: np.ndarray  # the sum of the rewards at each age, by the roster's shares
    cut: np.ndarray  # the indices here of a sample of the episodes that timed out
    cut_states: FeatureMatrix  # the states in which those timed out

    @classmethod
    def of(cls, episodes: Episodes, question: Question) -> Self:
        sums = episodes.filled(ReturnSums.expected(episodes, question))
        kept = np.flatnonzero(sums.started)
        roster, lost = episodes.roster[kept], sums.lost[kept]
        return cls(
            question,
            kept,
            roster,
            sums.totals[kept],
            sums.lengths[kept] - lost,
            sums.terminated[kept] & ~lost,
            1.0 * ~lost,
            sums.by_age[:-1] / (len(kept) if roster.weights is None else roster.weights.sum()),
            np.searchsorted(kept, np.concatenate(sums.cuts)),
            stack(sums.states),
        )

    @property
    def open_weights(self) -> np.ndarray:
        """The discount on whatever each episode would have gone on to earn."""
        is_open = ~self.terminated & (self.lengths < (self.question.horizon or math.inf))
        discounts = self.question.gamma ** np.arange(self.lengths.max() + 1.0)
        return is_open * self.followed * discounts[self.lengths]

    def common_end(self) -> int | None:
        """The length at which every episode still running terminates, if that is no coincidence."""
        length = int(self.lengths.max())
        is_longest = self.lengths == length
        if length == 1 or not self.terminated[is_longest].all():
            return None
        if is_longest.all() and len(is_longest) > 1 and length == self.question.horizon:
            return length
        # The chance of ending at a step: on average before the last, and at the one just before.
        ended, count = self.terminated & ~is_longest, int(is_longest.sum())
        usual = (ended.sum() + 1) / (self.lengths.sum() - count + 1)
        latest = ended[self.lengths >= length - 1].mean()
        return length if max(usual, latest) ** (count - 1) < COINCIDENCE else None

    def reward_trend(self) -> float:
        """How much the mean reward changed over the later half of the ages."""
        ages = np.bincount(np.minimum(self.lengths, len(self.by_age)), self.roster.shares)
        alive = np.cumsum(ages[::-1])[::-1][1:]
        quarters = np.array_split(np.arange(len(alive)), 4)
        earlier, later = (
            self.by_age[own].sum() / (alive[own].sum() or 1) for own in quarters[1::2]
        )
        return float(later - earlier)

    def tails_by_age(self) -> np.ndarray:
        """For each episode that timed out, the mean return of the others from that age on.

        Past the oldest logged age, the late rewards and the late chance of ending are continued.
        """
        gamma, horizon, reach = self.question.gamma, self.question.horizon, len(self.by_age)
        ages, shares = np.minimum(self.lengths, reach + 1), self.roster.shares
        alive = np.cumsum(np.bincount(ages, shares, reach + 2)[::-1])[::-1][1:-1]
        endings = np.bincount(ages, shares * self.terminated, reach + 2)[1:-1]
        oldest = int(np.count_nonzero(alive))
        # The last quarter of the ages, and more if that has few rows.
        rows_after = np.cumsum(alive[::-1])[::-1]
        late = slice(
            min(3 * oldest // 4, np.count_nonzero(rows_after >= rows_after[0] / 8) - 1), oldest
        )
        rate, onward = (
            self.by_age[late].sum() / alive[late].sum(),
            gamma * (1 - endings[late].sum() / alive[late].sum()),
        )
        left = horizon - oldest if horizon else math.inf
        values = np.empty(oldest + 1)
        values[-1] = rate and rate * Question(onward).span(left)
        means, goes_on = (
            self.by_age[:oldest] / alive[:oldest],
            gamma * (1 - endings[:oldest] / alive[:oldest]),
        )
        for age in range(oldest - 1, -1, -1):
            values[age] = means[age] + (goes_on[age] and goes_on[age] * values[age + 1])
        return np.where(self.open_weights > 0, values[np.minimum(self.lengths, oldest)], 0)
