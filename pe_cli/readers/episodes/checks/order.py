"""Whether the columns for episodes and steps ask for another order of the rows, and only one."""

from graphlib import CycleError, TopologicalSorter

import numpy as np

from pe_cli.data.convention import Convention
from pe_cli.data.row_sets import among, union
from pe_cli.readers.containers.nodes import plain
from pe_cli.readers.episodes.findings import Finding
from pe_cli.readers.episodes.keys import Keys
from pe_cli.readers.episodes.motion import LEAST_ENDS
from pe_cli.readers.episodes.times import DAY, lacks_half_of_day, readings
from pe_cli.readers.formats.layout import Layout

HOUR = 3600
# A column of numbers past this is a count from 1970, and no duration.
LEAST_TIMESTAMP = 1e9
VAGUE_NAMES = ("t", "ts", "time", "times", "steps")
END_ROLES = ("terminals", "timeouts", "dones")
SAMPLE_ROWS = 1000
KEEP_ORDER = "`key='step=none'` to keep the file's order"


def sorting(layout: Layout, keys: Keys, convention: Convention, is_keyed: bool) -> Finding | None:
    """`is_keyed` says that the user named the column of steps."""
    if not keys.names:
        return _out_of_order(layout, keys, convention)
    if _counts_episode_after_episode(keys):
        return None
    has_steps = bool(keys.episodes and keys.steps)
    if keys.episodes and not has_steps and not convention.episode_ids:
        if finding := _reused_ids(layout, keys):
            return finding
    elif not has_steps and convention.episode_ids == "reused":
        return None
    order = keys.order
    if has_steps:
        follows = np.logical_and.reduce([np.diff(ids[order]) == 0 for ids in keys.name_numbers])
        moves = follows & (np.diff(order) < 0)
        if (ties := _ties(keys, order, follows)).any() and _restarts_in_every_run(keys):
            return Finding("an id recurs for a new episode", settles={"episode_ids": "reused"})
        if finding := (
            _repeated_steps(keys, ties, moves)
            or _unordered_words(layout, keys, follows)
            or _lost_order(keys, follows, moves)
            or _two_calendars(keys, order)
            or _clock_turns_back(keys, follows, moves)
            or _twelve_hour_clock(keys, follows, moves)
            or (None if is_keyed else _is_no_clock(keys, follows, moves))
        ):
            return finding
    if (np.diff(order) > 0).all():
        return None
    names = tuple(each.array.name for each in keys.names + (keys.steps if has_steps else []))
    return Finding(
        f"the rows were put in order by {', '.join(names)}", settles={"sorted_by": names}
    )


def _out_of_order(layout: Layout, keys: Keys, convention: Convention) -> Finding | None:
    """With no ids, a clock that never repeats may run across the episodes, and should rise."""
    if not keys.steps or convention.shuffled:
        return None
    steps = keys.steps[0]
    if steps.labels:  # they are numbered as they first appear
        clocks = [each.ticks for each in readings(steps.labels[:SAMPLE_ROWS]) if each.is_absolute]
    else:
        clocks = [steps.stored(0, min(steps.rows, SAMPLE_ROWS)).astype(float)]
        is_vague = plain(steps.array.name) in VAGUE_NAMES and not steps.array.tick
        clocks = [] if is_vague or len(np.unique(clocks[0])) < len(clocks[0]) else clocks
    if not clocks or any(4 * (np.diff(each) < 0).sum() <= len(each) for each in clocks):
        return None
    flags = [flag.read(np.s_[:SAMPLE_ROWS]) for flag in layout.arrays(*END_ROLES)]
    if flags and np.all(np.max(flags, axis=0) == 1):  # episodes of one step have no order
        return None
    return Finding(
        f"the rows are not in the order of '{steps.array.name}', and no column names episodes",
        f"Sort them, or name that column with `key='episode=NAME'`, or pass {KEEP_ORDER}.",
    )


def _counts_episode_after_episode(keys: Keys) -> bool:
    """Whether each run of one id counts its steps by ones from the same start. That spares a long
    log the memory for sorting."""
    if not (counter := keys.counter) or not keys.episodes or len(keys.runs) > counter.rows / 1.5:
        return False
    firsts = counter.at(keys.runs)
    is_counted = np.array_equal(union(0, counter.leaps), keys.runs)
    return is_counted and bool((firsts[1:] == firsts.min()).all())


def _restarts_in_every_run(keys: Keys) -> bool:
    """As in logs that were joined. A row that is only repeated leaves an episode of one row."""
    if not keys.counter or keys.first_step is None:
        return False
    firsts = union(keys.runs, keys.restarts)
    is_repeat = ~among(firsts, keys.runs) & among(firsts - 1, firsts)
    return bool((keys.counter.at(firsts[1:]) == keys.first_step).all() and not is_repeat.any())


