"""A simulator of histories: a chain of models of the ending, each next column and the reward."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pe_cli.models.crossfit import Fold
from pe_cli.models.history.conditionals import (
    Category,
    Conditional,
    Expectation,
    column_families,
    with_and_without_terms,
)
from pe_cli.models.history.contests import Contest, winners
from pe_cli.models.history.rollouts import Member, Outcome, Variant
from pe_cli.models.history.steps import Encoder, Situation, Steps
from pe_cli.models.history.successors import Successors


@dataclass(frozen=True)
class Chain:
    """The simulator of one fold."""

    encoder: Encoder
    ending: Category | bool
    columns: dict[int, Conditional]
    reward: Expectation
    draws = 6

    @property
    def randoms(self) -> tuple[int, int]:
        return len(self.columns) + 1, 2

    def step(
        self, now: Situation, actions: np.ndarray, inputs: np.ndarray, uniforms: np.ndarray
    ) -> Outcome:
        ended = self.encoder.is_last(now.ages)
        if isinstance(self.ending, Category):
            ended = ended | self.ending.draw(inputs, uniforms[:, -1])
        else:
            ended = ended | self.ending
        after, coding, width = now.observations.copy(), self.encoder.states, inputs.shape[1]
        # Each link reads the inputs and the next columns before it, which follow them here.
        more = len(self.columns) + coding.embedding.shape[1] + 1
        chained = np.zeros((len(inputs), width + more), np.float32)
        chained[:, :width], chained[:, -1] = inputs, ended
        for place, (column, conditional) in enumerate(self.columns.items()):
            drawn = conditional.draw(chained, uniforms[:, place])
            after[:, column], codes = drawn, coding.of_column(column, drawn)
            chained[:, width : width + codes.shape[1]] = codes
            width += codes.shape[1]
        if ended.any():
            after[ended], chained[ended, inputs.shape[1] : -1] = now.observations[ended], 0
        return Outcome(ended, after, self.reward(chained))


def fit_members(steps: Steps, encoder: Encoder, folds: list[Fold]) -> list[Chain]:
    inputs = np.hstack([encoder(encoder.logged(steps)), encoder.actions(steps.actions)])
    ended, may_go_on = steps.terminals, ~encoder.is_last(steps.ages)
    is_chancy = ended[may_go_on].any() and not ended[may_go_on].all()
    going_on, width = [fold.within(~ended) for fold in folds], inputs.shape[1]
    own = [fold.within(may_go_on) for fold in folds]
    contests = [Contest(with_and_without_terms(Category), width, ended, own)] if is_chancy else []
    parts, changing = [inputs], encoder.changing.tolist()
    for column in changing:
        values = steps.there[:, column]
        families = column_families(values[~ended])
        if encoder.states.embedding.size:
            action = width - len(encoder.actions.sources) if steps.is_discrete else None
            families = with_and_without_terms(partial(Successors, encoder.states, action))
        contests.append(Contest(families, width, values, going_on))
        parts.append(encoder.states.of_column(column, values) * ~ended[:, None])
        width += parts[-1].shape[1]
    inputs = np.column_stack([*parts, ended])
    *columns, rewards = winners([*contests, _for_rewards(inputs, steps, folds)], inputs)
    endings = columns.pop(0) if is_chancy else [bool(ended[may_go_on].all())] * len(folds)
    return [
        Chain(encoder, ending, dict(zip(changing, fits, strict=True)), reward)
        for ending, reward, *fits in zip(endings, rewards, *columns, strict=True)
    ]


@dataclass(frozen=True)
class Rewarded(Variant):
    """Another member's steps, with other rewards."""

    encoder: Encoder
    reward: Expectation

    def step(
        self, now: Situation, actions: np.ndarray, inputs: np.ndarray, uniforms: np.ndarray
    ) -> Outcome:
        ended, after, _ = self.member.step(now, actions, inputs, uniforms)
        inputs = _chained(inputs, self.encoder.states(after), ended)
        return Outcome(ended, after, self.reward(np.column_stack([inputs, ended])))


def with_own_rewards(
    members: Sequence[Member], steps: Steps, encoder: Encoder, folds: list[Fold]
) -> list[Rewarded]:
    inputs = np.hstack([encoder(encoder.logged(steps)), encoder.actions(steps.actions)])
    inputs = _chained(inputs, encoder.states(steps.there), steps.terminals)
    inputs = np.column_stack([inputs, steps.terminals])
    (fits,) = winners([_for_rewards(inputs, steps, folds)], inputs)
    return [Rewarded(member, encoder, fit) for member, fit in zip(members, fits, strict=True)]


def _for_rewards(inputs: np.ndarray, steps: Steps, folds: list[Fold]) -> Contest:
    """A reward reads all the inputs: the next observation and the ending too."""
    return Contest(with_and_without_terms(Expectation), inputs.shape[1], steps.rewards, folds)


def _chained(inputs: np.ndarray, codes: np.ndarray, ended: np.ndarray) -> np.ndarray:
    """The later links of the chain also read this next column."""
    return np.hstack([inputs, codes * ~ended[:, None]])
