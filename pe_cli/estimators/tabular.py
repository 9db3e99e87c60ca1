"""Discrete states: the value in the counted model, and bounds on what that model never saw."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import bicgstab

from pe_cli.estimators.estimate import Answer, Estimate
from pe_cli.estimators.question import Question
from pe_cli.estimators.sample import Sample, backwards
from pe_cli.linalg.sparse_factors import complete_lu

# A state whose mean ratio falls this many standard errors short of 1 lacks some of its actions.
SHORTFALL = 4.0
ALMOST_ONE = 1 - 1e-12
# How many rows the pooled variance counts for, beside a pair's own.
PRIOR_ROWS = 2.0


@dataclass(frozen=True)
class Solution:
    values: np.ndarray  # of the states, for each number of steps to go or else twice
    visits: np.ndarray  # of the states, discounted, by the step or else in all


class CountedModel:
    """A pair is a state and an action, or a state alone if the rows carry ratios instead."""

    def __init__(self, sample: Sample, question: Question, taken: np.ndarray | None) -> None:
        """`taken` numbers each row's action."""
        data, ids = sample.data, sample.state_ids
        self.sample, self.question, self.count = sample, question, int(ids.max()) + 1
        self.here, self.there = ids[: data.n], ids[data.successors]
        self.width = 1 if taken is None else int(taken.max()) + 1
        keys, self.pairs = np.unique(
            self.here * self.width + (0 if taken is None else taken), return_inverse=True
        )
        self.states, self.actions = np.divmod(keys, self.width)
        self.rows = np.bincount(self.pairs)
        self.shown = np.ones(len(keys))  # the share of the target's choices that a pair's rows show
        weights = np.ones(data.n)
        if data.ratios is not None:
            means = np.bincount(self.pairs, data.ratios) / self.rows
            noise = np.sqrt(np.bincount(self.pairs, data.ratios**2)) / self.rows
            self.shown = np.minimum(means + SHORTFALL * noise, 1)
            weights = np.where(means[self.pairs] > 0, data.ratios, 1)
        self.shares = weights / np.bincount(self.pairs, weights)[self.pairs]
        self.discounts = question.gamma * ~data.terminals
        self.rewards = np.bincount(self.pairs, self.shares * data.rewards)
        self.moves = sparse.csr_array(
            (self.shares * self.discounts, (self.pairs, self.there)), (len(keys), self.count)
        )
        self.start = np.bincount(self.here[sample.starts], minlength=self.count) / len(
            sample.starts
        )

    def chances(self, choices: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Of each pair in its state: as far as the logs show the policy, and with the logged
        actions standing in for the rest."""
        logged = self.rows / np.bincount(self.states, self.rows)[self.states]
        if choices is None:
            return self.shown * logged, logged
        by_state = np.zeros((self.count, choices.shape[1]))
        by_state[self.sample.state_ids] = choices
        shown = by_state[self.states, self.actions]
        return shown, shown + logged * (1 - np.bincount(self.states, shown))[self.states]

    def solve(self, chances: np.ndarray, rewards: np.ndarray) -> Solution:
        """`rewards` is by state."""
        moves = self._mixing(chances) @ self.moves
        if not (horizon := self.question.horizon):
            matrix = (
                sparse.eye_array(self.count, format="csr")
                - min(ALMOST_ONE / max(self.question.gamma, 1e-9), 1) * moves
            )
            values = solve_sparse(matrix, rewards)
            return Solution(np.array([values, values]), solve_sparse(matrix.T, self.start)[None])
        values, visits, back = np.zeros((horizon + 1, self.count)), [self.start], moves.T.tocsr()
        for step in range(horizon):
            values[step + 1] = rewards + moves @ values[step]
            visits.append(back @ visits[-1])
        return Solution(values, np.array(visits[:-1]))

    def action_values(self, values: np.ndarray) -> np.ndarray:
        """By pair, from the values of the next states."""
        return self.rewards + self.moves @ values

    def answer(
        self, choices: np.ndarray | None, limits: tuple[float, float]
    ) -> tuple[Answer, Solution]:
        shown, chances = self.chances(choices)
        if self.question.gamma == 1 and not self.question.horizon:
            # A loop that the counts never leave has no value, and usually just lacks data.
            ending = 1 - (self._mixing(chances) @ self.moves).sum(axis=1)
            is_trapped = (self.solve(chances, ending * (ending > 1e-9)).values[-1] < 1e-6)[
                self.states
            ]
            shown, chances = (
                shown * ~is_trapped,
                np.where(is_trapped, self.chances(None)[1], chances),
            )
        rewards = self._mixing(chances) @ self.rewards
        solution = self.solve(chances, rewards)
        # A state that was only ever a next state is taken to be like the others.
        if (
            is_blank := np.bincount(self.states, minlength=self.count) == 0
        ).any() and not self.question.horizon:
            solution = self.solve(
                chances, rewards + is_blank * solution.values[-1][self.here].mean()
            )
        estimate = self._estimate(chances, solution)

        missing = np.maximum(1 - np.bincount(self.states, shown, self.count), 0)
        missing[missing < 1e-9] = 0
        low, high, unsupported = estimate.low, estimate.high, 0.0
        if missing.any():
            visits = self.solve(shown, rewards).visits
            unsupported = min(float(visits.sum(axis=0) @ missing), 1)
            known = float(visits.sum(axis=0) @ (self._mixing(shown) @ self.rewards))
            data, values = self.sample.data, solution.values[-1]
            seen = np.concatenate(
                [backwards(data.rewards, self.discounts * ~data.ends), values[self.here]]
            )
            least, most = np.clip([seen.min(), seen.max()], *limits)
            # What is left of a horizon shrinks as it passes.
            left = np.linspace(1, 0, len(visits) + 1)[:-1] @ visits @ missing
            low = min(low, known + min(unsupported * least, left * least) - estimate.margin)
            high = max(high, known + max(unsupported * most, left * most) + estimate.margin)
        return Answer(estimate, low, high, unsupported, [estimate]), solution

    def _mixing(self, chances: np.ndarray) -> sparse.csr_array:
        return sparse.csr_array(
            (chances, (self.states, np.arange(len(chances)))), (self.count, len(chances))
        )

    def _errors(self, values: np.ndarray) -> np.ndarray:
        """Each row's TD error against its pair's mean, from the values of the next states."""
        onward = self.sample.data.rewards + self.discounts * values[self.there]
        return onward - self.action_values(values)[self.pairs]

    def _estimate(self, chances: np.ndarray, solution: Solution) -> Estimate:
        sample, (values, visits) = self.sample, (solution.values, solution.visits)
        terms, stride = np.zeros(sample.n), 1 + len(visits) // 64
        for step in range(0, len(visits), stride):
            after = values[max(len(visits) - step - 1 - stride // 2, 0)]
            weights = visits[step : step + stride].sum(axis=0)[self.states] * chances
            terms += weights[self.pairs] * self._errors(after)
        # A pair that was seen a few times hides its own noise, so it borrows that of the others.
        errors = self._errors(values[len(values) // 2])
        thinness = np.bincount(self.pairs, self.shares**2)
        pooled = (errors**2).sum() / max(sample.n - len(self.rows), 1)
        weights = visits.sum(axis=0)[self.states] * chances
        hidden = pooled * weights**2 @ (thinness * PRIOR_ROWS / (1 / thinness - 1 + PRIOR_ROWS))
        shares = sample.by_unit(terms * self.shares) + sample.start_shares(
            values[-1][self.here[sample.starts]]
        )
        return Estimate.of("the counted model", self.start @ values[-1], shares, hidden)


def solve_sparse(matrix: sparse.csr_array, target: np.ndarray) -> np.ndarray:
    """Iterations suit large, well-mixed tables, whose factors would fill in."""
    if len(target) > 1000 and (size := np.linalg.norm(target)):
        guess = np.random.default_rng(0).standard_normal(len(target)) / len(target)
        solved = size * bicgstab(matrix, target / size, guess, rtol=1e-12, maxiter=400)[0]
        if np.linalg.norm(matrix @ solved - target) < 1e-10 * size:
            return solved
    return complete_lu(sparse.csr_array(matrix))(target, False)
