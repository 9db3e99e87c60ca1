"""Logged steps as plain arrays, and as the inputs of a model."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from pe_cli.data.actions import ActionSet
from pe_cli.models.history.coding import Coding, products, standardised
from pe_cli.models.history.embedding import with_embedding
from pe_cli.models.history.label_codes import LabelCodes
from pe_cli.models.history.memory import MEANS, advanced, clocks, remembered
from pe_cli.models.question import Question
from pe_cli.models.sample import Sample

# Discrete actions are always told apart, up to this many.
MOST_ACTIONS = 1024
# Of the codes of a discrete action, this many are remembered.
MOST_SIGNALS = 13


@dataclass(frozen=True)
class Steps:
    here: np.ndarray  # (rows, columns)
    there: np.ndarray  # the same as `here` after a terminal step
    actions: np.ndarray  # (rows, 1) numbers of discrete actions, or continuous ones
    rewards: np.ndarray
    terminals: np.ndarray
    ages: np.ndarray
    is_discrete: bool
    with_reward: bool = False
    folds: np.ndarray | None = None  # that hold each row out. Without them, no label is coded

    @classmethod
    def of(cls, sample: Sample, actions: ActionSet | None) -> Self:
        """Without `actions`, the logging policy's choices are part of the world."""
        data, points, is_discrete = sample.data, sample.points, bool(actions and actions.count)
        taken = np.asarray(data.actions) if actions else np.zeros((data.n, 0))
        if actions and is_discrete:
            taken = actions.numbers(taken)[:, None]
        here = points[: data.n]
        there = here if data.terminals.all() else points[data.successors]
        return cls(here, there, taken, data.rewards, data.terminals, sample.ages, is_discrete)

    def in_folds(self, folds: np.ndarray) -> Self:
        return replace(self, folds=folds)

    def action_coding(self) -> Coding:
        return Coding.fit(self.actions, MOST_ACTIONS if self.is_discrete else 0)

    def outcomes(self, changing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the reward, the ending and these columns' changes: those that vary, standardised, and
        their places in that list."""
        changes = (self.there - self.here)[:, changing]
        every = np.column_stack([self.rewards, self.terminals, changes])
        places = np.flatnonzero(np.ptp(every, axis=0) > 1e-12 * np.abs(every).max(axis=0))
        return standardised(every[:, places]), places

    def only(self, columns: np.ndarray, with_reward: bool = False) -> Self:
        """`with_reward` adds a last column: the reward of the step before."""
        here, there = self.here[:, columns], self.there[:, columns]
        if with_reward:
            before = np.where(self.ages > 0, np.roll(self.rewards, 1), 0)
            here = np.column_stack([here, before])
            there = np.column_stack([there, np.where(self.terminals, before, self.rewards)])
        return replace(self, here=here, there=there, with_reward=with_reward)


class Situation(NamedTuple):
    """All that a model knows before an action is taken, for a batch of episodes."""

    observations: np.ndarray
    memory: np.ndarray
    ages: np.ndarray
    folds: np.ndarray  # a label's codes come from the other folds

    def take(self, rows: np.ndarray | slice) -> "Situation":
        return Situation(*(each[rows] for each in self))


class Encoder:
    """Codes observations and actions. With any `lags`, it keeps a memory of the `kept` signals."""

    def __init__(self, steps: Steps, question: Question, lags: int) -> None:
        self.states, self.actions = Coding.fit(steps.here), steps.action_coding()
        self.step_limit, self.oldest, self.lags = question.step_limit, steps.ages.max(), lags
        self.changing = np.flatnonzero((steps.there != steps.here).any(axis=0))
        if len(self.changing) == 1:
            self.states = with_embedding(self.states, self.changing[0], steps)
        embedded = [self.states.embedded] if self.states.embedding.size else []
        columns = [each for each in range(steps.here.shape[1]) if each not in embedded]
        self.labels = LabelCodes(steps, columns, steps.there)
        # Marks the flags among the codes of the `present`.
        self.is_flag = np.append(self.states.is_flag, np.zeros(self.labels.count, bool))
        codes = len(self.actions.sources)
        self.action_signals = min(codes, MOST_SIGNALS) if steps.is_discrete else codes
        # Flags are signals only where they are few. Numbers and embeddings always are.
        is_signal = np.isin(self.states.sources, self.changing)
        is_signal &= ~self.states.is_flag | (is_signal.sum() <= MOST_SIGNALS)
        self.state_signals = np.flatnonzero(is_signal)
        self.factors = (1 if steps.is_discrete else codes) * steps.with_reward
        self.kept: np.ndarray | slice = slice(None)
        self.step_flags = np.zeros(0, int)  # the ages that have a flag of their own

    def signals(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The actions' codes, and then the observations'. To be read, a past reward must be set
        against what its action would usually earn there, so then their products follow."""
        if not self.lags:
            return np.zeros((len(actions), 0), np.float32)
        states, coded = self.states(observations), self.actions(actions)
        both = products(coded[:, : self.factors], states[:, : len(self.states.center) - 1])
        parts = coded[:, : self.action_signals], states[:, self.state_signals], both
        return np.hstack(parts)[:, self.kept]

    def logged(self, steps: Steps) -> Situation:
        memory = remembered(self.signals(steps.here, steps.actions), steps.ages, self.lags or 1)
        folds = 0 * steps.ages if steps.folds is None else steps.folds
        return Situation(steps.here, memory, steps.ages, folds)

    def first(self, observations: np.ndarray) -> Situation:
        signals = self.signals(observations[:1], self.actions.center[None]).shape[1]
        memory = np.zeros((len(observations), MEANS + (self.lags or 1), signals), np.float32)
        return Situation(observations, memory, *np.zeros((2, len(observations)), int))

    def after(self, now: Situation, actions: np.ndarray, observations: np.ndarray) -> Situation:
        memory = advanced(now.memory, self.signals(now.observations, actions), now.ages)
        return Situation(observations, memory, now.ages + 1, now.folds)

    @property
    def habits(self) -> np.ndarray:
        """The places, among a situation's codes, of the actions' two faster running means."""
        by_decay = np.arange(self.means.start, self.means.stop).reshape(MEANS, -1)
        return by_decay[:2, : self.action_signals].ravel()

    @property
    def means(self) -> slice:
        """The places of all the running means."""
        signals = self.first(self.states.center[None]).memory.shape[2]
        return slice(len(self.is_flag), len(self.is_flag) + MEANS * signals)

    def covers(self, other: "Encoder") -> bool:
        """Whether it remembers all that another does, of the same steps."""
        is_as_long = self.lags >= other.lags and len(self.step_flags) >= len(other.step_flags)
        return is_as_long and bool(np.isin(np.asarray(other.kept), np.asarray(self.kept)).all())

    def is_last(self, ages: np.ndarray) -> np.ndarray:
        """Whether the step limit ends the episode there."""
        return ages + 1 == (self.step_limit or 0)

    def present(self, observations: np.ndarray, folds: np.ndarray) -> np.ndarray:
        codes = self.states(observations)
        return np.hstack([codes, self.labels(observations, folds)]) if self.labels.parts else codes

    def past(self, now: Situation) -> np.ndarray:
        """All the codes of a situation that follow the observation's."""
        parts = [now.memory.reshape(len(now.ages), math.prod(now.memory.shape[1:]))]
        parts += [clocks(now.ages, self.oldest)] if self.lags else []
        parts += [np.minimum(now.ages, self.oldest)[:, None] == self.step_flags]
        parts += [self.is_last(now.ages)[:, None]] if self.step_limit else []
        return np.hstack(parts, dtype=np.float32)

    def __call__(self, now: Situation) -> np.ndarray:
        return np.hstack([self.present(now.observations, now.folds), self.past(now)])
