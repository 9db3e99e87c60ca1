"""Whether one id names several units, each on a clock of its own, as in logs that were joined."""

import numpy as np

from pe_cli.readers.episodes.findings import Finding
from pe_cli.readers.episodes.keys import Keys
from pe_cli.readers.episodes.motion import LEAST_ENDS, Motion

# A dimension persists if it moves by less than this share of the gap between strangers.
PERSISTENT = 0.5


def come_back_in_runs(keys: Keys) -> bool:
    """Whether an id's rows stand together, but in several places. Rows that are shuffled, or that
    take turns, make short runs."""
    if not (keys.episodes and keys.steps) or 2 * len(keys.runs) > keys.steps[0].rows:
        return False
    names = np.column_stack([ids[keys.runs] for ids in keys.name_numbers])
    return len(np.unique(names, axis=0)) < len(names)


def other_units(keys: Keys, motion: Motion) -> Finding | None:
    """`motion` is of the rows in the order of `keys`. Where that order joins two runs, one unit
    would keep something of its state. If states keep nothing anyway, the sign is runs that overlap
    in time."""
    order = keys.order[: motion.size]
    follows = np.logical_and.reduce([np.diff(ids[order]) == 0 for ids in keys.name_numbers])
    if keys.counter and (np.diff(keys.counter.ids()[order])[follows] == 1).all():
        return None  # one count runs through them
    runs = np.searchsorted(keys.runs, order, "right")
    is_seam = follows & (np.diff(runs) != 0)
    seams, usual = np.flatnonzero(is_seam), np.flatnonzero(follows & ~is_seam)
    if not len(seams):
        return None
    persists = np.zeros(1, bool)
    if min(len(seams), len(usual)) >= LEAST_ENDS:
        persists = _moves(motion.points, usual) < PERSISTENT
    if persists.any():
        is_odd = (_moves(motion.points, seams)[persists] >= PERSISTENT).all()
        sign = "nothing of the state carries over"
    else:
        is_odd = len(np.unique(runs)) < np.count_nonzero(np.diff(runs)) + 1
        sign = "their times overlap"
    if not is_odd:
        return None
    name = keys.episodes[0].array.name
    return Finding(
        f"ids in '{name}' come back after other ids' rows, and {sign}",
        "If the same id then names another episode, as in logs that were joined, pass "
        f"`episode_ids='reused'`, or name the columns that tell them apart, as in "
        f"`key='episode=site,{name}'`. If it names the same one, pass `episode_ids='unique'`.",
    )


def _moves(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each dimension, the mean move from these rows to the next, as a share of the mean move
    to a stranger's next. It is 1 where strangers do not differ."""
    strangers = np.roll(rows, len(rows) // 2)
    own, others = (np.abs(points[rows] - points[each + 1]).mean(0) for each in (rows, strangers))
    return np.divide(own, others, out=np.ones(len(own)), where=others > 0)
