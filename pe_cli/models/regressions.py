"""What a row's history says of its action, its return, and its chance of being censored.

Each is a `Blend` on the columns that matter, and predicts the rows of the fold that it left out.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pe_cli.data.actions import ActionSet
from pe_cli.linalg.recurrence import sums_to_go
from pe_cli.models.blend import Blend, fit_blends
from pe_cli.models.crossfit import FOLDS, Fold
from pe_cli.models.frequencies import strength
from pe_cli.models.history.coding import Coding
from pe_cli.models.history.memory import clocks, remembered
from pe_cli.models.history.screening import relevant_columns
from pe_cli.models.history.steps import Steps
from pe_cli.models.labels import LabelMeans, action_means
from pe_cli.models.ledger import MOST_STAGES
from pe_cli.models.question import Question
from pe_cli.models.sample import Sample
from pe_cli.system.once import cached_property
from pe_cli.system.threads import thread_each

# Of the changing columns and of the actions' codes, this many each are remembered.
MOST_SIGNALS = 8
# More actions than this are coded by their mean effects, and not by a flag each.
MOST_FLAGGED_ACTIONS = 100
# Beside their running means, so many of the last steps are remembered.
MOST_LAGS = 2
# A column's strength is judged at this many rows, by swapping in its values from so many others.
PROBE_ROWS = 2000
DONORS = 8
# With logged propensities a model only lessens the noise, so a network must remove this share.
LEAST_GAIN = 0.01
PREDICTED_ROWS = 8192
BLOCK_ENTRIES = 1 << 20


class Coded(NamedTuple):
    """Some rows, as the models read them."""

    contexts: np.ndarray  # all that came before the action
    actions: np.ndarray  # as `Steps` has them
    codes: np.ndarray  # of those
    folds: np.ndarray

    @property
    def pairs(self) -> np.ndarray:
        return np.hstack([self.contexts, self.codes])

    @property
    def width(self) -> int:
        return self.contexts.shape[1] + self.codes.shape[1]

    def take(self, rows: np.ndarray | slice) -> "Coded":
        if isinstance(rows, slice):
            return Coded(*(each[rows] for each in self))
        return Coded(*(each.take(rows, axis=0) for each in self))  # far quicker than indexing

    def held_out(
        self, fits: Sequence[Blend], predict: Callable[[Blend, "Coded"], np.ndarray]
    ) -> np.ndarray:
        """A single fit predicts every fold."""
        found = np.empty(len(self.folds))

        def fill(job: tuple[Blend, np.ndarray]) -> None:
            fit, rows = job
            found[rows] = predict(fit, self.take(rows))

        owns = (np.flatnonzero(self.folds % len(fits) == k) for k in range(len(fits)))
        thread_each(
            fill,
            (
                (fit, rows[start : start + PREDICTED_ROWS])
                for fit, rows in zip(fits, owns, strict=True)
                for start in range(0, len(rows), PREDICTED_ROWS)
            ),
        )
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
        folds, coding = sample.homes, steps.action_coding()
        self.action_coding, returns = coding, sample.returns(question)
        is_flagged = coding.is_flag.sum() <= MOST_FLAGGED_ACTIONS
        if not is_flagged:
            self.action_coding = coding = Coding.fit(steps.actions, 0)
        codes = coding(steps.actions)
        tried = (codes[:, coding.is_flag] if coding.is_flag.any() else codes)[:, :MOST_SIGNALS]
        effects = tried * (returns - returns.mean())[:, None]
        targets = np.column_stack([returns, self.is_lost, tried, effects])
        self.label_means = LabelMeans(steps.here, targets, folds)

        means = self.label_means(steps.here, folds)
        here, there = (
            np.hstack([each, means]) if means.size else each for each in (steps.here, steps.there)
        )
        if screened is None or means.size or self.is_lost.any():
            steps, screened = replace(steps, here=here, there=there), np.zeros(0, int)
            for outcome in (steps.rewards, 1.0 * self.is_lost)[: 1 + self.is_lost.any()]:
                own = replace(steps, rewards=outcome)
                screened = relevant_columns(own, codes, sample.units, screened.tolist())
        self.columns = np.sort(screened) if len(screened) else np.zeros(1, int)
        here, there = here[:, self.columns], there[:, self.columns]
        self.state_coding = Coding.fit(here)
        self.changing = np.flatnonzero((here != there).any(axis=0))[:MOST_SIGNALS]
        self._code_table: np.ndarray | None = None  # (1 or folds, discrete actions, codes)
        if actions and actions.count:
            self._code_table = table = coding(np.arange(actions.count + 1)[:, None])[None]
            if not is_flagged:
                numbers, taken = self.state_coding.numbers(here), steps.actions[:, 0]
                effects = action_means(taken, actions.count, numbers, returns, folds)
                self._code_table = np.dstack([effects, table.repeat(FOLDS, axis=0)])
        self.reward_coding, self.oldest = Coding.fit(data.rewards[:, None], 0), sample.ages.max()
        self.coded = self.code(sample, folds)
        self.repeats = float(sample.roster.copies.mean())

    def code(self, sample: Sample, folds: np.ndarray) -> Coded:
        steps = Steps.of(sample, self.actions)
        means = self.label_means(steps.here, folds)
        here = (np.hstack([steps.here, means]) if means.size else steps.here)[:, self.columns]
        parts, codes = [self.state_coding(here)], self._codes(steps.actions, folds)
        if self.oldest:
            rewards = self.reward_coding(steps.rewards[:, None])
            signals = np.hstack([parts[0][:, self.changing], codes[:, :MOST_SIGNALS], rewards])
            flags = steps.ages[:, None] == np.arange(min(self.oldest, MOST_STAGES))
            memory = remembered(signals, steps.ages, min(self.oldest, MOST_LAGS)).reshape(
                len(signals), -1
            )
            parts += [memory, clocks(steps.ages, self.oldest), flags]
        return Coded(np.hstack(parts, dtype=np.float32), steps.actions, codes, folds)

    def _codes(self, actions: np.ndarray, folds: np.ndarray) -> np.ndarray:
        if self._code_table is None:
            return self.action_coding(actions)
        if len(self._code_table) == 1:
            return self._code_table[0].take(actions[:, 0], axis=0)
        return self._code_table[folds, actions[:, 0]]

    @property
    def sources(self) -> np.ndarray:
        """The observation's column behind each of `columns`, some of which are labels' means."""
        every = np.append(np.arange(self.sample.points.shape[1]), self.label_means.sources)
        return every.astype(int)[self.columns]

    @property
    def label_columns(self) -> list[int]:
        return sorted(set(self.label_means.sources))

    def propensities(self, rows: Coded) -> np.ndarray:
        """Of their discrete actions."""
        return rows.held_out(self.loggers, _chance_of_action)

    def staying(self, rows: Coded) -> np.ndarray:
        """The chance that the step's outcome is seen."""
        return rows.held_out(self.hazards, lambda fit, own: fit(own.pairs)[:, 0])

    def returns(self, rows: Coded, fits: Sequence[Blend] | None = None) -> np.ndarray:
        """The mean logged return from the row on, or else what these `fits` were fitted to."""
        return rows.held_out(fits or self.outcomes, lambda fit, own: fit(own.pairs))

    def returns_of(
        self,
        coded: Coded,
        rows: np.ndarray,
        actions: np.ndarray,
        fits: Sequence[Blend] | None = None,
    ) -> np.ndarray:
        """The same, had these rows taken these discrete actions."""
        found, size = [np.zeros(0)], max(1, BLOCK_ENTRIES // coded.width)
        for start in range(0, len(rows), size):
            own, taken = rows[start : start + size], actions[start : start + size, None]
            folds = coded.folds[own]
            pairs = Coded(coded.contexts.take(own, axis=0), taken, self._codes(taken, folds), folds)
            found.append(self.returns(pairs, fits))
        return np.concatenate(found)

    def every_return(self, coded: Coded, fits: Sequence[Blend] | None = None) -> np.ndarray:
        """`returns_of` each row and each discrete action, in that shape."""
        size, count = len(coded.folds), self.actions.count if self.actions else 0
        pairs = np.arange(size).repeat(count), np.tile(np.arange(count), size)
        return self.returns_of(coded, *pairs, fits).reshape(size, count)

    def spreads(self, rows: Coded) -> np.ndarray:
        """The mean distance of the return from that."""
        return self.returns(rows, self._spreads)

    def fit_at(self, age: int, targets: np.ndarray) -> list[Blend]:
        """For the rows of one step."""
        return self._of_pairs(targets, (self.sample.ages == age) & ~self.is_lost)

    @cached_property
    def ages(self) -> list[int]:
        """The steps that count, and have a known outcome."""
        ages = np.flatnonzero(np.bincount(self.sample.ages[~self.is_lost]))
        return ages[ages < (self.question.horizon or np.inf)].tolist()

    @cached_property
    def last_rewards(self) -> list[Blend]:
        """`fit_at` the last of those, which all policies share."""
        return (
            self.fit_at(self.ages[-1], self.sample.data.rewards) if self.oldest else self.outcomes
        )

    @cached_property
    def loggers(self) -> list[Blend]:
        """With long episodes they give no value, only overlap and sensitivity, so one will do."""
        folds = self.sample.folds[: FOLDS if self.oldest < MOST_STAGES else 1]
        return fit_blends(
            self.coded.contexts, self.coded.actions[:, 0], folds, True, 0, self.repeats
        )

    @cached_property
    def hazards(self) -> list[Blend]:
        return self._of_pairs(self.is_lost, np.ones(self.sample.n, bool), is_category=True)

    @cached_property
    def outcomes(self) -> list[Blend]:
        gives_values = not self.oldest or self.is_lost.any()
        return self._of_pairs(self._returns, ~self.is_lost, FOLDS if gives_values else 1)

    @cached_property
    def fitted_returns(self) -> np.ndarray:
        """`returns` at the sample's own rows."""
        return self.returns(self.coded)

    @cached_property
    def _spreads(self) -> list[Blend]:
        return self._of_pairs(np.abs(self._returns - self.fitted_returns), ~self.is_lost, 1)

    def _of_pairs(
        self, targets: np.ndarray, rows: np.ndarray, count: int = FOLDS, is_category: bool = False
    ) -> list[Blend]:
        """Fits to these rows' histories and actions, for the first `count` folds."""
        folds, codes = self._folds(rows)[:count], self.coded.codes.shape[1]
        has_true_weights = self.sample.data.behavior is not None and not self.is_lost.any()
        gain = LEAST_GAIN * has_true_weights
        return fit_blends(self.coded.pairs, targets, folds, is_category, codes, self.repeats, gain)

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
        probe = coded.take(rows)
        sources = self.sources[self.state_coding.sources]
        usual, strengths = _chance_of_action(logger, probe), {}
        for column in np.unique(sources).tolist():
            places, chances = np.flatnonzero(sources == column), []
            for others in donors:
                contexts = probe.contexts.copy()
                contexts[:, places] = coded.contexts[np.ix_(others, places)]
                chances.append(_chance_of_action(logger, probe._replace(contexts=contexts)))
            strengths[column] = strength(usual, np.mean(chances, axis=0))
        return max(strengths.items(), key=lambda pair: pair[1])


def _chance_of_action(logger: Blend, rows: Coded) -> np.ndarray:
    levels, taken = np.asarray(logger.levels), rows.actions[:, 0]
    places = np.searchsorted(levels[:-1], taken)
    return logger(rows.contexts)[np.arange(len(taken)), places] * (levels[places] == taken)
