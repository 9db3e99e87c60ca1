"""The rows that a log's flag columns mark."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pe_cli.data.availability import FLAG_WORDS
from pe_cli.data.row_sets import union
from pe_cli.readers.columns.dense import Vector, require_rows
from pe_cli.readers.columns.log import Log
from pe_cli.readers.containers.nodes import Array, plain
from pe_cli.readers.formats.layout import no_rows
from pe_cli.readers.formats.names import HINTS
from pe_cli.system.errors import InputError

BLOCK_ROWS = 1 << 22
FIRST_STEP, MIDDLE_STEP, LAST_STEP = 0, 1, 2
STEP_TYPE_WORDS = {
    "first": FIRST_STEP,
    "mid": MIDDLE_STEP,
    "middle": MIDDLE_STEP,
    "last": LAST_STEP,
}
WORDS = {"step_type": STEP_TYPE_WORDS, "censored": FLAG_WORDS | {"censored": 1, "uncensored": 0}}
# A column called discount that is ever below this, but not zero, holds prices.
LEAST_DISCOUNT = 0.5


@dataclass(frozen=True)
class Mark:
    """The rows in which a column has some value."""

    column: Vector
    rows: np.ndarray
    unreadable: np.ndarray  # the rows that hold no flag at all
    is_keyed: bool  # the user gave the column its role

    @property
    def name(self) -> str:
        return self.column.array.name


def rows_of(mark: Mark | None) -> np.ndarray:
    return mark.rows if mark else no_rows()


@dataclass(frozen=True)
class Marks:
    """None stands for a kind of mark that no column gives."""

    terminals: Mark | None  # true ends
    timeouts: Mark | None
    dones: tuple[Mark, ...]  # ends of either kind
    is_first: Mark | None
    is_last: Mark | None  # rows that only hold a final state
    last_rows: Mark | None
    not_dones: Mark | None  # these three mark their column's zeros
    masks: Mark | None
    invalid: Mark | None
    censored: Mark | None  # steps whose outcome was never seen
    suspects: tuple[tuple[str, Mark], ...]  # columns whose names hint at a role

    @classmethod
    def of(cls, log: Log, keyed: frozenset[str]) -> Self:
        def every(role: str, value: int = 1) -> list[Mark]:
            found = (
                _mark(log, each, role, value, role in keyed) for each in log.layout.arrays(role)
            )
            return list(filter(None, found))

        def one(role: str, value: int = 1) -> Mark | None:
            return _agreed(every(role, value), role)

        return cls(
            one("terminals"),
            one("timeouts"),
            tuple(every("dones")),
            one("step_type", FIRST_STEP) or one("is_first") or one("resets"),
            one("step_type", LAST_STEP) or one("is_last"),
            one("last_rows"),
            one("not_dones", 0),
            one("masks", 0),
            one("valid", 0),
            one("censored"),
            tuple((role, each) for role in HINTS for each in every(f"maybe_{role}")),
        )

    @cached_property
    def ends(self) -> np.ndarray:
        marks = self.terminals, self.timeouts, *self.dones, self.censored
        return union(no_rows(), *map(rows_of, marks))

    @property
    def has_timeouts(self) -> bool:
        """A column that is never set may be one that nothing filled in."""
        return bool(len(rows_of(self.timeouts)))

    @property
    def used(self) -> list[Mark]:
        ends = self.terminals, self.timeouts, *self.dones, self.last_rows, self.censored
        return list(filter(None, (*ends, self.is_first, self.is_last, self.masks, self.invalid)))

    def with_ends(self, moved: Callable[[np.ndarray], np.ndarray]) -> Self:
        def move(mark: Mark) -> Mark:
            return replace(mark, rows=moved(mark.rows))

        terminals, timeouts = (each and move(each) for each in (self.terminals, self.timeouts))
        dones = tuple(map(move, self.dones))
        return replace(self, terminals=terminals, timeouts=timeouts, dones=dones)


def _agreed(marks: list[Mark], role: str) -> Mark | None:
    for other in marks[1:]:
        if not np.array_equal(marks[0].rows, other.rows):
            raise InputError(
                f"{other.column.array.file}: '{marks[0].name}' and '{other.name}' could both be "
                f"the {role}, but they differ. Name the right one, as in "
                f"`key='{role}={marks[0].name}'`."
            )
    return marks[0] if marks else None


def _mark(log: Log, array: Array, role: str, value: int, is_keyed: bool) -> Mark | None:
    """None for a column that only shares the role's name."""
    column = Vector(array, takes_text=True)
    require_rows(column, (log.rows,), log.leader)
    words = WORDS.get(role.removeprefix("maybe_"), FLAG_WORDS)
    meanings = [words.get(label.lower().split(".")[-1], np.nan) for label in array.labels]
    rows, unreadable, has_zeros = [no_rows()], [no_rows()], False
    for start in range(0, log.rows, BLOCK_ROWS):
        values = column.stored(start, min(start + BLOCK_ROWS, log.rows))
        if meanings:
            values = np.append(meanings, np.nan)[np.nan_to_num(values, nan=-1).astype(np.int64)]
        rows.append(start + np.flatnonzero(values == value))
        if values.dtype == bool:
            continue
        has_zeros |= (values == 0).any()
        is_flag = (values == 0) | (values == 1) | (role == "step_type" and values == LAST_STEP)
        if role == "not_dones":
            is_price = (values > 1) | ((values > 0) & (values < LEAST_DISCOUNT))
            if is_price.any() and array.in_table and not is_keyed:
                return None
            is_flag |= (values > 0) & (values < 1)
        unreadable.append(start + np.flatnonzero(~is_flag))
    # A discount that is never zero says nothing of ends, unless a step type gives it that job.
    is_idle = role == "not_dones" and not is_keyed and not sum(map(len, rows))
    if (
        is_idle
        and "discount" in plain(array.name)
        and not log.layout.arrays("step_type", "is_last")
    ):
        return None
    bad = np.concatenate(unreadable)
    # A spreadsheet may mark the ends, and leave every other cell blank.
    is_sparse = value == 1 and not has_zeros and not meanings
    if is_sparse and all(array.written(row) == "" for row in bad.tolist()):
        bad = no_rows()
    return Mark(column, np.concatenate(rows), bad, is_keyed)
