"""The counted MDP: mean rewards and transition frequencies by discrete state and action."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pe_cli.linalg.recurrence import iterates
from pe_cli.linalg.sparse_factors import SparseSolver
from pe_cli.models.crossfit import Fold
from pe_cli.models.question import Question
from pe_cli.models.sample import Sample, Taken, state_keys
from pe_cli.system.once import cached_property

# True ratios average 1 in each state. A state whose mean falls short by more than this many
# standard errors lacks some of the target's actions.
SHORTFALL_ERRORS = 4.0
# With γ = 1, this keeps the equations of a loop that never ends regular.
MOST_DISCOUNT = 1 - 1e-12


def with_fallback(shown: np.ndarray, logged: np.ndarray) -> np.ndarray:
    """`shown` is the part of a policy that the logs show. The `logged` shares of the actions stand
    in for the rest. Both have a row for each state and a column for each action."""
    missing = 1 - shown.sum(axis=1, keepdims=True)
    return shown + missing * (missing > 1e-12) * logged


class Moves(NamedTuple):
    """Logged steps, in a counted MDP's numbers."""

    pairs: np.ndarray
    there: np.ndarray
    rewards: np.ndarray
    discounts: np.ndarray
    weights: np.ndarray  # those of a pair's rows in the sample add up to 1
    starts: np.ndarray  # not of each step, but the state in which each episode began


class Counting:
    """A `Learner` of counted MDPs. Without `taken` there is one action, and `ratios` weigh rows.

    Under a step limit each state has a second number, for its visits at the last step.
    """

    def __init__(
        self,
        sample: Sample,
        question: Question,
        taken: Taken | None = None,
        ratios: np.ndarray | None = None,
    ) -> None:
        data, ids, is_last = sample.data, sample.state_ids, sample.at_limit(question)
        self.sample, self.question, self.taken, self.ratios = sample, question, taken, ratios
        self.states, self.copies = int(ids.max()) + 1, 1 + bool(is_last.any())
        self.here, self.there = ids[: data.n] + self.states * is_last, ids[data.successors]
        # Only the actions that were logged get a column.
        numbers = taken.choices.argmax(axis=1) if taken else np.zeros(data.n, int)
        self.actions, columns = np.unique(numbers, return_inverse=True)
        self.shape = self.copies * self.states, len(self.actions)
        self.pairs = self.here * len(self.actions) + columns
        self.discount = min(question.gamma, MOST_DISCOUNT)
        self.discounts = self.discount * ~data.terminals

    def table(self, choices: np.ndarray | None) -> np.ndarray:
        """A policy's choices at the sample's states, as (states, actions) probabilities."""
        table = np.ones((self.states, len(self.actions)))
        if choices is not None:
            table[self.sample.state_ids] = choices[:, self.actions]
        return np.tile(table, (self.copies, 1))

    def ids_of(self, other: Sample) -> np.ndarray:
        """The numbers of other episodes' states, or -1 for those that the sample lacks."""
        (keys, ids), wanted = self._keys, state_keys(other.data.states)
        places = np.searchsorted(keys[:-1], wanted)
        return np.where(keys[places] == wanted, ids[places], -1)

    @cached_property
    def _keys(self) -> tuple[np.ndarray, np.ndarray]:
        """The states' hashes in order, and their numbers."""
        rows = np.empty(self.states, int)
        rows[self.sample.state_ids] = np.arange(len(self.sample.state_ids))
        return np.unique(state_keys(self.sample.data.states[rows]), return_index=True)

    def fit(self, fold: Fold) -> "CountedMdp":
        return CountedMdp(self, np.flatnonzero(fold.training))


