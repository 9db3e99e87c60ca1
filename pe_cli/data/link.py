"""From stored rows to transitions: where episodes end, and what each row's next state is."""

from collections import Counter
from typing import cast

import numpy as np
from scipy import sparse

from pe_cli.data.columns import Column
from pe_cli.data.matrices import FeatureMatrix, KHot, stack
from pe_cli.data.table import Table
from pe_cli.data.transitions import Transitions

# Two copies of one state differ by less than this, even if one went through float32.
SAME_STATE = 1e-6
TINY = float(np.finfo(np.float32).tiny)


def link(table: Table, start: int, stop: int, counts: Counter[str]) -> Transitions | None:
    """Rows `start` to `stop`, or None if all are dropped. Oddities are tallied in `counts`."""
    n = stop - start
    # One row of look-ahead settles the last row.
    ahead = min(stop + 1, table.stop)
    states = table.states.read(start, min(stop + 1, table.states.rows))
    rewards = cast(Column, table.rewards).read(start, ahead)
    terminals, timeouts = table.flags(start, ahead)
    ends = terminals | timeouts
    followed = ahead - start - 1
    counts["flagged_ends"] += int(ends[:n].sum())
    counts["repeated_terminals"] += int((terminals[:-1] & ~timeouts[:-1] & terminals[1:]).sum())
    ends[-1] |= ahead == table.stop
    kept = np.ones(len(ends), bool)

    if table.next_states is not None:
        next_states = table.next_states.read(start, stop)
        distance = np.full(n, np.inf)
        distance[:followed] = _distance(next_states[:followed], states[1 : followed + 1])
        resets = ~ends[:n] & (distance > SAME_STATE)
        ends[:n] |= resets
        counts["unmarked_resets"] += int(resets.sum())
        revisits = terminals[:followed] & (distance[:followed] == 0)
        counts["reset_steps"] += int((revisits & (rewards[1:] == 0)).sum())
        apart = (ends[:n] | (distance > 0)) & ~terminals[:n]
    else:
        next_states = states[1:]
        kept = terminals | ~ends
        kept[-1] |= ahead == table.stop < table.states.rows
        counts["dropped"] += int((~kept[:n]).sum())
        ends[:-1] |= ~kept[1:]
        apart = ends[:n] & ~terminals[:n]
    apart[-1] = not terminals[n - 1]

    rows = np.flatnonzero(kept[:n])
    if not len(rows):
        return None
    select = slice(n) if len(rows) == n else rows
    extra = np.flatnonzero(apart & kept[:n])
    ratios = table.ratios.read(start, stop)[select] if table.ratios else None
    return Transitions(
        stack([states[select], next_states[extra]]),
        number_successors(terminals[select], apart[select]),
        rewards[select],
        terminals[select],
        ends[select],
        ratios,
    )


def number_successors(terminals: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """`Transitions.successors`, where `apart` marks the rows whose next state is an extra one."""
    n = len(terminals)
    successors = np.arange(n, dtype=np.uint32) + ~terminals
    successors[apart] = n + np.arange(np.count_nonzero(apart))
    return successors


def _distance(left: FeatureMatrix, right: FeatureMatrix) -> np.ndarray:
    """For each row, the largest difference of an entry, relative to the entry's size."""
    distance = np.zeros(left.shape[0])
    if isinstance(left, KHot) and isinstance(right, KHot):
        rows = _rows_of(left.indices != right.indices)
        # The order of a row's indices means nothing.
        differs = np.sort(left.indices[rows], axis=1) != np.sort(right.indices[rows], axis=1)
        distance[rows] = differs.any(axis=1)
    elif isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        rows = _rows_of(left != right)
        a, b = left[rows], right[rows]
        size = np.abs(a) + np.abs(b) + TINY
        distance[rows] = (np.abs(a - b) / size).max(axis=1)
    elif len(distance):
        first, second = cast(sparse.csr_array, left), cast(sparse.csr_array, right)
        inverse_size = abs(first) + abs(second)
        inverse_size.data = 1 / (inverse_size.data + TINY)
        distance = abs(first - second).multiply(inverse_size).max(axis=1).toarray().ravel()
    return distance


def _rows_of(differs: np.ndarray) -> np.ndarray:
    """The rows with any True. Quick when they are few."""
    if np.count_nonzero(differs) > len(differs):
        return np.flatnonzero(differs.any(axis=1))
    return np.unique(np.flatnonzero(differs) // differs.shape[1])
