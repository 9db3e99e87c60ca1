"""Which discrete actions a log took, and where it took one that was marked as not available."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pe_cli.data.convention import Convention
from pe_cli.data.joint import combinations_in, joint_space, label_of
from pe_cli.data.schema import Combination, Space, folded
from pe_cli.data.survey import MOST_ACTION_IDS, MOST_ACTIONS
from pe_cli.readers.columns.log import Log
from pe_cli.readers.containers.cells import MOST_CATEGORIES
from pe_cli.readers.episodes.timeline import Timeline
from pe_cli.system.errors import InputError, listed

BLOCK_ROWS = 1 << 15


@dataclass
class Census:
    taken: set[Combination] = field(default_factory=set)
    # By a column of availability and an action: a place where that was taken beside a 0.
    beside_zeros: dict[tuple[int, Combination], str] = field(default_factory=dict)


def census(log: Log, timeline: Timeline, convention: Convention) -> Census | None:
    """None where nothing depends on it, and for actions that are amounts."""
    actions, available, space = log.actions, log.available, log.space("actions")
    if not (actions and space and (available or actions.width > 1)):
        return None
    found, delay = Census(), int(convention.action_timing == "arriving")
    for start in range(0, log.rows - delay, BLOCK_ROWS):
        stop = min(start + BLOCK_ROWS, log.rows - delay)
        if not len(rows := np.flatnonzero(own := timeline.kept(start, stop))):
            continue
        taken = actions.read(start + delay, stop + delay, own)[rows]
        if (taken % 1).any() or len(found.taken) > MOST_ACTION_IDS:
            return None
        combinations, places = combinations_in(space, taken)
        found.taken.update(combinations)
        for column, is_set in enumerate(available.read(start, stop, own).T if available else ()):
            zeros = np.flatnonzero(~is_set[rows])
            for place, first in zip(*np.unique(places[zeros], True), strict=True):
                if (key := (column, combinations[place])) not in found.beside_zeros:
                    array = next(iter(actions.parts.values())).array
                    where = array.place(start + delay + int(rows[zeros[first]]))
                    found.beside_zeros[key] = f"{where} of {array.file}"
    return found


def merged(censuses: Sequence[Census | None]) -> Census | None:
    total = Census()
    for each in censuses:
        if each is None:
            return None
        total = Census(total.taken | each.taken, each.beside_zeros | total.beside_zeros)
    return total


def as_one_action(actions: Space, found: Census | None, action_type: str | None) -> Space:
    """Several columns are joined if each holds words, declared ids, or a few whole numbers."""
    if not found or len(actions.dimensions) == 1 or action_type == "continuous":
        return actions
    kinds = [len(set(cells)) for cells in zip(*found.taken, strict=True)]
    are_ids = all(
        each.discrete or (np.isinf(each.low) and count <= MOST_CATEGORIES)
        for each, count in zip(actions.dimensions, kinds, strict=True)
    )
    is_joint = action_type or (are_ids and len(found.taken) <= MOST_ACTIONS)
    return joint_space(actions, found.taken) if is_joint and found.taken else actions


def with_available_actions(observations: Space, actions: Space, found: Census | None) -> Space:
    """With the action that each column of availability is for. It refuses a log that took one."""
    if not (available := observations.available):
        return observations
    names = [observations.names[column] for column in available.columns]
    if not found or len(actions.dimensions) > 1:
        raise InputError(
            f"{listed(names)} would say which actions were available, but the actions are amounts. "
            "Make it part of the observation with `obs_keys`, in place of the `key`."
        )
    columns = actions.columns or actions
    is_worded = bool(actions.dimensions[0].labels)
    if available.is_flag:
        # Words have no order, so the forced one is the one that was logged beside a 0.
        forced = (cells for _, cells in found.beside_zeros if is_worded)
        own = [next(forced, None) or min(found.taken)]
    else:
        own = _by_word(names, columns, found) if is_worded else _by_number(names, found)
    for (column, cells), place in found.beside_zeros.items():
        if (cells == own[column]) != available.is_flag:
            rule = (
                f"A lone flag's 0 forces one action, '{label_of(columns, own[0])}'. If it means "
                "something else, give a column of 0 and 1 for each action."
            )
            raise InputError(
                f"The action '{label_of(columns, cells)}' was taken in {place}, where "
                f"'{names[column]}' says that it was not available. "
                + (rule if available.is_flag else "Correct the row, or the order of the columns.")
            )
    labels = tuple(label_of(columns, each) for each in own)
    return replace(observations, available=replace(available, actions=labels))


def _by_number(names: list[str], found: Census) -> list[Combination]:
    """By the number that ends each name, as in can_2 or mask[2], and otherwise in their order."""
    taken, endings = sorted(found.taken), [re.search(r"(\d+)\]?$", name) for name in names]
    numbers: list[Combination] = [(int(each[1]),) for each in endings if each]
    if len(set(numbers)) < len(names):
        numbers = [(place,) for place in range(len(names))]
    if len(names) == len(taken):  # the columns may count from 0 and the actions from 1
        return [taken[sorted(numbers).index(each)] for each in numbers]
    _require_all(names, [str(each[0]) for each in taken if each not in numbers])
    return numbers


def _by_word(names: list[str], columns: Space, found: Census) -> list[Combination]:
    """Each action's column is the shortest name that mentions it: can_call, not can_call_twice."""
    own: list[Combination] = [(name,) for name in names]  # an action that was never taken
    lacking, free = [], dict(enumerate(map(_words, names)))
    for cells in sorted(found.taken, key=lambda each: (-len(label_of(columns, each)), each)):
        words = _words(" ".join(map(str, cells)))
        if places := [place for place, name in free.items() if words in name]:
            own[place := min(places, key=lambda each: len(free[each]))] = cells
            del free[place]
        else:
            lacking.append(label_of(columns, cells))
    _require_all(names, lacking)
    return own


def _words(text: str) -> str:
    return "_" + folded(re.sub(r"[^\w%+]+", " ", text)) + "_"


def _require_all(names: list[str], lacking: list[str]) -> None:
    if lacking:
        raise InputError(
            f"Of {listed(names)}, none says whether the action {listed(lacking)} was available. "
            "Give a column for each action, with the action at the end of its name."
        )
