"""Episodes that were lost before an outcome was seen, and the rows that follow the loss."""

import numpy as np

from pe_cli.data.row_sets import among, without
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
    is_copied = not len(unflagged) and among(stops[goes_on] - 1, timeline.starts).all()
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
    """Rows that only fill a table have no reward, and something that is never measured again."""
    log, states = draft.log, draft.log.states
    if log.rewards:
        rewards = log.rewards.stored(0, log.rows)[np.append(rows - 1, rows)]
        if np.nan_to_num(rewards).any() or np.isnan(rewards).all():
            return bool(np.nan_to_num(rewards).any())
    if not isinstance(states, SideBySide):
        return True
    moves = False
    for part in states.parts.values():
        values = part.stored(0, log.rows)
        now, before = values[rows], values[rows - 1]
        if (np.isnan(now).all(axis=0) & ~np.isnan(before).all(axis=0)).any():
            return False
        moves |= not np.array_equal(now, before, equal_nan=True)
    return moves
