"""From stored rows to transitions: what each row's next state is."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from pe_cli.data import combine
from pe_cli.data.convention import Convention
from pe_cli.data.matrices import stack
from pe_cli.data.row_sets import among, union
from pe_cli.data.transitions import Transitions, number_successors
from pe_cli.readers.columns.annotations import Annotations
from pe_cli.readers.columns.dense import Vector
from pe_cli.readers.columns.log import Log
from pe_cli.readers.episodes.timeline import Timeline
from pe_cli.system.errors import InputError

# Two copies of one state differ by less than this, even if one went through float32.
SAME_STATE = 1e-6


def linked_chunks(
    log: Log,
    convention: Convention,
    timeline: Timeline,
    most_rows: int,
    counts: Counter[str],
    with_actions: bool,
) -> Iterator[Transitions]:
    """Stored checksums depend on where the chunks are cut, so that must never change: pieces of
    `most_rows`, within each episode if those are stored apart, merged until over half that size."""
    if not len(timeline.starts):
        return
    cuts = np.arange(0, log.rows, most_rows)
    if log.layout.is_grouped:
        long = np.flatnonzero(timeline.lengths >= most_rows)
        inner = [
            np.arange(timeline.starts[each], timeline.stops[each] + 1, most_rows) for each in long
        ]
        cuts = np.concatenate([timeline.starts, *inner])
    cuts = union(cuts, log.rows)
    totals, piece, before = timeline.rows_before(cuts), 0, None
    while totals[piece] < totals[-1]:
        last = min(np.searchsorted(totals, totals[piece] + most_rows // 2, "right"), len(cuts) - 1)
        pieces = []
        # Rows that are mostly dropped are still read a bounded number at a time.
        for start in range(cuts[piece], cuts[last], 2 * most_rows):
            stop = min(start + 2 * most_rows, cuts[last])
            if (kept := timeline.kept(start, stop + 1))[:-1].any():
                before = _link(
                    log,
                    convention,
                    timeline,
                    start,
                    kept,
                    cuts[piece:last],
                    before,
                    counts,
                    with_actions,
                )
                pieces.append(before)
        yield combine.join(pieces)
        piece = last


def _link(
    log: Log,
    convention: Convention,
    timeline: Timeline,
    start: int,
    kept: np.ndarray,
    cuts: np.ndarray,
    before: Transitions | None,
    counts: Counter[str],
    with_actions: bool,
) -> Transitions:
    """`kept` marks the rows from `start` on, with one more to look ahead."""
    n, stop = len(kept) - 1, start + len(kept) - 1
    ending = slice(*np.searchsorted(timeline.stops, [start, stop], "right"))
    ends, terminals = np.zeros((2, n), bool)
    ends[timeline.stops[ending] - 1 - start] = True
    terminals[timeline.stops[ending] - 1 - start] = timeline.terminated[ending]
    own, leads_on = kept[:n], kept[:n] & ~terminals
    needed = np.append(own, False)
    needed[1:] |= leads_on if log.next_states is None else leads_on & ~ends
    size = min(stop + 1, log.states.rows) - start
    states = log.states.states(start, start + size, needed[:size])

    if log.next_states is None:
        next_states, shift, apart = states, 1, ends.copy()
    else:
        next_states, shift = log.next_states.states(start, stop, leads_on), 0
        distance = np.full(n, np.inf)
        distance[: size - 1] = next_states[: size - 1].distances(states[1:])
        resets = own & ~ends & (distance > SAME_STATE)
        # In an episode that the log names, the rows keep both their episode and their next state.
        ends |= resets & (not timeline.is_named)
        counts["gaps" if timeline.is_named else "unmarked_resets"] += int(np.count_nonzero(resets))
        apart = ends | (distance > 0)
    apart[cuts[(cuts > start) & (cuts < stop)] - 1 - start] = apart[-1] = True
    apart &= leads_on

    select = slice(n) if own.all() else np.flatnonzero(own)
    continues = before is not None and not before.ends[-1]
    midway = None
    if timeline.knows_starts or timeline.midway.any():
        opening = slice(*np.searchsorted(timeline.starts, [start, stop]))
        midway = np.append(not continues, ends[:-1]) & timeline.knows_starts
        midway[timeline.starts[opening] - start] = timeline.midway[opening]
        midway = midway[select] if midway[select].any() else None

    def rows_of(is_late: bool) -> tuple[int, int, np.ndarray]:
        first = start + is_late
        return first, min(first + n, log.rows), own[: log.rows - first]

    steps, earned = (
        rows_of(timing == "arriving")
        for timing in (convention.action_timing, convention.reward_timing)
    )
    is_lost = None if timeline.losses is None else among(np.arange(start, stop), timeline.losses)

    def seen(column: Vector, first: int, last: int, needed: np.ndarray) -> np.ndarray:
        if is_lost is None:
            return column.read(first, last, needed)[select]
        needed = needed & ~is_lost[: len(needed)]
        return np.where(needed, column.read(first, last, needed), 0)[select]

    rewards = seen(log.rewards, *earned) if log.rewards else np.zeros(n)[select]
    if log.outcomes:
        rewards += seen(log.outcomes, start, stop, terminals) * terminals[select]
    metrics = [seen(column, *earned) for column in log.annotations.metrics.values()]
    annotations = _of_episodes(log.annotations, start, own, ends, before if continues else None)
    behavior = None
    if log.behavior and with_actions:
        had_choice = (own & ~log.forces(start, stop, own))[: len(steps[2])]
        behavior = np.where(had_choice, log.behavior.logs(*steps[:2], had_choice), 0)[select]
    return Transitions(
        stack([states[select], next_states[np.flatnonzero(apart) + shift]]),
        number_successors(terminals[select], apart[select]),
        rewards,
        terminals[select],
        ends[select],
        log.ratios.read(*steps)[select] if log.ratios else None,
        midway,
        log.actions.read(*steps)[select] if log.actions and with_actions else None,
        behavior,
        log.extras.read(*rows_of(False))[select] if log.extras else None,
        censored=None if is_lost is None else is_lost[select],
        metrics=np.column_stack(metrics) if metrics else None,
        continues=continues,
        **annotations,
    )


def _of_episodes(
    annotations: Annotations,
    start: int,
    own: np.ndarray,
    ends: np.ndarray,
    before: Transitions | None,
) -> dict[str, Any]:
    """The fields that describe a whole episode. `before` holds the rows that lead up to these."""
    if not (annotations.constants or annotations.segments):
        return {}
    rows, stop, fields = np.flatnonzero(own), start + len(own), {}
    is_first = np.append(before is None, ends[rows[:-1]])
    for name, column in annotations.constants.items():
        values = fields[name] = column.read(start, stop, own)[rows]
        previous = np.append(getattr(before, name)[-1:] if before else values[:1], values[:-1])
        for row in rows[~is_first & (values != previous)][:1].tolist():
            raise InputError(
                f"{column.label} changes inside an episode, in {column.array.place(start + row)}. "
                f"An episode has one {column.noun}: give it on all of its rows."
                + " If this is none, pass `key='weights=none'`."
                * (name == "weights")
            )
    if annotations.segments:
        needed = among(np.arange(len(own)), rows[is_first])
        columns = [each.read(start, stop, needed)[rows] for each in annotations.segments]
        fields["segments"] = np.column_stack(columns)
    return fields
