"""Which cells of the observations are missing, in the rows that will be used."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from pe_cli.readers.columns.dense import SideBySide
from pe_cli.readers.columns.log import Log
from pe_cli.readers.episodes.motion import row_ranges
from pe_cli.readers.episodes.timeline import Timeline
from pe_cli.system.errors import InputError

# With fewer rewards, one may equal the sum of the others by chance.
LEAST_ADDED = 5


def missing_cells(log: Log, timeline: Timeline) -> Counter[int]:
    """For each column of the observation that has gaps, how many. In an array, a state of nothing
    but NaN comes from a computation that failed, and stays an error."""
    counts, states = Counter[int](), log.states
    if log.layout.role != "observations" or not isinstance(states, SideBySide):
        return counts
    in_table = all(part.array.in_table for part in states.parts.values())
    for rows, is_gap in _gaps(states, timeline):
        for row in () if in_table else rows[is_gap.all(axis=1)][:1].tolist():
            first = next(iter(states.parts.values())).array
            raise InputError(
                f"{first.label} holds nan in {first.place(row)}, and nothing else. Part of an "
                "observation may be missing, but the rest needs finite numbers: correct the row."
            )
        counts.update(dict(enumerate(is_gap.sum(axis=0).tolist())))
    if len(+counts) == states.width:
        _refuse_totals(log, states, timeline)
    # Of the next states, only those at a cut are not some step's own state.
    cuts = timeline.stops[~timeline.terminated] - bool(log.next_states)
    finals = log.next_states or states
    assert isinstance(finals, SideBySide)
    for _, is_gap in _gaps(finals, Timeline.of(cuts, cuts + 1)):
        is_recorded = ~is_gap.all(axis=1)
        counts.update(dict(enumerate(is_gap[is_recorded].sum(axis=0).tolist())))
    return +counts


def medians(log: Log, timeline: Timeline, columns: list[int]) -> np.ndarray:
    """Each is a number that was logged, so whole numbers stay whole. NaN if none was."""
    assert isinstance(log.states, SideBySide)
    found, kept = np.full(len(columns), np.nan), timeline.kept(0, log.rows)
    for name, place in log.states.places().items():
        if own := [each for each in columns if place.start <= each < place.stop]:
            values = log.states.parts[name].stored(0, log.rows)[kept]
            for column in own:
                found[columns.index(column)] = lower_median(values[:, column - place.start])
    return found


def lower_median(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(np.quantile(known, 0.5, method="lower")) if len(known) else np.nan


def _refuse_totals(log: Log, states: SideBySide, timeline: Timeline) -> None:
    """A spreadsheet's row of totals would pass for a step of which nothing was observed."""
    if not (column := log.rewards or log.outcomes):
        return
    rewards = np.nan_to_num(column.stored(0, log.rows)) * timeline.kept(0, log.rows)
    is_total = np.isclose(2 * rewards, rewards.sum(), rtol=1e-3, atol=0) & (rewards != 0)
    for row in np.flatnonzero(is_total).tolist() if np.count_nonzero(rewards) > LEAST_ADDED else ():
        if all(part.gaps(row, row + 1).all() for part in states.parts.values()):
            raise InputError(
                f"{column.label} holds the sum of the other rows in {column.array.place(row)}, "
                "which has no observation. If that is a row of totals, delete it."
            )


def _gaps(states: SideBySide, timeline: Timeline) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for start, stop in row_ranges(states, 0, states.rows):
        if (kept := timeline.kept(start, stop)).any():
            is_gap = np.hstack([part.gaps(start, stop) for part in states.parts.values()])
            if is_gap.any():
                yield start + np.flatnonzero(kept), is_gap[kept]
