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
    fit_best,
    fit_column,
    with_and_without_terms,
)
from pe_cli.models.history.rollouts import Member, Outcome
from pe_cli.models.history.steps import Encoder, Situation, Steps
from pe_cli.models.history.successors import Successors
from pe_cli.system.progress import report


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
        after = now.observations.copy()
        for place, (column, conditional) in enumerate(self.columns.items()):
            drawn = conditional.draw(inputs, uniforms[:, place])
            after[:, column] = np.where(ended, after[:, column], drawn)
            inputs = _chained(inputs, self.encoder.states.of_column(column, drawn), ended)
        return Outcome(ended, after, self.reward(np.column_stack([inputs, ended])))


def fit_members(steps: Steps, encoder: Encoder, folds: list[Fold]) -> list[Chain]:
    inputs = np.hstack([encoder(encoder.logged(steps)), encoder.actions(steps.actions)])
    ended, may_go_on = steps.terminals, ~encoder.is_last(steps.ages)
    endings: list = [bool(ended[may_go_on].all())] * len(folds)
    if ended[may_go_on].any() and not endings[0]:
        own = [fold.within(may_go_on) for fold in folds]
        endings = fit_best(with_and_without_terms(Category), inputs, ended, own)
    going_on, columns = [fold.within(~ended) for fold in folds], dict[int, list[Conditional]]()
    for column in encoder.changing.tolist():
        report(f"learning a simulator's column {len(columns) + 1} of {len(encoder.changing)}")
        values = steps.there[:, column]
        if encoder.states.embedding.size:
            action = inputs.shape[1] - len(encoder.actions.sources) if steps.is_discrete else None
            families = with_and_without_terms(partial(Successors, encoder.states, action))
            columns[column] = fit_best(families, inputs, values, going_on)
        else:
            columns[column] = fit_column(inputs, values, going_on)
        inputs = _chained(inputs, encoder.states.of_column(column, values), ended)
    return [
        Chain(encoder, endings[k], {column: fits[k] for column, fits in columns.items()}, reward)
        for k, reward in enumerate(_fit_rewards(inputs, steps, folds))
    ]


@dataclass(frozen=True)
class Rewarded:
    """Another member's steps, with other rewards."""

    member: Member
    encoder: Encoder
    reward: Expectation

    @property
    def draws(self) -> int:
        return self.member.draws

    @property
    def randoms(self) -> tuple[int, ...]:
        return self.member.randoms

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
    fits = _fit_rewards(inputs, steps, folds)
    return [Rewarded(member, encoder, fit) for member, fit in zip(members, fits, strict=True)]


def _fit_rewards(inputs: np.ndarray, steps: Steps, folds: list[Fold]) -> list[Expectation]:
    """`inputs` have the next observation too."""
    inputs = np.column_stack([inputs, steps.terminals])
    return fit_best(with_and_without_terms(Expectation), inputs, steps.rewards, folds)


def _chained(inputs: np.ndarray, codes: np.ndarray, ended: np.ndarray) -> np.ndarray:
    """The later links of the chain also read this next column."""
    return np.hstack([inputs, codes * ~ended[:, None]])
