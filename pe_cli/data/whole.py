"""Chunks that end where an episode does."""

from collections.abc import Iterable, Iterator

import numpy as np

from pe_cli.data import combine
from pe_cli.data.transitions import Transitions


def whole_episodes(chunks: Iterable[Transitions], rows: int = 0) -> Iterator[Transitions]:
    """Each has about so many rows, or else about as many as it came with."""
    waiting: list[Transitions] = []
    for chunk in (piece for each in chunks for piece in combine.split(each, rows or each.n)):
        ends = np.flatnonzero(chunk.ends)
        if sum(each.n for each in waiting) + chunk.n < rows or not len(ends):
            waiting.append(chunk)
            continue
        head, rest = np.split(np.arange(chunk.n), [ends[-1] + 1])
        yield combine.join([*waiting, combine.take(chunk, head)])
        waiting = [combine.take(chunk, rest)] if len(rest) else []
    if waiting:
        yield combine.join(waiting)
