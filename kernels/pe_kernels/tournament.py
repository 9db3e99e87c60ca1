"""argmax |values| without a scan, for values that change a few at a time.

Each FAN values have their largest magnitude as a bound, each FAN bounds likewise, and so on to the
top. Changes only list the bounds that they may move. Those are then mended together, which the
processor can overlap, as it cannot the steps of a search.
"""

from typing import NamedTuple

import numpy as np

from pe_kernels.jit import inline
from pe_kernels.simd import FAN, at, first_largest

SHIFT = FAN.bit_length() - 1


class Tournament(NamedTuple):
    values: np.ndarray  # padded with zeros to a multiple of FAN
    bounds: np.ndarray  # level after level, from the bottom, each padded likewise
    levels: np.ndarray  # where each level starts in `bounds`
    stale: np.ndarray  # uint32: bounds of the bottom level that need mending


def tournament_of(values: np.ndarray, most_changes: int) -> Tournament:
    """`most_changes` is the most that are made between two calls of `mend`."""

    def padded(level: np.ndarray) -> np.ndarray:
        return np.concatenate([level, np.zeros(-len(level) % FAN)])

    levels = [padded(values)]
    while len(levels) == 1 or len(levels[-1]) > FAN:
        levels.append(padded(np.abs(levels[-1]).reshape(-1, FAN).max(axis=1)))
    starts = np.cumsum([0] + [len(level) for level in levels[1:-1]])
    stale = np.empty(most_changes + 1, np.uint32)
    return Tournament(levels[0], np.concatenate(levels[1:]), starts, stale)


@inline
def add(tree: Tournament, index: int, amount: float, stale: int) -> int:
    """Change a value. It takes and returns the length of the list of stale bounds."""
    before, node = at(tree.values, index), np.uint64(index) >> np.uint64(SHIFT)
    tree.values[np.uint64(index)] = before + amount
    tree.stale[np.uint64(stale)] = node
    return stale + (max(abs(before), abs(before + amount)) >= tree.bounds[node])


@inline
def mend(tree: Tournament, stale: int) -> None:
    for place in range(stale):
        node = at(tree.stale, place)
        tree.bounds[node] = first_largest(tree.values, node * FAN)[1]
    for level in range(1, len(tree.levels)):
        below, here = at(tree.levels, level - 1), at(tree.levels, level)
        for place in range(stale):
            node = at(tree.stale, place) >> (SHIFT * level)
            tree.bounds[np.uint64(here + node)] = first_largest(tree.bounds, below + node * FAN)[1]


@inline
def winner(tree: Tournament) -> int:
    """The lowest index of the largest magnitude, once the bounds are mended."""
    node = 0
    for level in range(len(tree.levels) - 1, -1, -1):
        node = node * FAN + first_largest(tree.bounds, at(tree.levels, level) + node * FAN)[0]
    return node * FAN + first_largest(tree.values, node * FAN)[0]
