"""Simulators in which every slow effect stops at the edge of the logs.

A policy that keeps up one action takes its running means further than any logged episode did. The
usual simulators carry the trend on from there. The difference is how much of a value rests on that.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from pe_cli.models.history.rollouts import Outcome, Variant, Visit
from pe_cli.models.history.steps import Encoder, Situation

# This share of the logged rows lies beyond each edge.
EDGE_SHARE = 0.001
MOST_ROWS = 50_000
# A policy with fewer of its steps beyond the edges is not worth a second run.
LEAST_BEYOND = 0.05


class Edges(NamedTuple):
    places: slice  # of the running means, among a situation's codes
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, encoder: Encoder, logged: Situation) -> Self:
        means = encoder(logged.take(slice(None, None, 1 + len(logged.ages) // MOST_ROWS)))
        low, high = np.quantile(means[:, encoder.means], [EDGE_SHARE, 1 - EDGE_SHARE], axis=0)
        return cls(encoder.means, low, high)

    def are_passed(self, visits: list[Visit]) -> bool:
        means = np.vstack([each.states[:, self.places] for each in visits])
        return bool(((means < self.low) | (means > self.high)).any(axis=1).mean() > LEAST_BEYOND)


@dataclass(frozen=True)
class Confined(Variant):
    """Another member, which is shown no running mean beyond the edges."""

    edges: Edges

    def step(
        self, now: Situation, actions: np.ndarray, inputs: np.ndarray, uniforms: np.ndarray
    ) -> Outcome:
        (places, low, high), inputs = self.edges, inputs.copy()
        inputs[:, places] = inputs[:, places].clip(low, high)
        return self.member.step(now, actions, inputs, uniforms)
