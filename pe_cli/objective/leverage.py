"""Which rows to sample from a `DenseSystem`.

An even draw misses the rare states on which some features rest. So rows are drawn by their leverage
under an earlier sample, and that is repeated while the earlier one was poor (Cohen et al., 2015).
"""

import operator
from functools import reduce
from typing import NamedTuple

import numpy as np

from pe_cli.linalg.span import Span
from pe_cli.objective.dense_system import DenseSystem
from pe_cli.system.interrupts import abandonable
from pe_cli.system.threads import ranges, thread_map

PILOT_ROWS_PER_FEATURE = 2
MOST_PILOTS = 5
# True leverages add up to d. A pilot is poor if its estimates add up to this many times that.
MOST_EXCESS = 3.0
# They are estimated from this many random directions.
PROBES = 8
# This share of a sample is drawn evenly, in case the estimates mislead.
EVEN_SHARE = 0.3
# Single precision serves while its rounding, summed over directions in which the features have a
# mean square of 1, stays below this. So many rows show it.
MOST_ROUNDING, ROUNDED_ROWS = 0.3, 512


class Drawn(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray  # which make a sum over them a mean over all rows


def draw_rows(
    system: DenseSystem, earlier: Span | None, count: int, rng: np.random.Generator
) -> Drawn:
    """About `count` rows. `earlier` is from a smaller sample, if there has been one."""
    few = PILOT_ROWS_PER_FEATURE * system.d
    span = earlier or _pilot(system, _draw(np.ones(system.n), few, rng), rng)
    sizes, excess = _sizes(system, span, rng)
    for _ in range(MOST_PILOTS - 1):
        if excess <= MOST_EXCESS:
            break
        sizes, excess = _sizes(system, _pilot(system, _draw(sizes, 2 * few, rng), rng), rng)
    return _draw(sizes, count, rng)


def unseen_directions(
    system: DenseSystem, span: Span, rng: np.random.Generator, count: int
) -> np.ndarray:
    """Random columns at right angles to the span."""
    random = rng.standard_normal((count, system.d)) / system.scales
    return (random - span.project(random)).T


def _pilot(system: DenseSystem, drawn: Drawn, rng: np.random.Generator) -> Span:
    """The span of these rows. If they show that it needs double precision, the system takes it."""
    rows, roots = drawn.rows, np.sqrt(drawn.weights)

    def squares(piece: tuple[int, int]) -> np.ndarray:
        features = system.whitened(system.features(rows[slice(*piece)], is_precise=True).T)
        features *= roots[slice(*piece)]
        return features @ features.T

    c = reduce(operator.iadd, thread_map(squares, ranges(len(rows), 2)))
    c[np.diag_indices(system.d)] += system.ridges
    span, few = abandonable(Span, c), rows[:: 1 + len(rows) // ROUNDED_ROWS]
    rounding = system.features(few) - system.features(few, is_precise=True)
    probe = system.folded(span.unwhiten(rng.standard_normal(len(span.basis))))
    if np.mean((rounding @ probe) ** 2) > MOST_ROUNDING**2:
        system.states = system.states.in_double()
    return span


def _sizes(system: DenseSystem, span: Span, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """How much each row may add to C and to A, and the sum of the leverages over d."""
    probes = span.unwhiten(rng.standard_normal((len(span.basis), PROBES)))
    probes += unseen_directions(system, span, rng, PROBES) / np.sqrt(span.floor)
    here, there = system.values(probes / np.sqrt(PROBES * system.n))
    there -= here
    own, differences = (
        np.minimum(np.einsum("ij,ij->i", each, each, dtype=float), 1) for each in (here, there)
    )
    coupling = system.ratios * np.sqrt(own * differences)
    return own / own.sum() + coupling / (coupling.sum() or 1), own.sum() / system.d


def _draw(sizes: np.ndarray, count: int, rng: np.random.Generator) -> Drawn:
    """Each row is in or out by its chance, and the rows that are in are spread over the log."""
    n = len(sizes)
    chances = np.minimum(
        EVEN_SHARE * count / n + _in_proportion(sizes, (1 - EVEN_SHARE) * count), 1
    )
    rows = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + rng.random()), prepend=0))
    return Drawn(rows, 1 / (n * chances[rows]))


def _in_proportion(sizes: np.ndarray, total: float) -> np.ndarray:
    """Chances that add up to `total`, and follow the sizes until they reach 1."""
    chances = np.zeros(len(sizes))
    while (rest := sizes[chances < 1].sum()) > 0:
        certain = np.count_nonzero(chances >= 1)
        chances = np.where(chances < 1, np.minimum(sizes * ((total - certain) / rest), 1), 1)
        if np.count_nonzero(chances >= 1) <= certain + 0.01 * total:
            break
    return chances
