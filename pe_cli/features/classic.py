"""A map by rule of thumb: a table for few discrete states, tiles for few dimensions, or else a
polynomial."""

import math

import numpy as np

from pe_cli.data.episodes import Episodes
from pe_cli.features.base import FeatureMap, Frame, spans
from pe_cli.features.onehot import OneHot
from pe_cli.features.smooth import Polynomial
from pe_cli.features.tiles import Tiles

# The map has a feature for about this many rows, and stays small enough to solve directly.
ROWS_PER_FEATURE = 15
MOST_TILES = 3200
MOST_TERMS = 256
SAFE_GROWTH = 0.005
MOST_TABLE_STATES = 1 << 22


def suits_a_table(frame: Frame) -> bool:
    observed = frame.observed
    discrete = observed.discrete
    states = math.prod(map(int, frame.high - frame.low + 1))
    are_few = discrete.all() or len(discrete) == 1 or states <= max(1000, observed.rows)
    return discrete.tolist() == [True] or (
        observed.integral and are_few and states <= MOST_TABLE_STATES
    )


def classic_choice(frame: Frame, episodes: Episodes) -> tuple[type[FeatureMap], dict[str, float]]:
    if suits_a_table(frame):
        return OneHot, {}
    observed = frame.observed
    discrete, affordable = observed.discrete, observed.rows / ROWS_PER_FEATURE
    continuous = np.flatnonzero(~discrete)
    ids = math.prod(map(int, (frame.high - frame.low + 1)[discrete]))
    if 1 <= len(continuous) <= 3 and ids <= MOST_TABLE_STATES >> 10:
        tilings = 8
        cells = np.clip(affordable, tilings, MOST_TILES) / tilings / ids
        # Loose bounds leave most tiles empty, which costs nothing.
        filled = ((observed.high - observed.low) / spans(frame.low, frame.high))[continuous]
        share = np.clip(filled[filled > 0], 1e-6, 1).prod()
        bins = np.clip((cells / share) ** (1 / len(continuous)), 2, None)
        bins = min(bins, (MOST_TABLE_STATES / tilings / ids) ** (1 / len(continuous)))
        return Tiles, Tiles.defaults | {"tilings": tilings, "bins": int(bins)}

    # Whole groups of terms, so that no dimension is favoured: linear, then squares, then degrees.
    dimensions = len(discrete)
    groups = [(1, dimensions + 1), (2, 2 * dimensions + 1)]
    groups += [(degree, math.comb(dimensions + degree, degree)) for degree in (2, 3, 4)]
    # A timeout's next state is valued by extrapolation. Where states spread, a term of degree p
    # grows p times as fast, and once that nears 1 − γ its weight runs wild.
    spreading = _spreading(episodes)
    groups = groups[:1] + [group for group in groups[1:] if group[0] * spreading < SAFE_GROWTH]
    fitting = [group for group in groups if group[1] <= min(affordable, MOST_TERMS)]
    degree, terms = fitting[-1] if fitting else groups[0]
    return Polynomial, {"degree": degree, "terms": terms}


def _spreading(episodes: Episodes) -> float:
    """How fast, per step, the worst dimension spreads outwards until episodes are cut off."""
    sums = np.zeros((2, 2, episodes.header.width))
    for chunk in episodes.chunks():
        states = chunk.states.algebra()
        cut_off = states[chunk.successors[chunk.ends & ~chunk.terminals]]
        sums += [(x.sum(axis=0), np.einsum("ij,ij->j", x, x)) for x in (states[: chunk.n], cut_off)]
    (total, squares), (cut_total, cut_squares) = sums
    mean = total / episodes.n
    variance = squares / episodes.n - mean**2
    excess = cut_squares - 2 * mean * cut_total + episodes.survey.truncated * (mean**2 - variance)
    varies = variance > 1e-12 * mean**2
    return float((excess[varies] / variance[varies]).max(initial=0)) / (2 * episodes.n)
