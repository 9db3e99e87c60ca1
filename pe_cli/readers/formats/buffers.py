"""Arrays that hold more than a list of steps: replay buffers, batches of environments or episodes,
and episodes told apart by their lengths."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from pe_cli.readers.containers.nodes import Array, Group, View, count_in
from pe_cli.readers.containers.spool import Spool
from pe_cli.readers.formats.layout import Batch, Layout, Request, as_array, gathered
from pe_cli.readers.formats.names import EPISODE_ROLES
from pe_cli.system.errors import InputError

UNFILLED = "the buffer's unfilled rows"
PADDING = "padding"


class Merged(View):
    """An array with its first two axes made one."""

    def __init__(self, origin: Array) -> None:
        super().__init__(origin)
        self.needs_open_file = origin.needs_open_file

    @property
    def shape(self) -> tuple[int, ...]:
        outer, inner, *rest = self.origin.shape
        return outer * inner, *rest

    @property
    def dtype(self) -> np.dtype:
        return self.origin.dtype

    def place(self, row: int) -> str:
        return f"row {list(divmod(row, self.origin.shape[1]))}"

    def read(self, selection: Any = ()) -> np.ndarray:
        (start, stop, _), inner = (
            (selection or slice(None)).indices(self.shape[0]),
            self.origin.shape[1],
        )
        values = self.origin.read(np.s_[start // inner : -(-stop // inner)])
        return values.reshape(-1, *self.shape[1:])[start % inner :][: stop - start]


def unpacked(layout: Layout, request: Request) -> Layout:
    """With the counts that the file states applied: of episodes' steps, and of filled rows."""
    lengths, leader, states = _lengths(layout), layout.leader, layout.states
    if not isinstance(leader, Array) or not leader.shape:
        return layout
    if request.needs.sequences:
        is_batch = isinstance(states, Array) and leader is not states and _is_batch(leader, states)
        if is_batch or lengths is not None or _rings(layout, request.root, leader.size):
            raise InputError(
                f"{leader.file} is a buffer or a batch of episodes, on which a policy with a "
                "memory is not run. Save a row for each step, with a column for its episode."
            )
    if isinstance(states, Array) and leader is not states:
        if _is_batch(leader, states) and request.needs.states_only:
            return _rows_as_stored(layout, request.spool)
        if _is_batch(leader, states):
            rings = _rings(layout, request.root, leader.shape[0])
            filled, has_wrapped = rings[0] if rings else (None, False)
            return replace(layout, batch=Batch(lengths, filled, has_wrapped))
        if leader.shape[1:] == (1,) and _has_one_environment(states):
            layout.name = "stable-baselines3" if request.root.find("dones") else layout.name
            # The environment's axis is no part of an observation or an action.
            for key, node in layout.found.items():
                if isinstance(node, Array) and _has_one_environment(node):
                    layout.found[key] = Merged(node)
    if request.needs.states_only:
        return layout
    if lengths is not None:
        return _delimited(layout, lengths, leader.size, request.spool)
    if not (rings := _rings(layout, request.root, leader.size)):
        return layout
    pieces, wrapped = zip(*rings, strict=True)
    firsts, kept = np.cumsum([0, *map(len, pieces)])[:-1], np.concatenate(pieces)
    return layout.reordered(
        kept,
        request.spool,
        streams=np.unique(firsts),
        midway=firsts[list(wrapped)],
        dropped=Counter({UNFILLED: leader.size - len(kept)}),
    )


def flattened(layout: Layout, batch: Batch, axis: int, spool: Spool) -> Layout:
    """Each environment or episode in turn. `axis` is the one that counts steps."""
    shape, state_shape = as_array(layout.leader).shape[:2], as_array(layout.states).shape[:2]
    count, has_final, is_buffer = shape[1 - axis], state_shape != shape, axis == 0
    steps = batch.filled if is_buffer and batch.filled is not None else np.arange(shape[axis])
    sizes = np.full(count, len(steps)) if batch.lengths is None else batch.lengths
    if len(sizes) != count or sizes.max() > len(steps):
        raise InputError(
            f"{layout.leader.file}: the lengths do not fit arrays of shape {shape}. Correct them, "
            "or pass `key='lengths=none'`."
        )
    dropped = {
        UNFILLED: (shape[axis] - len(steps)) * count,
        PADDING: int(count * len(steps) - sizes.sum()),
    }
    sizes = sizes + (has_final & (sizes > 0))
    which, step = np.nonzero(np.arange(len(steps) + 1) < sizes[:, None])
    step, found = np.append(steps, steps[-1] + 1)[step], dict(layout.found)
    for key, node in found.items():
        own = as_array(node).shape[:2]
        if key[0] in EPISODE_ROLES and as_array(node).shape == (count,):
            found[key] = spool.gather(as_array(node), which)
            continue
        if own not in (shape, state_shape):
            raise InputError(
                f"{node.label} has shape {as_array(node).shape}, not {shape}. Store all alike."
            )
        times = np.minimum(step, own[axis] - 1)
        order = which * own[1] + times if axis else times * own[1] + which
        found[key] = spool.gather(Merged(as_array(node)), order)
    firsts = (np.cumsum(sizes) - sizes)[sizes > 0]
    return replace(
        layout,
        found=found,
        batch=None,
        is_column_major=False,
        dropped=Counter(dropped),
        streams=firsts,
        breaks=None if batch.lengths is None else firsts,
        midway=firsts if is_buffer and batch.has_wrapped else layout.midway,
        finals=firsts + sizes[sizes > 0] - 1 if has_final else layout.finals,
    )