def _reused_ids(layout: Layout, keys: Keys) -> Finding | None:
    """An id that comes back after its episode has ended names a new one."""
    flags, runs = layout.arrays(*END_ROLES), keys.runs
    if not flags:
        return None
    numbers = [ids[runs] for ids in keys.name_numbers]
    by_name = np.lexsort(numbers[::-1])
    recurs = by_name[:-1][np.logical_and.reduce([np.diff(ids[by_name]) == 0 for ids in numbers])]
    has_ended = np.logical_or.reduce([flag.read().ravel()[runs[1:] - 1] == 1 for flag in flags])
    if has_ended[recurs].all() and has_ended.any():
        # Rows that are in whole episodes stay where they are.
        is_sorted = (np.diff(by_name) > 0).all()
        ids = "reused" if len(recurs) else "unique"
        finding = Finding("each run of one id is an episode", settles={"episode_ids": ids})
        return finding if len(recurs) or (has_ended.all() and not is_sorted) else None
    if not has_ended[recurs].any():
        return None
    return Finding(
        f"ids in '{keys.episodes[0].array.name}' come back, some after a flag that ends their "
        "episode and some before",
        "If the rows are shuffled, name the column that orders them with `key='step=NAME'`. If "
        "logs that number their episodes alike were joined, pass `episode_ids='reused'`.",
    )


def _ties(keys: Keys, order: np.ndarray, follows: np.ndarray) -> np.ndarray:
    clocks = (
        found[0].ticks if found else steps.ids()
        for steps, found in zip(keys.steps, keys.step_readings, strict=True)
    )
    return np.logical_and.reduce([follows, *(np.diff(clock[order]) == 0 for clock in clocks)])


def _repeated_steps(keys: Keys, ties: np.ndarray, moves: np.ndarray) -> Finding | None:
    """Equal timestamps are harmless in rows that are already in order."""
    steps, order = keys.steps[0].array, keys.order
    if not ties.any() or not (keys.has_step_role or moves.any()):
        return None
    return Finding(
        f"{steps.noun} '{steps.name}': {steps.place(order[np.argmax(ties) + 1])} repeats an "
        "earlier row's episode and step",
        "Remove repeated rows, or name the column that tells them apart with `key='env=NAME'`. "
        "If each file numbers its own episodes, pass `episode_ids='reused'`. If the rows are "
        f"right as they are, pass {KEEP_ORDER}.",
    )


def _unordered_words(layout: Layout, keys: Keys, follows: np.ndarray) -> Finding | None:
    """Words such as baseline and week 4 will do if the episodes share them, in one order that no
    sorting of the text explains."""
    for steps, clocks in zip(keys.steps, keys.step_readings, strict=True):
        codes, labels = steps.ids()[keys.order], steps.labels
        if clocks or not (is_move := follows & (np.diff(codes) != 0)).any():
            continue
        pairs = np.unique((codes[:-1] * len(labels) + codes[1:])[is_move]).tolist()
        moves = [divmod(pair, len(labels)) for pair in pairs]
        is_text_order = all(labels[first] < labels[second] for first, second in moves)
        is_vouched = not is_text_order or layout.arrays(*END_ROLES)
        if (
            len(keys.steps) == 1
            and 2 * len(labels) <= steps.rows
            and is_vouched
            and _have_one_order(moves)
        ):
            return None
        return Finding(
            f"the order of steps such as '{labels[0]}' in '{steps.array.name}' is unknown",
            "Number them, or if they are times give their `time_format`, in the codes of Python's "
            f"strptime. If the rows are in the right order, pass {KEEP_ORDER}.",
        )
    return None


def _have_one_order(moves: list[tuple[int, int]]) -> bool:
    graph = TopologicalSorter[int]()
    for first, second in moves:
        graph.add(second, first)
    try:
        graph.prepare()
    except CycleError:
        return False
    return True


def _lost_order(keys: Keys, follows: np.ndarray, moves: np.ndarray) -> Finding | None:
    """Parquet keeps the order of categories only if they are text. Rows that are in the order of
    their numbers need no sorting, and episodes that do not stand together show no other."""
    is_together = len(keys.runs) == np.count_nonzero(~follows) + 1
    names = [each.array.name for each in keys.steps if each.array.has_lost_order]
    if not (names and is_together and moves.any()):
        return None
    return Finding(
        f"'{names[0]}' held ordered categories, whose order the file has not kept, and the rows "
        "are not in the order of its numbers",
        f"If the rows are in the right order, pass {KEEP_ORDER}. If not, save it as text.",
    )


