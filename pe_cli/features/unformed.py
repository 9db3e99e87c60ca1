"""Dense features of many states, which are never formed as one matrix in double precision."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Self

import numpy as np

from pe_cli.features.base import PointMap
from pe_cli.system.threads import thread_map
from pe_kernels.clock import work_clock
from pe_kernels.layout import BUNCH, GROUP, DenseRows, Source

# Takes some states, and their features.
Work = Callable[[slice, np.ndarray], Any]

# A block of features stays in a core's own cache, and a thread takes many blocks at a time.
BLOCK_ENTRIES = 1 << 16
PIECE_ENTRIES = 1 << 23


@dataclass(frozen=True)
class Unformed:
    """Weights for a map's features must first go through its `fold`."""

    rows: np.ndarray  # the map's points, or else the features themselves in single precision
    feature_map: PointMap | None = None
    precision: type = np.float32

    def __getitem__(self, states: np.ndarray | slice) -> Self:
        return replace(self, rows=self.rows[states])

    @property
    def width(self) -> int:
        return self.feature_map.width if self.feature_map else self.rows.shape[1]

    def in_double(self) -> Self:
        """Stored features have no more digits to give."""
        return replace(self, precision=np.float64) if self.feature_map else self

    def for_kernels(self) -> Source:
        if self.feature_map:
            return self.feature_map.for_kernels(np.ascontiguousarray(self.rows), self.precision)
        return DenseRows(self.rows.ravel(), self.width)

    def scratch(self) -> np.ndarray:
        spare = 4 * GROUP + (self.rows.shape[1] if self.feature_map else 0)
        return np.zeros((3 * BUNCH, self.width + spare), self.precision)

    def formed(self) -> np.ndarray:
        out = np.empty((len(self.rows), self.width))
        self.each_block(out.__setitem__)
        return out

    def times(self, weights: np.ndarray) -> np.ndarray:
        """features @ weights, for a matrix of weights."""
        out = np.empty((len(self.rows), weights.shape[1]))
        self.each_block(lambda states, features: np.matmul(features, weights, out=out[states]))
        return out

    def sums(self, factors: np.ndarray) -> np.ndarray:
        """featuresᵀ @ factors, for a matrix with a row for each state."""
        totals = self._by_piece(sum, lambda states, features: features.T @ factors[states])
        return sum(totals, np.zeros((self.width, factors.shape[1])))

    def extents(self, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each feature's least and greatest value, and |features|ᵀ @ |factors|, which has a row for
        each of the first states."""

        def of_block(states: slice, features: np.ndarray) -> tuple[np.ndarray, ...]:
            low, high, own = features.min(axis=0), features.max(axis=0), np.abs(factors[states])
            return low, high, np.abs(features, out=features)[: len(own)].T @ own

        def joined(parts: Iterator[tuple[np.ndarray, ...]]) -> Any:
            return reduce(
                lambda a, b: (np.minimum(a[0], b[0]), np.maximum(a[1], b[1]), a[2] + b[2]), parts
            )

        assert self.feature_map  # or else the stored features would be overwritten
        return joined(self._by_piece(joined, of_block))

    def each_block(self, work: Work) -> None:
        deque(self._by_piece(partial(deque, maxlen=0), work), maxlen=0)

    def _by_piece(self, gather: Callable[[Iterator[Any]], Any], work: Work) -> Iterator[Any]:
        """For each thread's share, `gather` of the results of its blocks."""
        with work_clock.paused():
            from pe_kernels.dense import fill

        source, count = self.for_kernels(), len(self.rows)
        block = BUNCH * max(BLOCK_ENTRIES // (BUNCH * self.width), 4)
        piece = block * (PIECE_ENTRIES // BLOCK_ENTRIES)

        def blocks(first: int) -> Iterator[Any]:
            scratch = self.scratch()
            features: np.ndarray = np.empty((block, self.width), self.precision)
            for start in range(first, min(first + piece, count), block):
                if self.feature_map:
                    fill(source, start, scratch, own := features[: count - start])
                else:
                    own = self.rows[start : start + block]
                yield work(slice(start, start + len(own)), own)

        return thread_map(lambda first: gather(blocks(first)), range(0, count, piece))
