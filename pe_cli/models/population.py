"""Weighted or censored logs as a plain sample of their population, for models and solvers.

Episodes are repeated or thinned in proportion to their weights, so no learner needs weights of its
own. An episode's copies share its unit, so they stay in one fold and count once in an interval.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from pe_cli.data import combine
from pe_cli.data.episodes import Episodes
from pe_cli.data.part import Part, rows_per_chunk
from pe_cli.data.transitions import Transitions
from pe_cli.data.whole import whole_episodes
from pe_cli.models.ledger import Ledger

# Small logs grow by up to this factor, and to this many rows, so that rounding matters less.
MOST_GROWTH = 4
GROWN_ROWS = 25_000


def population(logs: Episodes, ledger: Ledger, seed: int) -> Episodes:
    """A row that the ledger gives no weight is left out, so that its episode times out before it.
    The other rows keep their weights, as multiples of their episode's first."""
    firsts = ledger.weights[ledger.firsts]
    copies = copies_for(firsts, ledger.lasts + 1 - ledger.firsts, seed)
    later = ledger.weights / np.where(firsts > 0, firsts, 1)[ledger.episodes]
    later *= copies[ledger.episodes] > 0
    borders, rows = np.cumsum(logs.part_episodes)[:-1], rows_per_chunk(logs.header.width, None)
    pieces = np.split(copies, borders), np.split(later, ledger.firsts[borders])
    parts = [
        Part(partial(_repeated, part, own, weights, logs.chunk_rows or rows), is_derived=True)
        for part, own, weights in zip(logs.parts, *pieces, strict=True)
        if own.any()
    ]
    roster = replace(logs.roster[np.repeat(np.arange(logs.count), copies)], weights=None)
    return logs.derived(parts, roster)


def copies_for(weights: np.ndarray, lengths: np.ndarray, seed: int) -> np.ndarray:
    """Whole numbers whose expectations are in proportion to the weights, by systematic sampling.
    Weights that are small multiples of the least are met exactly."""
    rows, rng = lengths.sum(), np.random.default_rng([seed, 10])
    room, expected = max(rows, min(MOST_GROWTH * rows, GROWN_ROWS)), weights / weights.max()
    multiples = expected / max(expected[expected > 0].min(), 1e-12)
    if multiples @ lengths <= room and np.allclose(multiples, multiples.round(), 0, 1e-6):
        return multiples.round().astype(np.int64)
    expected *= max(room / (expected @ lengths), 1)
    order, copies = np.lexsort([rng.random(len(weights)), weights]), np.empty(len(weights), int)
    copies[order] = np.diff(np.floor(np.cumsum(expected[order]) + rng.random()), prepend=0)
    return copies


def _repeated(
    part: Part, copies: np.ndarray, weights: np.ndarray, most_rows: int, counts: Counter[str]
) -> Iterator[Transitions]:
    episode = row = 0
    for chunk in whole_episodes(part.chunks(), most_rows):
        heads, own = np.flatnonzero(chunk.firsts), weights[row : row + chunk.n]
        times = copies[episode : episode + len(heads)]
        episode, row, is_kept = episode + len(heads), row + chunk.n, own > 0
        sizes = np.repeat(np.add.reduceat(is_kept, heads, dtype=np.int64), times)
        rows = np.repeat(np.repeat(heads, times) - np.cumsum(sizes) + sizes, sizes)
        chunk = replace(chunk, ends=chunk.ends | np.append(~is_kept[1:], True), weights=own)
        if len(rows):
            yield from combine.split(combine.take(chunk, rows + np.arange(len(rows))), most_rows)
