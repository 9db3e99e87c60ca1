"""Dense features of many states, which are never formed as one matrix in double precision."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from pe_cli.features.kernel import MOST_PAIRED, Kernel
from pe_cli.system.threads import thread_map
from pe_kernels.clock import work_clock
from pe_kernels.layout import BUNCH, GROUP, BumpRows, DenseRows

# Takes some states, and their features.
Work = Callable[[slice, np.ndarray], Any]

# A block of features stays in a core's own cache, and a thread takes many blocks at a time.
BLOCK_ENTRIES = 1 << 16
PIECE_ENTRIES = 1 << 23


@dataclass(frozen=True)
class Unformed:
    """A kernel's features are left unwhitened, since whitening a row costs d². `Kernel.fold` moves
    that onto the weights."""

    rows: np.ndarray  # the kernel's points, or else the features themselves in single precision
    kernel: Kernel | None = None
    precision: type = np.float32

    def __getitem__(self, states: np.ndarray | slice) -> Self:
        return replace(self, rows=self.rows[states])

    @property
    def width(self) -> int:
        return self.kernel.width if self.kernel else self.rows.shape[1]

    def in_double(self) -> Self:
        """Stored features have no more digits to give."""
        return replace(self, precision=np.float64) if self.kernel else self

    def for_kernels(self) -> BumpRows | DenseRows:
        if not (kernel := self.kernel):
            return DenseRows(self.rows.ravel(), self.width)
        count, axes = kernel.centers.shape
        line, trend = 8 * GROUP // np.dtype(self.precision).itemsize, kernel.bumps.start - 1
        padded = np.pad(kernel.centers, ((0, -count % line), (0, 0))).reshape(-1, line, axes)
        centers: np.ndarray = np.ascontiguousarray(padded.transpose(0, 2, 1), self.precision)
        unit = math.sqrt(3) / kernel.length
        return BumpRows(self.rows, centers, count, unit, trend, min(trend, MOST_PAIRED))

    def scratch(self) -> np.ndarray:
        spare = 4 * GROUP + (self.rows.shape[1] if self.kernel else 0)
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
                own = features[: count - start] if self.kernel else self.rows[start : start + block]
                if isinstance(source, BumpRows):
                    fill(source, start, scratch, own)
                yield work(slice(start, start + len(own)), own)

        return thread_map(lambda first: gather(blocks(first)), range(0, count, piece))
