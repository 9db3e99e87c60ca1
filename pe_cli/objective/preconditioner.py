"""A and C of a few sampled rows, factored, to precondition a `DenseSystem`."""

import operator
from dataclasses import replace
from functools import reduce

import numpy as np
from scipy import linalg

from pe_cli.data.matrices import Dense
from pe_cli.data.transitions import Transitions
from pe_cli.linalg.span import Span
from pe_cli.objective.assembly import Moments, assemble
from pe_cli.objective.dense_system import DenseSystem
from pe_cli.objective.leverage import Drawn, unseen_directions
from pe_cli.system.interrupts import abandonable
from pe_cli.system.threads import ranges, thread_each, thread_map

BATCH_ROWS = 4096
# The sample may end no episode. This share of the slowest decay keeps its A regular.
SHIFT = 0.1
# The errors of this many rows of the highest leverage are watched one by one.
WATCHED_ROWS = 512
# If some features are dropped as dependent, and over this share of them are kept with pivots within
# this factor of the floor, then the values turn on just where the line falls.
MOST_DOUBTFUL, NEAR_FLOOR = 0.02, 100


class Preconditioner:
    """With traces, A is near C (C − λ(C − A₀))⁻¹ A₀, where A₀ is that of one step. So its inverse
    is near λ C⁻¹ + (1 − λ) A₀⁻¹, and single rows are all that need be drawn."""

    def __init__(self, system: DenseSystem, drawn: Drawn, rng: np.random.Generator) -> None:
        problem, self.drawn = system.problem, drawn
        a, self.c = _sampled_moments(system, *drawn)
        self.system, self.span = system, abandonable(Span, self.c)
        self.lam = min(system.decays.mean() / problem.gamma, 1) if problem.gamma else 0.0
        slowest = max(1 - problem.gamma, 1 / problem.episodes.survey.longest_episode)
        a += SHIFT * slowest * self.c
        basis, self.units = self.span.basis, np.sqrt(self.c.diagonal()[self.span.basis])
        square = self.span.project(a)[np.ix_(basis, basis)]
        square /= self.units
        square /= self.units[:, None]
        self.factors = abandonable(linalg.lapack.dgetrf, square.T, overwrite_a=True)[:2]
        rarest = np.argsort(drawn.weights, kind="stable")[:WATCHED_ROWS]
        self.watched = system.features(drawn.rows[rarest])
        self.usual = system.features(np.arange(0, system.n, 1 + system.n // WATCHED_ROWS))
        pivots = (self.span.lower.diagonal() / self.units) ** 2
        doubtful = np.mean(pivots < NEAR_FLOOR * self.span.floor)
        self.has_clear_rank = len(basis) == system.d or doubtful <= MOST_DOUBTFUL
        self.spans_the_rows = len(basis) == system.d or self._spans_the_rows(rng)

    def __call__(self, residual: np.ndarray, transposed: bool = False) -> np.ndarray:
        span, solved = self.span, np.zeros(len(residual))
        residual = span.project(residual) if transposed else residual
        scaled = residual[span.basis] / self.units
        scaled = linalg.lu_solve(self.factors, scaled, int(not transposed), check_finite=False)
        solved[span.basis] = scaled / self.units
        if self.lam:
            solved += self.lam * (span.unwhiten(span.whiten(residual)) - solved)
        return span.project(solved)

    def sizes(self, theta: np.ndarray) -> np.ndarray:
        """Of its values: their root mean square, and the largest among rare states."""
        largest = np.abs(self.watched @ self.system.folded(theta)).max()
        return np.array([np.sqrt(abs(theta @ self.c @ theta)), largest])

    def spread(self, theta: np.ndarray) -> float:
        """The standard deviation of its values."""
        return float((self.usual @ self.system.folded(theta)).std())

    def _spans_the_rows(self, rng: np.random.Generator) -> bool:
        """False if the other rows have more outside the sample's span than could be rounding."""
        probe = unseen_directions(self.system, self.span, rng, 1)
        squares = np.mean(self.system.values(probe, is_precise=True)[0] ** 2)
        length = np.sum((probe.T * self.system.scales) ** 2)
        return bool(squares <= NEAR_FLOOR**0.5 * self.span.floor * length)


def _sampled_moments(
    system: DenseSystem, rows: np.ndarray, weights: np.ndarray
) -> list[np.ndarray]:
    """Whitening the sums costs far less than whitening each row, but loses twice the digits. That
    is harmless just where single precision is."""
    whitens_rows = not system.is_single

    def batch(piece: tuple[int, int]) -> Moments:
        own, roots = rows[slice(*piece)], np.sqrt(weights[slice(*piece), None])
        states = np.empty((2, len(own), system.d if whitens_rows else system.blocks.leads.sum()))

        def fill(are_next: bool) -> None:
            features = system.features(own, are_next)
            features = system.whitened(features.T).T if whitens_rows else features
            np.multiply(features, roots, out=states[int(are_next)])

        thread_each(fill, (False, True))
        ends, successors = system.data.terminals[own], len(own) + np.arange(len(own))
        stacked, rewards = Dense(states.reshape(2 * len(own), -1)), np.zeros(len(own))
        data = Transitions(stacked, successors, rewards, ends, ends, system.ratios[own])
        return assemble(replace(system.block, data=data, lam=0.0), with_c=True)

    def finished(matrix: np.ndarray) -> np.ndarray:
        matrix = matrix if whitens_rows else system.whitened(system.whitened(matrix.T).T)
        matrix[np.diag_indices(system.d)] += system.ridges
        return matrix

    sums = reduce(operator.iadd, map(batch, ranges(len(rows), -(-len(rows) // BATCH_ROWS))))
    return list(thread_map(finished, (sums.a, sums.c)))
