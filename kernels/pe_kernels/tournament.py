"""argmax |values| without a scan, for values that change a few at a time.

Each FAN values have an upper bound, each FAN bounds have their maximum, and so on to the top. A
value that grows raises its bound at once. One that shrinks leaves it stale, to be lowered only if
it ever wins.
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


def tournament_of(values: np.ndarray) -> Tournament:
    def padded(level: np.ndarray) -> np.ndarray:
        return np.concatenate([level, np.zeros(-len(level) % FAN)])

    levels = [padded(values)]
    while len(levels) == 1 or len(levels[-1]) > FAN:
        levels.append(padded(np.abs(levels[-1]).reshape(-1, FAN).max(axis=1)))
    starts = np.cumsum([0] + [len(level) for level in levels[1:-1]])
    return Tournament(levels[0], np.concatenate(levels[1:]), starts)


@inline
def raise_bound(tree: Tournament, index: int) -> None:
    """Call this after changing values[index]."""
    size, node = abs(at(tree.values, index)), np.int64(index) >> SHIFT
    if size > at(tree.bounds, node):
        for start in tree.levels:
            place = np.uint64(start + node)
            tree.bounds[place] = max(tree.bounds[place], size)
            node >>= SHIFT


@inline
def winner(tree: Tournament) -> int:
    """The lowest index of the largest magnitude."""
    while True:
        node, claimed = 0, 0.0
        for level in range(len(tree.levels) - 1, -1, -1):
            child, claimed = first_largest(tree.bounds, at(tree.levels, level) + node * FAN)
            node = node * FAN + child
        child, size = first_largest(tree.values, node * FAN)
        if not size < claimed:
            return node * FAN + child
        tree.bounds[node] = size
        for level in range(1, len(tree.levels)):
            node >>= SHIFT
            _, size = first_largest(tree.bounds, at(tree.levels, level - 1) + node * FAN)
            tree.bounds[np.uint64(at(tree.levels, level) + node)] = size
