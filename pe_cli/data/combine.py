"""Cutting transitions apart and joining them."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pe_cli.data.link import number_successors
from pe_cli.data.matrices import FeatureMatrix, KHot, stack
from pe_cli.data.transitions import Transitions


def take(data: Transitions, rows: np.ndarray) -> Transitions:
    """Some rows in order: whole episodes, or any unbroken range."""
    terminals, successors = data.terminals[rows], data.successors[rows]
    apart = ~terminals & (successors != np.append(rows[1:], -1))
    return Transitions(
        data.states[np.concatenate([rows, successors[apart]])],
        number_successors(terminals, apart),
        data.rewards[rows],
        terminals,
        data.ends[rows],
        None if data.ratios is None else data.ratios[rows],
        continues=not data.ends[rows[0] - 1] if rows[0] else data.continues,
    )


def split(data: Transitions, most_rows: int) -> Iterator[Transitions]:
    if data.n <= most_rows:
        yield data
        return
    for start in range(0, data.n, most_rows):
        yield take(data, np.arange(start, min(start + most_rows, data.n)))


def join(chunks: Sequence[Transitions]) -> Transitions:
    if len(chunks) == 1:
        return chunks[0]
    n, states = sum(chunk.n for chunk in chunks), sum(chunk.states.shape[0] for chunk in chunks)
    return join_stream(chunks, n, states)


def join_stream(chunks: Iterable[Transitions], n: int, states: int) -> Transitions:
    """Join chunks of known total size as they come, so that no second copy is ever held."""
    successors, rewards = np.empty(n, np.uint32), np.empty(n)
    terminals, ends = np.empty(n, bool), np.empty(n, bool)
    ratios = filled = None
    heads: list[FeatureMatrix] = []
    tails: list[FeatureMatrix] = []
    row, extra, continues = 0, n, False
    for chunk in chunks:
        rows = slice(row, row + chunk.n)
        extras = slice(extra, extra + chunk.states.shape[0] - chunk.n)
        shift = np.where(chunk.successors < chunk.n, row, extra - chunk.n)
        successors[rows] = chunk.successors + shift
        rewards[rows], terminals[rows], ends[rows] = chunk.rewards, chunk.terminals, chunk.ends
        if chunk.ratios is not None:
            ratios = np.ones(n) if ratios is None else ratios
            ratios[rows] = chunk.ratios
        array = chunk.states.indices if isinstance(chunk.states, KHot) else chunk.states
        if isinstance(array, np.ndarray):
            filled = np.empty((states, array.shape[1]), array.dtype) if filled is None else filled
            filled[rows], filled[extras] = array[: chunk.n], array[chunk.n :]
        else:
            heads.append(array[: chunk.n])
            tails.append(array[chunk.n :])
        continues = continues if row else chunk.continues
        row, extra = rows.stop, extras.stop
    matrix = stack(heads + tails) if filled is None else filled
    if filled is not None and isinstance(chunk.states, KHot):
        matrix = KHot(filled, chunk.states.width)
    return Transitions(matrix, successors, rewards, terminals, ends, ratios, continues)
