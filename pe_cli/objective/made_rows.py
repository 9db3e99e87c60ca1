"""Rows whose features are made when needed, from points that take a small share of the room."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pe_cli.data import combine
from pe_cli.data.actions import ActionSet
from pe_cli.data.episodes import Episodes
from pe_cli.data.matrices import Dense
from pe_cli.data.part import Part
from pe_cli.data.survey import Columns, Spread
from pe_cli.data.transitions import Transitions
from pe_cli.features.actions import ActionCoding, trace_shares
from pe_cli.features.base import PointMap, in_blocks
from pe_cli.features.kernel import Kernel
from pe_cli.features.unformed import Unformed
from pe_cli.objective.routes import SOLVER_NUMBERS, Preconditioning
from pe_cli.system.shortage import Shortages
from pe_kernels.layout import Blocks


@dataclass(frozen=True)
class MadeRows:
    source: Episodes  # of observations
    feature_map: PointMap
    coding: ActionCoding | None = None  # for action values
    actions: ActionSet | None = None

    @property
    def leads(self) -> np.ndarray:
        return self.coding.leads if self.coding else np.array([self.feature_map.width])

    def suit(self, preconditioning: Preconditioning, shortages: Shortages) -> bool:
        source, feature_map = self.source, self.feature_map
        numbers = feature_map.point_width + 2 * len(self.leads) + SOLVER_NUMBERS
        size = 8 * numbers * source.survey.counts["states"]
        return not source.must_stream and preconditioning.suits(
            source.n, int(self.leads.sum()), size, shortages, feature_map
        )

    @cached_property
    def data(self) -> Transitions:
        """Its states are points. With a coding, its actions and choices are their numbers."""
        chunks, counts = map(self._as_points, self.source.chunks()), self.source.survey.counts
        return combine.join_stream(chunks, counts["rows"], counts["states"])

    @property
    def states(self) -> Unformed:
        return Unformed(self.data.states.algebra(), self.feature_map, np.float64)

    @cached_property
    def blocks(self) -> Blocks:
        if self.coding:
            return Blocks(self.leads, np.asarray(self.data.actions), np.asarray(self.data.choices))
        return single_block(self.data, self.feature_map.width)

    def values(self, theta: np.ndarray, states: np.ndarray | slice = slice(None)) -> np.ndarray:
        """With a column for each block, to be weighed by an action's numbers."""
        table = self.coding.by_block(theta) if self.coding else theta[:, None]
        return self.states[states].times(self.feature_map.fold(table))

    def start_values(self, theta: np.ndarray) -> np.ndarray:
        starts = np.flatnonzero(self.data.starts)
        return (self.values(theta, starts) * self.blocks.onward[starts]).sum(axis=1)

    def valued(self, theta: np.ndarray, seen: np.ndarray) -> Transitions:
        """The rows with two features: their value, and whether they use any that are not `seen`."""
        (_, taken, onward), data, values = self.blocks, self.data, self.values(theta)
        unseen = 0 * values if seen.all() else np.abs(self.values(1.0 * ~seen))
        here, there = (
            np.column_stack(
                [(values[: len(each)] * each).sum(1), (unseen[: len(each)] * np.abs(each)).sum(1)]
            )
            for each in (taken, onward)
        )
        states = Dense(np.concatenate([here, there]))
        return replace(data, states=states, successors=data.n + data.successors)

    def encoded(self) -> Episodes:
        """The episodes as features, without the pass that would make them all to survey them."""
        source, counts = self.source, self.source.survey.counts
        if self.coding and self.actions:
            encode, header = self.coding.encoding(source, self.feature_map, self.actions)
            ratios = Spread(1, 1, source.n, source.n)
        else:
            (encode, header), ratios = self.feature_map.encoding(source), source.survey.ratios
        survey = replace(
            source.survey,
            columns=self._columns(),
            counts=Counter({**counts, "entries": counts["states"] * header.width}),
            ratios=ratios,
            widest_row=header.width,
            integral=False,
        )
        parts = [
            Part(replace(part, encode=encode).chunks, is_derived=True) for part in source.parts
        ]
        return replace(source, header=header, parts=parts, survey=survey, inherited=source.roster)

    def _columns(self) -> Columns:
        """A kernel's features are too costly to whiten, so their sizes are those at the centres."""
        (leads, taken, onward), data, feature_map = self.blocks, self.data, self.feature_map
        starts = np.flatnonzero(data.starts)
        sums = feature_map.unfold(self.states[starts].sums(onward[starts]))
        own, following = (
            np.abs(numbers).max(axis=0, initial=0)
            for numbers in (taken, onward[data.successors[~data.terminals]])
        )
        if isinstance(feature_map, Kernel):
            low, high = -feature_map.sizes, feature_map.sizes
            uses = np.outer(high, own)
        else:
            low, high, uses = self.states.extents(taken)
        is_led = np.arange(feature_map.width) < leads[:, None]
        if self.coding:
            high = np.outer(np.maximum(own, following), np.maximum(high, -low))[is_led]
            low = -high
        return Columns(low, high, uses.T[is_led] > 0, sums.T[is_led])

    def _as_points(self, chunk: Transitions) -> Transitions:
        rows = Transitions(
            Dense(
                in_blocks(
                    self.feature_map.points, chunk.states.algebra(), self.feature_map.point_width
                )
            ),
            chunk.successors,
            chunk.rewards,
            chunk.terminals,
            chunk.ends,
            midway=chunk.midway,
            continues=chunk.continues,
        )
        if not (self.coding and self.actions):
            return replace(rows, ratios=chunk.ratios)
        choices, taken = (
            np.asarray(chunk.choices),
            self.actions.as_choices(np.asarray(chunk.actions)),
        )
        return replace(
            rows,
            actions=in_blocks(self.coding.numbers, taken, len(self.leads)),
            choices=in_blocks(self.coding.numbers, choices, len(self.leads)),
            inherits=trace_shares(self.actions, choices, taken),
        )


def single_block(data: Transitions, width: int) -> Blocks:
    """For features that are used as they are."""
    ones = np.ones((len(data.states), 1))
    return Blocks(np.array([width]), ones[: data.n], ones)
