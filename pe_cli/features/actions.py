"""Features of a state and an action: a few numbers of the action, each times the state's."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse

from pe_cli.data import combine
from pe_cli.data.actions import ActionSet
from pe_cli.data.episodes import Episodes
from pe_cli.data.header import Header
from pe_cli.data.matrices import MOST_FEATURES, Dense, FeatureMatrix, matrix_of, stack
from pe_cli.data.part import Encoder, rows_per_chunk
from pe_cli.data.transitions import Transitions, number_successors
from pe_cli.features.base import MOST_DENSE_FEATURES, FeatureMap
from pe_cli.features.smooth import simplest_terms
from pe_cli.system.errors import InputError

MOST_PAIRED = 6
# Terms of higher degree weigh this much less, and get only this many of a state's features.
CURVED_WEIGHT = 0.3
CURVED_FEATURES = 80


def side_by_side(states: np.ndarray, numbers: np.ndarray, leads: np.ndarray) -> np.ndarray:
    """For each j, the first leads[j] columns of `states` times column j of `numbers`."""
    out, start = np.empty((len(states), leads.sum()), states.dtype), 0
    for lead, factor in zip(leads.tolist(), numbers.astype(states.dtype).T, strict=True):
        np.multiply(states[:, :lead], factor[:, None], out=out[:, start : start + lead])
        start += lead
    return out


def trace_shares(actions: ActionSet, choices: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """Tree backup: a trace goes on as far as the policy would have acted alike."""
    return (choices[: len(taken)] * taken).sum(axis=1) if actions.count else np.zeros(len(taken))


@dataclass(frozen=True)
class ActionCoding:
    """Block j of the features is the action's j-th number times the state's first `leads[j]`."""

    leads: np.ndarray
    # For discrete actions, the numbers of each. For continuous ones, the powers in each monomial.
    codes: np.ndarray
    center: np.ndarray  # these three are empty for discrete actions
    gain: np.ndarray
    factors: np.ndarray

    @classmethod
    def separate(cls, actions: ActionSet, taken: np.ndarray, width: int) -> Self:
        """Each discrete action has weights of its own. A continuous one enters as a quadratic."""
        if not actions.count:
            return cls._monomials(taken, np.full(3, width), 1.0)
        return cls(np.full(actions.count, width), np.eye(actions.count), *np.empty((3, 0)))

    @classmethod
    def shared(
        cls, actions: ActionSet, taken: np.ndarray, width: int, budget: int, weight: float
    ) -> Self:
        """Actions share one block, and `budget` more features tell them apart."""
        if not actions.count:
            count = taken.shape[1]
            leads = [
                width,
                max(budget // count, 1),
                max(CURVED_FEATURES // math.comb(count + 1, 2) // 2, 1),
            ]
            return cls._monomials(taken, np.minimum(leads, width), weight)
        # Numbers between the logged ones get no contrasts, so an action's label does not matter.
        is_logged = taken[:, :-1].any(axis=0)
        count = int(is_logged.sum())
        contrasts = np.zeros((actions.count, count - 1))
        contrasts[is_logged] = np.linalg.svd(np.eye(count) - 1 / count)[0][:, : count - 1]
        leads = [width] + [min(width, max(budget // max(count - 1, 1), 1))] * (count - 1)
        return cls(
            np.array(leads),
            np.column_stack([np.ones(actions.count), weight * contrasts]),
            *np.empty((3, 0)),
        )

    @classmethod
    def _monomials(cls, taken: np.ndarray, leads: np.ndarray, weight: float) -> Self:
        count = taken.shape[1]
        terms = math.comb(count + 2, 2) if count <= MOST_PAIRED else 2 * count + 1
        powers = simplest_terms(count, 2, terms)
        degrees, spread = powers.sum(axis=1), taken.std(axis=0)
        factors = np.array([math.sqrt(count), weight, weight * CURVED_WEIGHT]) / math.sqrt(count)
        gain = 1 / np.where(spread > 0, spread, 1)
        return cls(leads[degrees], powers, taken.mean(axis=0), gain, factors[degrees])

    @property
    def width(self) -> int:
        return int(self.leads.sum())

    @property
    def is_discrete(self) -> bool:
        return not len(self.center)

    def numbers(self, choices: np.ndarray) -> np.ndarray:
        """Their means over each row of choices. An action that was never logged has none."""
        if self.is_discrete:
            return choices[:, :-1] @ self.codes
        draws = choices.shape[1] // len(self.center)
        scaled = (choices.reshape(len(choices), draws, len(self.center)) - self.center) * self.gain
        padded = np.concatenate([scaled, np.ones((*scaled.shape[:2], 1))], axis=2)
        # No term has more than two factors.
        totals = self.codes.cumsum(axis=1)
        first, second = ((totals < rank).sum(axis=1) for rank in (1, 2))
        return (padded[..., first] * padded[..., second]).mean(axis=1) * self.factors

    def __call__(self, states: FeatureMatrix, choices: np.ndarray) -> FeatureMatrix:
        numbers = self.numbers(choices)
        if states.is_dense:
            return Dense(self.dense(states.algebra(), numbers))
        matrix, (rows, blocks) = states.csr(), np.nonzero(numbers)
        picked = matrix[rows]
        sizes = np.diff(picked.indptr)
        values = picked.data * np.repeat(numbers[rows, blocks], sizes)
        columns = picked.indices + np.repeat(blocks * self.leads[0], sizes)
        starts = picked.indptr[np.searchsorted(rows, np.arange(len(states) + 1))]
        return matrix_of(sparse.csr_array((values, columns, starts), (len(states), self.width)))

    def dense(self, states: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        return side_by_side(states, numbers, self.leads)

    def by_block(self, weights: np.ndarray) -> np.ndarray:
        """As (state features, blocks, …), so that one product values every action."""
        table = np.zeros((self.leads[0], len(self.leads), *weights.shape[1:]))
        for block, own in enumerate(np.split(weights, np.cumsum(self.leads)[:-1])):
            table[: len(own), block] = own
        return table

    def encoding(
        self, episodes: Episodes, feature_map: FeatureMap | None, actions: ActionSet
    ) -> tuple[Encoder, Header]:
        """To rows whose TD fixed point is the action values of the choices' policy."""
        survey = episodes.survey
        entries = (
            feature_map.row_entries
            if feature_map
            else survey.counts["entries"] / survey.counts["states"]
        )
        is_dense = entries >= self.leads[0] > 1
        if self.width > (MOST_DENSE_FEATURES if is_dense else MOST_FEATURES):
            raise InputError(f"With the actions there would be {self.width} features. Use fewer.")
        size = rows_per_chunk(2 * min(self.width, entries * len(self.leads)), episodes.chunk_rows)
        header = replace(episodes.header, width=self.width, reference=None, observations=None)
        return partial(self._encode_chunk, feature_map, actions, size), header

    def _encode_chunk(
        self, feature_map: FeatureMap | None, actions: ActionSet, most_rows: int, chunk: Transitions
    ) -> Iterator[Transitions]:
        for piece in combine.split(chunk, most_rows):
            states = feature_map(piece.states.algebra()) if feature_map else piece.states
            choices, taken = (
                np.asarray(piece.choices),
                actions.as_choices(np.asarray(piece.actions)),
            )
            onward = piece.successors[~piece.terminals]
            yield Transitions(
                stack([self(states[: piece.n], taken), self(states[onward], choices[onward])]),
                number_successors(piece.terminals, ~piece.terminals),
                piece.rewards,
                piece.terminals,
                piece.ends,
                midway=piece.midway,
                inherits=trace_shares(actions, choices, taken),
                continues=piece.continues,
            )