def with_final_rows(layout: Layout, lengths: np.ndarray, spool: Spool) -> Layout:
    """Each episode has one more state than steps, so every other column gets a row for it."""
    stops: np.ndarray = np.cumsum(lengths + 1)
    is_step = np.ones(stops[-1], bool)
    is_step[stops - 1] = False
    steps = np.maximum(np.cumsum(is_step) - 1, 0)
    states = {
        node.name
        for (role, part), node in layout.found.items()
        if role == layout.role
        and (part not in layout.appended or as_array(node).shape[:1] == steps.shape)
    }
    found = {
        key: node if node.name in states else gathered(node, steps, spool)
        for key, node in layout.found.items()
    }
    return replace(layout, found=found, breaks=stops - lengths - 1, finals=stops - 1)


def _is_batch(rewards: Array, states: Array) -> bool:
    if len(rewards.shape) < 2 or len(states.shape) < 2 or rewards.shape[1] == 1:
        return False
    excess = sorted(np.subtract(states.shape[:2], rewards.shape[:2]))
    has_room = rewards.shape[0] > 1 or len(states.shape) > 2
    return has_room and excess in ([0, 0], [0, 1]) and rewards.size == np.prod(rewards.shape[:2])


def _has_one_environment(array: Array) -> bool:
    return len(array.shape) > 2 and array.shape[1] == 1


def _rows_as_stored(layout: Layout, spool: Spool) -> Layout:
    """Every step gets a value, in the order of the arrays."""
    count, steps = as_array(layout.leader).shape[:2]
    which, step = np.divmod(np.arange(count * steps), steps)
    for key, node in layout.found.items():
        array = as_array(node)
        layout.found[key] = spool.gather(Merged(array), which * array.shape[1] + step)
    return replace(layout, is_column_major=False)


def _lengths(layout: Layout) -> np.ndarray | None:
    """Of the episodes, from a dataset of them or of their running total."""
    leader, lengths, ends = layout.leader, layout.array("lengths"), layout.array("dones")
    layout.forget("lengths")
    rows = leader.size if isinstance(leader, Array) else 0
    if ends and "episode_end" in ends.name.lower() and ends.size < rows:
        layout.forget("dones")
        return np.diff(ends.read().ravel().astype(np.int64), prepend=0)
    if lengths is None or not lengths.shape or lengths.size >= rows:
        return None
    values = lengths.read().ravel()
    if values.dtype.kind not in "iuf" or not ((values >= 0) & (values % 1 == 0)).all():
        raise InputError(
            f"{lengths.label} must hold counts of steps. Or pass `key='lengths=none'`."
        )
    return values.astype(np.int64)


def _delimited(layout: Layout, lengths: np.ndarray, rows: int, spool: Spool) -> Layout:
    """Episodes one after another: with or without their last states, or padded to one length."""
    states, total, count = layout.states, int(lengths.sum()), len(lengths)
    for key, node in layout.found.items():
        if key[0] in EPISODE_ROLES and as_array(node).shape == (count,):
            repeats = lengths if total == rows else rows // count
            layout.found[key] = gathered(node, np.repeat(np.arange(count), repeats), spool)
    if total == rows and isinstance(states, Array) and states.shape[0] == rows + count:
        return with_final_rows(layout, lengths, spool)
    if total != rows:
        if rows % count or lengths.max() > rows // count:
            raise InputError(
                f"{layout.leader.file}: the episodes' lengths add up to {total}, but there are "
                f"{rows} rows. Correct them, or pass `key='lengths=none'`."
            )
        steps = np.flatnonzero(np.arange(rows // count) < lengths[:, None])
        layout = layout.reordered(steps, spool, dropped=Counter({PADDING: rows - total}))
    return replace(layout, breaks=np.unique((np.cumsum(lengths) - lengths)[lengths > 0]))


def _rings(layout: Layout, root: Group, capacity: int) -> list[tuple[np.ndarray, bool]]:
    """For each ring of a replay buffer, its filled rows from the oldest on, and whether it has
    wrapped. Empty if the file states no such counts."""
    offsets, sizes, lasts = (root.find(name) for name in ("_offset", "_lengths", "last_index"))
    if isinstance(offsets, Array) and isinstance(sizes, Array) and isinstance(lasts, Array):
        starts = offsets.read()
        rings = zip(
            starts,
            np.diff(starts, append=capacity),
            sizes.read(),
            lasts.read() + 1 - starts,
            strict=True,
        )
    else:
        size = count_in(root, "_size", "size")
        position = count_in(root, "_insertion_idx", "_index", "pos", "ptr", "position")
        if size is None and position is not None:
            is_full = count_in(root, "full")
            is_full = _last_row_is_used(layout) if is_full is None else is_full
            size = capacity if is_full else position
        if size is None or not 0 < size <= capacity or (size == capacity and position is None):
            return []
        rings = zip([0], [capacity], [size], [position or 0], strict=True)
    found = []
    for start, room, filled, oldest in rings:
        has_wrapped = bool(filled == room and oldest % room)
        found.append((start + np.roll(np.arange(filled), -oldest * has_wrapped), has_wrapped))
    return found


def _last_row_is_used(layout: Layout) -> bool:
    arrays = [node for node in layout.found.values() if isinstance(node, Array)]
    return any(array.read(np.s_[-1:]).any() for array in arrays)
