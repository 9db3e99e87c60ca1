"""What a row's history says of its action, its return, and its chance of being censored.

Each is a small network on the columns that matter, and predicts rows of the fold that it left out.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pe_cli.data.actions import ActionSet
from pe_cli.linalg.recurrence import sums_to_go
from pe_cli.models.crossfit import Fold, cross_fit
from pe_cli.models.frequencies import strength
from pe_cli.models.history.coding import Coding
from pe_cli.models.history.conditionals import Category, Expectation, Learning
from pe_cli.models.history.memory import clocks, remembered
from pe_cli.models.history.screening import relevant_columns
from pe_cli.models.history.steps import Steps
from pe_cli.models.labels import LabelMeans
from pe_cli.models.question import Question
from pe_cli.models.sample import Sample

# Of the changing columns and of the actions' codes, this many each are remembered.
MOST_SIGNALS = 8
# The first steps each have a flag, since the stages of a treatment may be quite unalike.
FLAGGED_STEPS = 6
# A column's strength is judged at this many rows, by swapping in its values from so many others.
PROBE_ROWS = 2000
DONORS = 8
BLOCK_ENTRIES = 1 << 20


class Coded(NamedTuple):
    """Some rows, as the networks read them."""

    contexts: np.ndarray  # all that came before the action
    actions: np.ndarray  # as `Steps` has them
    codes: np.ndarray  # of those
    folds: np.ndarray

    @property
    def pairs(self) -> np.ndarray:
        return np.hstack([self.contexts, self.codes])

    def held_out(self, fits: Sequence, predict: Callable[[Any, "Coded"], np.ndarray]) -> np.ndarray:
        found = np.empty(len(self.folds))
        for number, fit in enumerate(fits):
            rows = np.flatnonzero(self.folds == number)
            found[rows] = predict(fit, Coded(*(each[rows] for each in self)))
        return found


class Regressions:
    def __init__(
        self,
        sample: Sample,
        actions: ActionSet | None,
        question: Question,
        screened: np.ndarray | None = None,
    ) -> None:
        """A censored row of the sample teaches all but the model of returns. `screened` are the
        columns that matter to rewards and actions, if those are known."""
        self.sample, self.actions, data = sample, actions, sample.data
        self.is_lost = np.zeros(data.n, bool) if data.censored is None else data.censored
        self.question, steps = question, Steps.of(sample, actions)
        folds, self.action_coding = sample.homes, steps.action_coding()
        codes = self.action_coding(steps.actions)
        tried = codes[:, self.action_coding.is_flag] if self.action_coding.is_flag.any() else codes
        tried, returns = tried[:, :MOST_SIGNALS], sample.returns(question)
        effects = tried * (returns - returns.mean())[:, None]
        targets = np.column_stack([returns, self.is_lost, tried, effects])
        self.label_means = LabelMeans(steps.here, targets, folds)

        means = self.label_means(steps.here, folds)
        here, there = (np.hstack([each, means]) for each in (steps.here, steps.there))
        if screened is None or means.size or self.is_lost.any():
            steps, screened = replace(steps, here=here, there=there), np.zeros(0, int)
            for outcome in (steps.rewards, 1.0 * self.is_lost)[: 1 + self.is_lost.any()]:
                own = replace(steps, rewards=outcome)
                screened = relevant_columns(own, codes, sample.units, screened.tolist())
        self.columns = np.sort(screened) if len(screened) else np.zeros(1, int)
        self.state_coding = Coding.fit(here[:, self.columns])
        self.changing = np.flatnonzero((here != there)[:, self.columns].any(axis=0))[:MOST_SIGNALS]
        self.reward_coding, self.oldest = Coding.fit(data.rewards[:, None], 0), sample.ages.max()
        self.coded = self.code(sample, folds)

    def code(self, sample: Sample, folds: np.ndarray) -> Coded:
        steps = Steps.of(sample, self.actions)
        here = np.hstack([steps.here, self.label_means(steps.here, folds)])[:, self.columns]
        parts, codes = [self.state_coding(here)], self.action_coding(steps.actions)
        if self.oldest:
            rewards = self.reward_coding(steps.rewards[:, None])
            signals = np.hstack([parts[0][:, self.changing], codes[:, :MOST_SIGNALS], rewards])
            flags = steps.ages[:, None] == np.arange(min(self.oldest, FLAGGED_STEPS))
            memory = remembered(signals, steps.ages, 1).reshape(len(signals), -1)
            parts += [memory, clocks(steps.ages, self.oldest), flags]
        return Coded(np.hstack(parts, dtype=np.float32), steps.actions, codes, folds)

    @property
    def label_columns(self) -> list[int]:
        return sorted(set(self.label_means.sources))

    def propensities(self, rows: Coded) -> np.ndarray:
        """Of their discrete actions."""
        return rows.held_out(self.loggers, _chance_of_action)

    def staying(self, rows: Coded) -> np.ndarray:
        """The chance that the step's outcome is seen."""
        return rows.held_out(self.hazards, lambda fit, own: fit.chances(own.pairs)[:, 0])

    def returns(self, rows: Coded) -> np.ndarray:
        """The mean logged return from the row on."""
        return rows.held_out(self.outcomes, lambda fit, own: fit(own.pairs))

    def returns_of(self, coded: Coded, rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The same, had these rows taken these discrete actions."""
        found, size = [], max(1, BLOCK_ENTRIES // (coded.contexts.shape[1] + coded.codes.shape[1]))
        table = self.action_coding(np.arange(actions.max() + 1)[:, None])
        for start in range(0, len(rows), size):
            own, taken = rows[start : start + size], actions[start : start + size, None]
            codes = table[taken[:, 0]]
            found.append(self.returns(Coded(coded.contexts[own], taken, codes, coded.folds[own])))
        return np.concatenate(found)

    def spreads(self, rows: Coded) -> np.ndarray:
        """The mean distance of the return from that."""
        return self._spread(rows.pairs)

    @cached_property
    def loggers(self) -> Sequence[Category]:
        learner = Learning(Category, self.coded.contexts, self.coded.actions[:, 0])
        return self._fits(learner, self.sample.folds)

    @cached_property
    def hazards(self) -> Sequence[Category]:
        return cross_fit(
            Learning(Category, self.coded.pairs, self.is_lost),
            self._folds(np.ones(self.sample.n, bool)),
        ).fits

    @cached_property
    def outcomes(self) -> Sequence[Expectation]:
        learner = Learning(Expectation, self.coded.pairs, self._returns)
        return self._fits(learner, self._folds(~self.is_lost))

    def _fits(self, learner: Learning, folds: list[Fold]) -> Sequence:
        """For whole sequences these give no value, only overlap and sensitivity, so one will do."""
        if self.oldest and not self.is_lost.any():
            return [learner.fit(folds[0])] * len(folds)
        return cross_fit(learner, folds).fits

    @cached_property
    def _spread(self) -> Expectation:
        distances = np.abs(self._returns - self.returns(self.coded))
        return Expectation(self.coded.pairs, distances, self._folds(~self.is_lost)[0])

    def _folds(self, rows: np.ndarray) -> list[Fold]:
        """Within these rows. A fold that has nothing to learn from or to check by uses them all."""
        return [
            fold if fold.held.any() and fold.training.any() else Fold(fold.number, rows, rows)
            for fold in (each.within(rows) for each in self.sample.folds)
        ]

    @cached_property
    def _returns(self) -> np.ndarray:
        """From each row on, up to the horizon. Episodes that stay make up for those that do not."""
        data, question = self.sample.data, self.question
        goes_on = ~data.ends & (self.sample.ages + 1 < (question.horizon or np.inf))
        links = question.gamma * goes_on
        if self.is_lost.any() and self.oldest:
            staying = np.maximum(self.staying(self.coded), data.n**-0.5)
            links = links * np.roll(~self.is_lost / staying, -1)
        return sums_to_go(data.rewards, links)

    def strongest_column(self) -> tuple[int, float]:
        """The column that moves the odds of the logged actions most, beside the odds with that
        column drawn afresh, and its `strength`."""
        coded, logger, rng = self.coded, self.loggers[0], np.random.default_rng(self.sample.seed)
        rows, *donors = rng.integers(self.sample.n, size=(1 + DONORS, PROBE_ROWS))
        probe = Coded(*(each[rows] for each in coded))
        columns = np.append(np.arange(self.sample.points.shape[1]), self.label_means.sources)
        sources = columns.astype(int)[self.columns][self.state_coding.sources]
        usual, strengths = _chance_of_action(logger, probe), {}
        for column in np.unique(sources).tolist():
            places, chances = np.flatnonzero(sources == column), []
            for others in donors:
                contexts = probe.contexts.copy()
                contexts[:, places] = coded.contexts[np.ix_(others, places)]
                chances.append(_chance_of_action(logger, probe._replace(contexts=contexts)))
            strengths[column] = strength(usual, np.mean(chances, axis=0))
        return max(strengths.items(), key=lambda pair: pair[1])


def _chance_of_action(logger: Category, rows: Coded) -> np.ndarray:
    return (logger.chances(rows.contexts) * (rows.actions == logger.levels)).sum(axis=1)
