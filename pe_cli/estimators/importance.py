"""Estimates that reweigh the logged episodes, and so rest on no model's being right."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pe_cli.estimators.estimate import Answer, Estimate
from pe_cli.estimators.question import Question
from pe_cli.estimators.sample import Sample
from pe_cli.estimators.study import Study

# These estimates count from this many effective episodes, if no more of the sum is left open.
LEAST_EFFECTIVE, MOST_OPEN, MOST_MISSING = 30, 0.02, 0.3
# From this many, they are believed over a model that they contradict.
MANY_EFFECTIVE = 200

# It gives each row's action value, discounted next value and state value. They are seldom needed.
Fit = Callable[[], tuple[np.ndarray, ...]]


class Reweighting:
    """Per-decision weights, normalised at each age. An episode that has ended keeps its last."""

    def __init__(self, sample: Sample, question: Question, ratios: np.ndarray) -> None:
        data, ages = sample.data, sample.ages
        self.sample, self.episode = sample, np.cumsum(data.firsts) - 1
        firsts, self.lasts = np.flatnonzero(data.firsts), np.flatnonzero(data.ends)
        logs = np.cumsum(np.log(np.maximum(ratios, 1e-300)))
        logs -= np.append(0, logs)[firsts][self.episode]
        raw = np.exp(np.minimum(logs, 300)) * data.starts[firsts][self.episode]
        raw[raw < 1e-200] = 0
        ended = data.terminals[self.lasts]
        self.stops = ages[self.lasts] + 1
        size = ages.max() + 1
        totals = (
            np.bincount(ages, raw)
            + np.bincount(self.stops, raw[self.lasts] * ended, size + 1)[:size].cumsum()
        )
        self.totals = np.where(totals > 0, totals, np.inf)
        self.weights, self.kept = raw / self.totals[ages], raw[self.lasts] * ended
        self.discounts = question.gamma ** np.arange(size) * (
            np.arange(size) < (question.horizon or size)
        )

        # The effective number of episodes at each age, averaged over where the value comes from.
        squares = (
            np.bincount(ages, raw**2)
            + np.bincount(self.stops, self.kept**2, size + 1)[:size].cumsum()
        )
        thinness = np.where(totals > 0, squares / self.totals**2, 1)
        alive = np.bincount(ages, self.weights)
        reach = np.minimum.accumulate(np.where(totals > 0, alive, 1))
        mass = self.discounts * reach
        self.effective_episodes = float(mass.sum() / (mass @ thinness))
        # Weights average 1. If they fall short, the policy mostly does what no episode here did.
        has_start = data.starts[firsts]
        present = np.bincount(ages, has_start[self.episode])
        present += np.bincount(self.stops, has_start & ended, size + 1)[:size].cumsum()
        shortfalls = self.discounts * (present - totals) / np.maximum(present, 1)
        self.missing_share = float(shortfalls.max())
        is_open = size < (question.horizon or np.inf)
        self.open_share = float(
            is_open * question.gamma * mass[-1] * (~ended @ self.weights[self.lasts] > 0)
        )

    def estimate(
        self, method: str, terms: np.ndarray, start_values: np.ndarray | None = None
    ) -> Estimate:
        """Of the discounted sum of `terms`, after the start states' values if those are given."""
        sample, ages = self.sample, self.sample.ages
        means = np.bincount(ages, self.weights * terms)
        shares = np.bincount(
            self.episode, self.discounts[ages] * self.weights * (terms - means[ages])
        )
        later = np.append(np.cumsum((self.discounts * means / self.totals)[::-1])[::-1], 0)
        shares -= self.kept * later[self.stops]
        value = float(self.discounts @ means)
        if start_values is not None:
            value, shares = value + start_values.mean(), shares + sample.start_shares(start_values)
        return Estimate.of(method, value, shares)


def with_reweighting(
    answer: Answer,
    study: Study,
    ratios: np.ndarray,
    fit: Fit | None,
    is_guessed: bool,
) -> Answer:
    """These estimates are noisy, but no model misleads them. So they widen an answer that they
    contradict. Ratios that rest on a guess at the logging policy serve only for that."""
    sample, rewards = study.sample, study.sample.data.rewards
    weighing, found = Reweighting(sample, study.question, ratios), []
    effective = weighing.effective_episodes
    if not is_guessed:
        answer = replace(answer, checks=answer.checks | {"effective_episodes": effective})
    is_thin = effective < LEAST_EFFECTIVE or weighing.missing_share > MOST_MISSING
    if is_thin or answer.unsupported > MOST_OPEN:
        return answer
    is_closed, horizon = weighing.open_share <= MOST_OPEN, study.question.horizon
    if is_closed and not is_guessed:
        found.append(weighing.estimate("weighted importance sampling", rewards))
    # A fit for the whole horizon lessens the noise, but cannot value the rest of a cut episode.
    if fit and (is_closed or not horizon):
        here, onward, values = fit()
        onward = onward * (sample.ages + 1 < (horizon or np.inf))
        method = "weighted doubly robust" + ", with guessed probabilities" * is_guessed
        found.append(weighing.estimate(method, rewards + onward - here, values[sample.starts]))
    if not found:
        return answer
    best = min(found, key=lambda each: each.margin)
    answer = replace(answer, estimates=answer.estimates + found)
    is_tighter = 0 < 2 * best.margin < 0.7 * (answer.high - answer.low)
    takes_over = answer.doubt or (is_tighter and answer.low <= best.value <= answer.high)
    if takes_over and not is_guessed:
        low, high = best.value - 1.3 * best.margin, best.value + 1.3 * best.margin
        return replace(answer, lead=best, low=low, high=high, doubt=None)
    if abs(best.value - answer.value) <= 1.5 * math.hypot(best.margin, answer.lead.margin):
        return answer
    lead = best if effective >= MANY_EFFECTIVE else answer.lead
    return replace(
        answer, lead=lead, low=min(answer.low, best.low), high=max(answer.high, best.high)
    )
