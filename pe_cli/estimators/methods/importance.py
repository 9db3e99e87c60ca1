"""Weighted per-decision importance sampling, normalised as in Thomas and Brunskill (2016).

    V = Σ_t γᵗ Σ_i w_it r_it,    w_it = ρ_it / Σ_j ρ_jt
    ρ_it = Π_{u ≤ t} π(a_iu|s_iu) / μ(a_iu|s_iu)

An episode that has ended keeps its last ρ and earns nothing. The influence function is that of a
sum of ratios of means. It runs over all the rows, and ρ includes their sampling and censoring
weights.

It needs logged propensities μ, and assumes only overlap: the logging policy could have done
whatever the target does. Then ρ averages 1 at every step, and UNSUPPORTED allows for any shortfall.
"""

import numpy as np

from pe_cli.estimators import calibration
from pe_cli.estimators.allowances import rare_event, skew, unsupported
from pe_cli.estimators.estimate import (
    Allowance,
    Checks,
    Declined,
    Estimate,
    Influence,
    Method,
    Reason,
)
from pe_cli.models.ledger import Ledger
from pe_cli.models.question import Question
from pe_cli.models.target import Target


def importance_sampling(target: Target, baseline: Estimate) -> Estimate | Declined | None:
    if not (target.has_true_ratios and target.models.sample.has_enough_episodes):
        return None
    ratios = target.row_ratios
    weights = (
        Weights.of(target) if ratios is None else Weights(target, target.models.rows.ledger, ratios)
    )
    if not weights:
        return None
    rewards = weights.ledger.rewards
    return weights.declined(Method.IMPORTANCE) or weights.estimate(Method.IMPORTANCE, rewards)


class Weights:
    """The weights w_it of a ledger's rows. An age is a step t within an episode."""

    @classmethod
    def of(cls, target: Target) -> "Weights | None":
        """For the rows of the sample."""
        sample = target.models.sample
        if not sample.has_enough_episodes or target.importance_ratios is None:
            return None
        return cls(target, Ledger.of([sample.data], sample.roster), target.importance_ratios)

    def __init__(self, target: Target, ledger: Ledger, ratios: np.ndarray) -> None:
        self.target, self.ledger, question = target, ledger, target.models.question
        self.ages, self.lasts = ledger.ages, ledger.lasts
        self.ratios = ledger.products(ratios)
        self.products = self.ratios * ledger.counted  # ρ
        self.ended = ledger.terminals[self.lasts]
        totals = self._by_age(self.products)
        self.totals = np.where(totals > 0, totals, np.inf)
        self.weights = self.products / self.totals[self.ages]
        steps = np.arange(len(totals))
        self.discounts = question.gamma**steps * (steps < (question.horizon or np.inf))

        # Kish's effective sample size at each age, averaged over where the value comes from.
        self.copies = ledger.roster.copies[ledger.episodes]
        squares = self._by_age(self.copies * self.products**2) / self.totals**2
        squares = np.where(totals > 0, squares, 1)
        running = np.where(totals > 0, np.bincount(self.ages, self.weights), 1)
        mass = self.discounts * np.minimum.accumulate(running)
        self.effective_episodes = float(mass.sum() / (mass @ squares))
        self.checks = Checks(
            effective_episodes=self.effective_episodes if target.has_true_ratios else None
        )

    def declined(self, method: Method) -> Declined | None:
        if self.effective_episodes >= calibration.LEAST_EFFECTIVE_EPISODES:
            return None
        reason = f"the weights leave only {self.effective_episodes:.3g} effective episodes"
        return Declined(method, reason, self.checks)

    def estimate(
        self,
        method: Method,
        terms: np.ndarray,
        start_values: np.ndarray | None = None,
        next_values: np.ndarray | None = None,
        untried: np.ndarray | None = None,
    ) -> Estimate:
        """The weighted, discounted sum of `terms`, plus the mean of any `start_values`.
        `next_values` is the part of each term that stands for the rest of its episode. `untried`
        has each row's chance of a step that the logs never show, for rows beyond the sample."""
        target, ledger, ages = self.target, self.ledger, self.ages
        means = np.bincount(ages, self.weights * terms)
        effects = ledger.by_episode(self.discounts[ages] * self.weights * (terms - means[ages]))
        # An episode that has ended still dilutes the weights at all later ages.
        later = np.append(np.cumsum((self.discounts * means / self.totals)[::-1])[::-1], 0)
        effects -= self.ended * self.products[self.lasts] * later[ages[self.lasts] + 1]
        value = float(self.discounts @ means)
        if start_values is not None:
            is_started = ledger.starts[ledger.firsts]
            shares = ledger.roster[is_started].shares
            value += (start := shares @ start_values)
            effects[is_started] += shares * (start_values - start)
        estimate = Estimate(
            method,
            float(value),
            Influence.of(ledger.roster.units, effects),
            unsupported=self._unsupported(untried),
            is_check=self.effective_episodes < calibration.ENOUGH_EFFECTIVE_EPISODES,
            checks=self.checks,
        )
        noise = skew(estimate)
        if estimate.variance <= (1e-12 * value) ** 2:
            noise = rare_event(value, self.effective_episodes, target.models.limits)
        return estimate.allowing(noise, self._tail(next_values), unsupported(estimate, target))

    def _by_age(self, terms: np.ndarray) -> np.ndarray:
        """Sums over the episodes at each age. One that has ended keeps its last term."""
        running, lasts = np.bincount(self.ages, terms), self.lasts
        kept = np.bincount(self.ages[lasts] + 1, terms[lasts] * self.ended, len(running) + 1)
        return running + kept[:-1].cumsum()

    def _tail(self, next_values: np.ndarray | None) -> Allowance:
        """For the episodes that time out at the oldest age. Others stand in for earlier ones."""
        models, oldest = self.target.models, len(self.totals)
        question, rows = models.question, self.lasts[~self.ended]
        if oldest >= (question.horizon or np.inf):
            return Allowance(Reason.TAIL, 0, 0)
        weights = self.discounts[-1] * self.weights[rows] * (self.ages[rows] + 1 == oldest)
        assumed = 0.0 if next_values is None else float(weights @ next_values[rows])
        rest = Question(question.gamma, question.horizon and question.horizon - oldest)
        share = question.gamma * float(weights.sum())
        return Allowance.unknown(Reason.TAIL, share, assumed, rest.limits(models.logs.survey))

    def _unsupported(self, untried: np.ndarray | None) -> float:
        """A lack of overlap shows as ρ averaging surely less than 1. Estimated propensities can
        hide it, so for them the weighted chance of a step that the logs never show counts too."""
        counted = self.ledger.counted
        count = self._by_age(counted)
        count = np.where(count > 0, count, 1)
        means = self._by_age(self.products) / count
        deviations = self.copies * np.square(counted * (self.ratios - 1))
        errors = np.sqrt(self._by_age(deviations)) / count
        reach = calibration.SHORTFALL_SCORE * errors + 1e-9
        shortfall = (self.discounts * np.minimum(1 - means + reach, 1) * (means + reach < 1)).max()
        if self.target.has_true_ratios:
            return float(shortfall)
        before = self.ledger.before(self.ratios, 1) * counted
        untried = self.target.novelty[: len(before)] if untried is None else untried
        leaving = before * untried / count[self.ages]
        return float(np.clip(self.discounts[self.ages] @ leaving, shortfall, 1))
