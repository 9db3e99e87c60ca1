"""One file's share of a data set, as a stream of chunks. It can be sent to another process."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from pe_cli.data import combine
from pe_cli.data.transitions import Transitions

CHUNK_ENTRIES = 1 << 22
CHUNK_ROWS = 1 << 19

# Reads the rows, and tallies oddities, such as dropped rows, in the counter.
Reader: TypeAlias = Callable[[Counter[str]], Iterator[Transitions]]
# Turns one chunk into others, as a feature map does.
Encoder: TypeAlias = Callable[[Transitions], Iterator[Transitions]]


def rows_per_chunk(row_entries: float, asked: int | None) -> int:
    return asked or max(1, min(CHUNK_ROWS, int(CHUNK_ENTRIES / max(row_entries, 1))))


@dataclass(frozen=True)
class Part:
    read: Reader
    held: tuple[Transitions, ...] | None = None  # the chunks as read, if they are kept in memory
    episodes: np.ndarray | None = None  # a mask of the episodes to use
    encode: Encoder | None = None
    is_derived: bool = False  # from another part, so it needs no checksum of its own

    def chunks(self, counts: Counter[str] | None = None) -> Iterator[Transitions]:
        chunks = iter(self.held or self.read(Counter() if counts is None else counts))
        if self.episodes is not None:
            chunks = _only(chunks, self.episodes)
        for chunk in chunks:
            yield from self.encode(chunk) if self.encode else (chunk,)


def _only(chunks: Iterator[Transitions], episodes: np.ndarray) -> Iterator[Transitions]:
    last = -1
    for chunk in chunks:
        numbers = last + np.cumsum(chunk.firsts)
        last = numbers[-1]
        if len(rows := np.flatnonzero(episodes[numbers])):
            yield combine.take(chunk, rows)
