"""Cutting transitions apart and joining them."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pe_cli.data.matrices import FeatureMatrix, stack
from pe_cli.data.transitions import ROW_FIELDS, Transitions, number_successors


def take(data: Transitions, rows: np.ndarray) -> Transitions:
    """Some rows in order: whole episodes, or any unbroken range."""
    terminals, successors = data.terminals[rows], data.successors[rows]
    apart = ~terminals & (successors != np.append(rows[1:], -1))
    columns = {name: getattr(data, name) for name in ROW_FIELDS}
    states = np.concatenate([rows, successors[apart]])
    return Transitions(
        data.states[states],
        number_successors(terminals, apart),
        **{name: column[rows] for name, column in columns.items() if column is not None},
        choices=None if data.choices is None else data.choices[states],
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
    n, states = sum(chunk.n for chunk in chunks), sum(len(chunk.states) for chunk in chunks)
    return join_stream(chunks, n, states)


def join_stream(chunks: Iterable[Transitions], n: int, states: int) -> Transitions:
    """Join chunks of known total size as they come, so that no second copy is ever held."""
    successors = np.empty(n, np.uint32)
    columns: dict[str, np.ndarray] = {}
    filled: FeatureMatrix | None = None
    heads: list[FeatureMatrix] = []
    tails: list[FeatureMatrix] = []
    row, extra, continues = 0, n, False
    for chunk in chunks:
        rows = slice(row, row + chunk.n)
        extras = slice(extra, extra + len(chunk.states) - chunk.n)
        shift = np.where(chunk.successors < chunk.n, row, extra - chunk.n)
        successors[rows] = chunk.successors + shift
        for name in ROW_FIELDS:
            if (column := getattr(chunk, name)) is not None:
                if name not in columns:  # a chunk that lacks ratios is on-policy
                    make = np.ones if name == "ratios" else np.zeros
                    columns[name] = make((n, *column.shape[1:]), column.dtype)
                columns[name][rows] = column
        if chunk.choices is not None:
            choices = columns.setdefault("choices", np.empty((states, chunk.choices.shape[1])))
            choices[rows], choices[extras] = chunk.choices[: chunk.n], chunk.choices[chunk.n :]
        if not row:
            filled, continues = chunk.states.blank(states), chunk.continues
        head, tail = chunk.states[: chunk.n], chunk.states[chunk.n :]
        if filled is None:
            heads.append(head)
            tails.append(tail)
        else:
            filled.buffers[0][rows], filled.buffers[0][extras] = head.buffers[0], tail.buffers[0]
        row, extra = rows.stop, extras.stop
    matrix = stack(heads + tails) if filled is None else filled
    return Transitions(matrix, successors, **columns, continues=continues)
