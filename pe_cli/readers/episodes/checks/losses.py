"""Episodes that were lost before an outcome was seen, and the rows that follow the loss."""

import numpy as np

from pe_cli.data.row_sets import among, union, without
from pe_cli.readers.columns.dense import SideBySide
from pe_cli.readers.episodes.draft import Draft
from pe_cli.readers.episodes.findings import Finding
from pe_cli.readers.episodes.timeline import Timeline


def rows_after(draft: Draft) -> Finding | None:
    """A flag may stay set once an episode is lost, or be copied onto all of a lost one's rows."""
    mark, timeline = draft.marks.censored, draft.timeline
    if not mark or not timeline.is_delimited or draft.convention.drop_after_terminal:
        return None
    stops = timeline.up_to_first(mark.rows)
    if not (goes_on := stops < timeline.stops).any():
        return None
    rows = draft.log.rows
    later = np.flatnonzero(Timeline.of(stops[goes_on], timeline.stops[goes_on]).kept(0, rows))
    unflagged = without(later, mark.rows)
    if len(seen := unflagged[_hold_rewards(draft, unflagged)]):
        return Finding(
            f"'{mark.name}' says that an episode was lost, but it has an outcome after that, in "
            f"{mark.column.array.place(seen[0])}",
            "To count such an episode as lost from its first flag on, pass `drop_after_terminal`.",
        )
    first_flags = (stops - 1)[among(stops - 1, mark.rows)]
    is_copied = not len(unflagged) and among(first_flags, timeline.starts).all()
    if not (is_copied and _are_steps(draft, later)):
        return None
    return Finding(
        f"'{mark.name}' is set on every row of a lost episode, so it was lost at its last",
        settles={"lost_at": "last row"},
    )


def _hold_rewards(draft: Draft, rows: np.ndarray) -> np.ndarray:
    columns = filter(None, (draft.log.rewards, draft.log.outcomes))
    return np.any([np.nan_to_num(each.stored(0, each.rows)[rows]) != 0 for each in columns], axis=0)


def _are_steps(draft: Draft, rows: np.ndarray) -> bool:
    """Rows that only fill a table earn nothing, and repeat the row before or lack something that
    the other episodes' later rows have."""
    log, timeline = draft.log, draft.timeline
    if log.rewards:
        rewards = log.rewards.stored(0, log.rows)[np.append(rows - 1, rows)]
        if np.nan_to_num(rewards).any() or np.isnan(rewards).all():
            return bool(np.nan_to_num(rewards).any())
    if not isinstance(log.states, SideBySide):
        return True
    others = without(np.flatnonzero(timeline.kept(0, log.rows)), union(rows, timeline.starts))
    moves = False
    for part in (*log.states.parts.values(), *(log.actions.parts.values() if log.actions else ())):
        values = part.stored(0, log.rows)
        if (np.isnan(values[rows]).all(axis=0) & ~np.isnan(values[others]).all(axis=0)).any():
            return False
        moves |= not np.array_equal(values[rows], values[rows - 1], equal_nan=True)
    return moves