def _two_calendars(keys: Keys, order: np.ndarray) -> Finding | None:
    steps, clocks = max(zip(keys.steps, keys.step_readings, strict=True), key=lambda x: len(x[1]))
    if all(np.array_equal(keys.order_by_reading(other), order) for other in range(1, len(clocks))):
        return None
    return Finding(
        f"dates such as '{steps.labels[0]}' in '{steps.array.name}' can be read in more than one "
        "way, and that changes the order of the steps",
        "Give their `time_format`, in the codes of Python's strptime: %d is the day, %m the month, "
        "%Y a year of four digits and %y one of two, as in %d/%m/%Y.",
    )


def _twelve_hour_clock(keys: Keys, follows: np.ndarray, moves: np.ndarray) -> Finding | None:
    """Hours from 1 to 12 with no AM or PM. Rows that are in order then seem to turn back, inside a
    day and at most twice in it, where a log that has the newest row first always would."""
    clocks = [each[0] for each in keys.step_readings if each]
    if keys.time_format or not moves.any() or not clocks:
        return None
    texts = [label for each in keys.steps for label in each.labels if ":" in label]
    if not texts or not all(map(lacks_half_of_day, texts)):
        return None
    seconds = np.sum([each.seconds for each in clocks], axis=0)[np.lexsort(keys.name_numbers[::-1])]
    rises, is_same_day = np.diff(seconds)[follows], (np.diff(seconds // DAY) == 0)[follows]
    falls = rises < 0
    if not (falls.any() and is_same_day[falls].all()) or falls.all():
        return None
    days = np.cumsum(np.append(0, ~follows | (np.diff(seconds // DAY) != 0)))[1:][follows]
    if np.bincount(days[falls]).max() > 2:
        return None
    return Finding(
        f"times such as '{texts[0]}' never pass 12 and have no AM or PM, so sorting by them may "
        "put an afternoon before its morning",
        f"If the rows are in the right order, pass {KEEP_ORDER}. If it is a 24-hour clock, give "
        "its `time_format`, with %H for the hour.",
    )


def _clock_turns_back(keys: Keys, follows: np.ndarray, moves: np.ndarray) -> Finding | None:
    """The rows may be in order where the clock is not: at midnight, at a new year, or as summer
    time ends. Each episode then turns back once at most, where shuffled rows would often."""
    clocks = [each[0] for each in keys.step_readings if each]
    is_one_clock = len(clocks) - sum(each.is_time_of_day for each in clocks[1:]) == 1
    if keys.time_format or not moves.any() or not is_one_clock:
        return None
    seconds = np.sum([each.seconds for each in clocks], axis=0)[np.lexsort(keys.name_numbers[::-1])]
    firsts, clock = union(0, np.flatnonzero(~follows) + 1), clocks[0]
    falls = np.flatnonzero((np.diff(seconds) < 0) & follows) + 1
    episodes = np.searchsorted(firsts, falls, "right") - 1
    if not len(falls) or not (np.diff(episodes) > 0).all():
        return None
    if clock.is_absolute:
        is_within_an_hour = seconds[falls - 1] - seconds[falls] <= HOUR
        is_sunday_night = seconds[falls] % (7 * DAY) < 4 * HOUR
        turns = not clock.has_offsets and (is_within_an_hour & is_sunday_night).all()
    else:
        is_together = len(keys.runs) == len(firsts) and len(falls) < np.count_nonzero(follows)
        is_plain = not keys.steps[0].labels and _is_count_or_timestamp(
            clock.ticks[keys.order], follows
        )
        turns = clock.is_time_of_day or (is_together and not is_plain and len(falls) >= LEAST_ENDS)
    if not turns:
        return None
    cause = "a change of the clocks" if clock.is_absolute else "midnight or a new year"
    return Finding(
        f"the times in '{keys.steps[-1].array.name}' turn back once inside {len(episodes)} "
        f"episodes, as they would at {cause}",
        f"If the rows are in the right order, pass {KEEP_ORDER}. If not, sort them first.",
    )


def _is_no_clock(keys: Keys, follows: np.ndarray, moves: np.ndarray) -> Finding | None:
    """A column called time, t or steps may be a duration, a temperature or a distance. The sign of
    that is an episode whose rows stand together, but not in the order of the column."""
    steps = keys.steps[0]
    name, is_together = steps.array.name, len(keys.runs) == np.count_nonzero(~follows) + 1
    is_vague = plain(name) in VAGUE_NAMES and not steps.labels and not steps.array.tick
    if not (is_vague and is_together and moves.any()):
        return None
    if _is_count_or_timestamp(steps.ids()[keys.order], follows):
        return None
    return Finding(
        f"each episode's rows stand together, but not in the order of '{name}'",
        f"If that column says when a step was taken, pass `key='step={name}'` to sort by it. If "
        f"it is something else, such as a duration, pass {KEEP_ORDER}.",
    )


def _is_count_or_timestamp(in_order: np.ndarray, follows: np.ndarray) -> bool:
    return bool((np.diff(in_order)[follows] == 1).all() or in_order.min() > LEAST_TIMESTAMP)