class CountedMdp:
    """A pair is a state and an action, numbered as the entries of a (states, actions) table."""

    def __init__(self, counting: Counting, rows: np.ndarray) -> None:
        self.counting, shape = counting, counting.shape
        pairs, size = counting.pairs[rows], shape[0] * shape[1]
        counts, weights = np.bincount(pairs, minlength=size), np.ones(len(rows))
        # How much of a policy's probability of each pair its rows bear out.
        coverage = 1.0 * (counts > 0)
        if counting.ratios is not None:
            ratios = counting.ratios[rows]
            totals, squares = (np.bincount(pairs, ratios**power, size) for power in (1, 2))
            most = totals + SHORTFALL_ERRORS * np.sqrt(squares)
            coverage = np.minimum(most / np.maximum(counts, 1), 1)
            weights = np.where(totals[pairs] > 0, ratios, 1)
        self.counts, self.coverage = counts.reshape(shape), coverage.reshape(shape)
        self.totals = np.bincount(pairs, weights, size)
        self.row_weights = weights / self.totals[pairs]  # within each pair

        rewards, discounts = counting.sample.data.rewards[rows], counting.discounts[rows]
        self.rewards = np.bincount(pairs, self.row_weights * rewards, size).astype(float)
        self.logged = self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1)
        # A state with no rows stays where it is, with the mean reward and chance of ending.
        blank = np.flatnonzero(~self.counts.any(axis=1))
        copy, loops = counting.here[rows] // counting.states, blank * shape[1]
        mean_reward, mean_discount = (
            np.bincount(copy, each, 2) / np.maximum(np.bincount(copy, minlength=2), 1)
            for each in (rewards, discounts)
        )
        self.logged[blank, 0], self.rewards[loops] = 1, mean_reward[blank // counting.states]
        chances = np.append(self.row_weights * discounts, mean_discount[blank // counting.states])
        places = np.append(pairs, loops), np.append(counting.there[rows], blank)
        self.moves = sparse.csr_array((chances, places), (size, shape[0]))  # γ P

    @property
    def sample_moves(self) -> Moves:
        """Only for an MDP that counted the whole sample."""
        counting, sample = self.counting, self.counting.sample
        steps = counting.pairs, counting.there, sample.data.rewards, counting.discounts
        return Moves(*steps, self.row_weights, counting.here[sample.starts])

    def moves_in(self, other: Sample) -> Moves:
        """Those of other episodes. A step that involves anything new has no weight."""
        counting, data, ids = self.counting, other.data, self.counting.ids_of(other)
        is_last = other.at_limit(counting.question) & (counting.copies > 1)
        here = np.where(ids[: data.n] < 0, -1, ids[: data.n] + counting.states * is_last)
        there, taken = ids[data.successors], counting.taken
        numbers = taken.actions.numbers(np.asarray(data.actions)) if taken else 0 * here
        columns = np.searchsorted(counting.actions[:-1], numbers)
        pairs = here * len(counting.actions) + columns
        is_known = (here >= 0) & (there >= 0) & (counting.actions[columns] == numbers)
        ratios = 1.0 if counting.ratios is None else np.asarray(data.ratios)
        weights = ratios * is_known / np.where(self.totals > 0, self.totals, np.inf)[pairs]
        discounts = counting.discount * ~data.terminals
        return Moves(pairs, there, data.rewards, discounts, weights, here[other.starts])

    def completed(self, policy: np.ndarray) -> np.ndarray:
        """The policy, with the logged actions in place of those that these rows never show."""
        return with_fallback(policy * self.coverage, self.logged)

    def chain(self, chances: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
        """Each state's mean reward, and its discounted transitions, under these probabilities."""
        pairs = np.flatnonzero(chances)
        places = pairs // chances.shape[1], pairs
        mixing = sparse.csr_array((chances.flat[pairs], places), (len(chances), chances.size))
        return mixing @ self.rewards, mixing @ self.moves

    def values(self, chances: np.ndarray) -> np.ndarray:
        """(horizon + 1, states), by steps to go. With no horizon, the fixed point twice."""
        rewards, moves = self.chain(chances)
        if not (horizon := self.counting.question.horizon):
            return np.array([resolvent(moves)(rewards)] * 2)
        path = iterates(lambda values: rewards + moves @ values, self._at_last(rewards), horizon)
        return np.array([0 * rewards, *path])

    def visits(self, chances: np.ndarray) -> np.ndarray:
        """(horizon, states): the discounted chance of each state at each step, from the sample's
        start states. With no horizon, one row of totals."""
        counting, moves = self.counting, self.chain(chances)[1]
        starts = counting.here[counting.sample.starts]
        start = np.bincount(starts, minlength=len(chances)) / len(starts)
        if not (horizon := counting.question.horizon):
            return resolvent(moves)(start, transposed=True)[None]
        *earlier, last = iterates(moves.T.tocsr().dot, start, horizon)
        return np.array([*earlier, self._at_last(last)])

    def chance_of_ending(self, chances: np.ndarray) -> np.ndarray:
        """From each state, with γ = 1."""
        moves = self.chain(chances)[1]
        endings = 1 - moves.sum(axis=1)
        return resolvent(moves)(endings * (endings > 1e-9))

    def action_values(self, next_values: np.ndarray) -> np.ndarray:
        """(states, actions). An action that was never seen is worth what the logged ones are."""
        values = (self.rewards + self.moves @ next_values).reshape(self.counts.shape)
        return np.where(self.counts > 0, values, (self.logged * values).sum(axis=1, keepdims=True))

    def at_rows(self, policy: np.ndarray, rows: np.ndarray, to_go: np.ndarray) -> np.ndarray:
        """Columns of Q(s, a), V(s) and γ V(s') for rows of the sample, which may be new to it."""
        counting, path = self.counting, self.values(self.completed(policy))
        taken = np.empty(len(rows))
        for steps in np.unique(to_go):
            own = to_go == steps
            taken[own] = self.action_values(path[steps - 1]).flat[counting.pairs[rows[own]]]
        onward = counting.discounts[rows] * path[to_go - 1, counting.there[rows]]
        return np.column_stack([taken, path[to_go, counting.sample.state_ids[rows]], onward])

    def _at_last(self, by_state: np.ndarray) -> np.ndarray:
        """Swaps the two copies of the states, if the horizon's last step is at the step limit."""
        counting = self.counting
        return np.roll(by_state, counting.states) if counting.question.reaches_limit else by_state


def resolvent(moves: sparse.csr_array) -> SparseSolver:
    """Applies (I − γP)⁻¹."""
    return SparseSolver(sparse.csr_array(sparse.eye_array(moves.shape[0]) - moves))
