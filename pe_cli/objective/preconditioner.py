"""A and C of a few sampled rows, factored, to precondition a `DenseSystem`.

Rows are drawn by their leverage under an earlier sample (Cohen et al., 2015), since an even draw
misses the rare states on which some features rest.
"""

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
from pe_cli.system.interrupts import abandonable
from pe_cli.system.threads import ranges, thread_each, thread_map

PILOT_ROWS_PER_FEATURE = 2
BATCH_ROWS = 4096
# Leverage is estimated from this many random directions.
PROBES = 8
# This share of the sample is drawn evenly, in case those estimates mislead.
EVEN_SHARE = 0.3
# Single precision serves while its rounding, summed over directions in which the features have a
# mean square of 1, stays below this.
MOST_ROUNDING = 0.3
# The sample may end no episode. This share of the slowest decay keeps its A regular.
SHIFT = 0.1
# The errors of this many rows of the highest leverage are watched one by one.
WATCHED_ROWS = 512


def pilot_span(system: DenseSystem, rng: np.random.Generator) -> Span:
    """From rows drawn evenly. They also show whether the system needs double precision."""
    rows = np.sort(rng.choice(system.n, PILOT_ROWS_PER_FEATURE * system.d, replace=False))

    def squares(piece: tuple[int, int]) -> np.ndarray:
        features = system.whitened(system.features(rows[slice(*piece)], is_precise=True).T)
        return features @ features.T

    c = reduce(operator.iadd, thread_map(squares, ranges(len(rows), 2))) / len(rows)
    c[np.diag_indices(system.d)] += system.ridges
    span, few = abandonable(Span, c), rows[:: 1 + len(rows) // WATCHED_ROWS]
    rounding = system.features(few) - system.features(few, is_precise=True)
    probe = system.folded(span.unwhiten(rng.standard_normal(len(span.basis))))
    if np.mean((rounding @ probe) ** 2) > MOST_ROUNDING**2:
        system.states = system.states.in_double()
    return span


class Preconditioner:
    """With traces, A is near C (C − λ(C − A₀))⁻¹ A₀, where A₀ is that of one step. So its inverse
    is near λ C⁻¹ + (1 − λ) A₀⁻¹, and single rows are all that need be drawn."""

    def __init__(
        self, system: DenseSystem, earlier: Span, count: int, rng: np.random.Generator
    ) -> None:
        problem, chances = system.problem, _chances(system, earlier, count, rng)
        # Each row is in or out by its chance, and the rows that are in are spread over the log.
        rows = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + rng.random()), prepend=0))
        self.rows, self.weights = rows, 1 / (system.n * chances[rows])
        a, self.c = _sampled_moments(system, rows, self.weights)
        self.system, self.span = system, abandonable(Span, self.c)
        self.lam = min(system.decays.mean() / problem.gamma, 1) if problem.gamma else 0.0
        slowest = max(1 - problem.gamma, 1 / problem.episodes.survey.longest_episode)
        a += SHIFT * slowest * self.c
        basis, self.units = self.span.basis, np.sqrt(self.c.diagonal()[self.span.basis])
        square = self.span.project(a)[np.ix_(basis, basis)]
        square /= self.units
        square /= self.units[:, None]
        self.factors = abandonable(linalg.lapack.dgetrf, square.T, overwrite_a=True)[:2]
        self.watched = system.features(
            rows[np.argsort(chances[rows], kind="stable")[-WATCHED_ROWS:]]
        )
        self.spans_the_rows = len(basis) == system.d or self._spans_the_rows(rng)

    def __call__(self, residual: np.ndarray, transposed: bool = False) -> np.ndarray:
        span, solved = self.span, np.zeros(len(residual))
        scaled = residual[span.basis] / self.units
        solved[span.basis] = (
            linalg.lu_solve(self.factors, scaled, int(not transposed), check_finite=False)
            / self.units
        )
        if self.lam:
            solved += self.lam * (span.unwhiten(span.whiten(residual)) - solved)
        return span.project(solved)

    def sizes(self, theta: np.ndarray) -> np.ndarray:
        """Of its values: their root mean square, and the largest among rare states."""
        largest = np.abs(self.watched @ self.system.folded(theta)).max()
        return np.array([np.sqrt(abs(theta @ self.c @ theta)), largest])

    def _spans_the_rows(self, rng: np.random.Generator) -> bool:
        """False if the other rows have more outside the sample's span than counts as rounding."""
        probe = _unseen_directions(self.system, self.span, rng, 1)
        squares = np.mean(self.system.values(probe, is_precise=True)[0] ** 2)
        return bool(squares <= self.span.floor * np.sum((probe.T * self.system.scales) ** 2))


def _unseen_directions(
    system: DenseSystem, span: Span, rng: np.random.Generator, count: int
) -> np.ndarray:
    random = rng.standard_normal((count, system.d)) / system.scales
    return (random - span.project(random)).T


def _chances(system: DenseSystem, span: Span, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's chance to be among about `count`, by how much it may add to A and to C."""
    probes = span.unwhiten(rng.standard_normal((len(span.basis), PROBES)))
    probes += _unseen_directions(system, span, rng, PROBES) / np.sqrt(span.floor)
    here, there = system.values(probes)
    there -= here
    own, differences = (np.einsum("ij,ij->i", each, each, dtype=float) for each in (here, there))
    coupling = system.ratios * np.sqrt(own * differences)
    half = (1 - EVEN_SHARE) * count / 2
    uneven = _in_proportion(own, half) + _in_proportion(coupling, half)
    return np.minimum(EVEN_SHARE * count / system.n + uneven, 1)


def _in_proportion(sizes: np.ndarray, total: float) -> np.ndarray:
    """Chances that add up to `total`, and follow the sizes until they reach 1."""
    chances = np.zeros(len(sizes))
    while (rest := sizes[chances < 1].sum()) > 0:
        certain = np.count_nonzero(chances >= 1)
        chances = np.where(chances < 1, np.minimum(sizes * ((total - certain) / rest), 1), 1)
        if np.count_nonzero(chances >= 1) <= certain + 0.01 * total:
            break
    return chances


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
