"""The arrays that kernels take. Importing this does not import Numba."""

from typing import NamedTuple, TypeAlias

import numpy as np

# Doubles in a cache line: dense rows are read this many at a time.
GROUP = 8
MOST_UNROLLED = 32
# Features are made for this many states at once, which share each load of the centres.
BUNCH = 4


class KHotRows(NamedTuple):
    indices: np.ndarray  # flat uint32, k a row
    k: tuple[bool, ...] | int  # a tuple of length k, which compiles k into the kernel, or k

    @classmethod
    def of(cls, indices: np.ndarray) -> "KHotRows":
        k = indices.shape[1]
        return cls(indices.ravel(), (True,) * k if k <= MOST_UNROLLED else k)


class CsrRows(NamedTuple):
    indptr: np.ndarray  # int64
    indices: np.ndarray  # uint32
    values: np.ndarray


class DenseRows(NamedTuple):
    values: np.ndarray  # flat, d a row
    d: int


class BumpRows(NamedTuple):
    """The unwhitened features of `features.kernel`, which are made when they are needed."""

    points: np.ndarray  # (states, D)
    centers: np.ndarray  # `in_lines`
    bumps: int  # the number of centres, without the padding
    unit: float  # of distance
    trend: int  # the number of linear terms
    paired: int  # the first axes, which get all of their products


class BellRows(NamedTuple):
    """exp(−rate × the squared distance to each centre), and then a constant."""

    points: np.ndarray
    centers: np.ndarray  # `in_lines`
    bells: int  # the number of centres, without the padding
    rate: float
    reach: float  # beyond this squared distance, a bell is 0


class WaveRows(NamedTuple):
    """cos(2π turns·point)."""

    points: np.ndarray
    turns: np.ndarray  # `in_lines`


class ProductRows(NamedTuple):
    """Products of a point's entries."""

    points: np.ndarray
    factors: np.ndarray  # (features, factors): the numbers of those entries


Source = DenseRows | BumpRows | BellRows | WaveRows | ProductRows


def in_lines(rows: np.ndarray, precision: type) -> np.ndarray:
    """From (m, D) to (groups, D, a cache line), padded with zeros, to be read in order."""
    line = 8 * GROUP // np.dtype(precision).itemsize
    padded = np.pad(rows, ((0, -len(rows) % line), (0, 0))).reshape(-1, line, rows.shape[1])
    return np.ascontiguousarray(padded.transpose(0, 2, 1), precision)


class Blocks(NamedTuple):
    """Block j of a state's features is a number times its first leads[j], as in `ActionCoding`."""

    leads: np.ndarray
    taken: np.ndarray  # the numbers of each row's own state
    onward: np.ndarray  # those of each state, as a next state


Matrix: TypeAlias = KHotRows | CsrRows | DenseRows


class Rows(NamedTuple):
    """Transitions: φ_t is row t of `states`, and φ'_t is row successors[t].

    A row that is its own successor is terminal. A successor of `first_patch` or more is a row
    of `patches`, which holds the next states that no longer have the form of `states`.
    """

    states: Matrix
    successors: np.ndarray  # uint32
    ratios: np.ndarray | None
    patches: CsrRows | None
    first_patch: int
    gamma: float


class Weights:
    """A few vectors of length d, interleaved so that one access reaches a feature in them all.

    Sparse rows want a feature's numbers side by side. Dense rows want GROUP features of one
    vector side by side, then the same features of the next vector.
    """

    def __init__(self, dense: bool, d: int, lanes: int) -> None:
        group = GROUP if dense else 1
        size = -(-d // group) * group * lanes
        # Aligned, so that no access straddles two cache lines.
        padded = np.zeros(size + GROUP)
        offset = -padded.ctypes.data // 8 % GROUP
        self.flat = padded[offset : offset + size]
        self.lanes = self.flat.reshape(-1, lanes, group).transpose(1, 0, 2)
        self.d = d

    def __getitem__(self, lane: int) -> np.ndarray:
        return self.lanes[lane].flatten()[: self.d]

    def __setitem__(self, lane: int, vector: np.ndarray) -> None:
        target = self.lanes[lane]
        if target.size != self.d:
            vector = np.concatenate([vector, np.zeros(target.size - self.d)])
        target[...] = vector.reshape(target.shape)

    def vectors(self) -> np.ndarray:
        """A (lanes, d) copy."""
        return self.lanes.copy().reshape(len(self.lanes), -1)[:, : self.d]

    def mix(self, factors: np.ndarray) -> np.ndarray:
        """factors @ vectors."""
        lanes, _, group = self.lanes.shape
        return factors @ (self.flat.reshape(-1, lanes).T if group == 1 else self.vectors())
