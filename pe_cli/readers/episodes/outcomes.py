"""What an episode has only once, such as its outcome, on one of its rows or on all of them."""

import numpy as np

from pe_cli.data.row_sets import among
from pe_cli.readers.columns.dense import Vector
from pe_cli.readers.columns.log import Log
from pe_cli.readers.episodes.timeline import Timeline


def require_one_each(outcomes: Vector, timeline: Timeline) -> None:
    values, lasts = outcomes.stored(0, outcomes.rows).astype(float), timeline.stops - 1
    expected = np.zeros(outcomes.rows)
    is_kept = timeline.kept(0, outcomes.rows)
    expected[is_kept] = np.repeat(np.where(timeline.terminated, values[lasts], 0), timeline.lengths)
    is_kept[is_kept] = np.repeat(~timeline.is_lost, timeline.lengths)
    outcomes.refuse(
        is_kept & (np.nan_to_num(values) != 0) & (values != expected),
        values,
        0,
        "A final reward stands on the last row of an episode that has ended, and may be copied "
        "onto its other rows. Leave it blank in an episode that was cut off before its outcome.",
    )


def metrics_given_once(log: Log, timeline: Timeline) -> tuple[str, ...]:
    """Beside a final reward, those that never have two values in one episode."""
    metrics = log.annotations.metrics if log.outcomes and len(timeline.starts) else {}
    ranges = {name: _ranges(column, timeline) for name, column in metrics.items()}
    return tuple(
        name for name, (low, high) in ranges.items() if not (low < high)[~timeline.is_lost].any()
    )


class OnceEach(Vector):
    """Such a metric, read as its one value on an episode's last row, and 0 on the others."""

    def __init__(self, column: Vector, timeline: Timeline, delay: int) -> None:
        """`delay` is 1 if a step's rewards stand on the following row."""
        super().__init__(column.array, takes_text=True)
        self.column, self.lasts = column, timeline.stops - 1 + delay
        values = _ranges(column, timeline)[1]
        self.values = np.where(timeline.terminated, values, np.nan_to_num(values))

    def stored(self, start: int, stop: int) -> np.ndarray:
        values, own = np.zeros(stop - start), slice(*np.searchsorted(self.lasts, [start, stop]))
        values[self.lasts[own] - start] = self.values[own]
        return values

    def read(self, start: int, stop: int, needed: np.ndarray | None = None) -> np.ndarray:
        if self.array.has_misfits:  # a blank is fine, and a slip is not
            blanks = np.flatnonzero(np.isnan(self.column.stored(start, stop)))
            slips = [row for row in blanks.tolist() if self.array.written(start + row)]
            is_slip = among(np.arange(stop - start), slips)
            self.column.read(start, stop, is_slip if needed is None else is_slip & needed)
        return self.column.finite(self.stored(start, stop), start, needed)


def _ranges(column: Vector, timeline: Timeline) -> tuple[np.ndarray, np.ndarray]:
    """Each episode's least and greatest value, or NaN if all its cells are blank."""
    values = column.stored(0, column.rows).astype(float)[timeline.kept(0, column.rows)]
    firsts = np.cumsum(timeline.lengths) - timeline.lengths
    return np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)
