"""The columns that say which environment, episode and step a row belongs to."""

import re
from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property

import numpy as np

from pe_cli.data.row_sets import union, without
from pe_cli.readers.columns.dense import Vector
from pe_cli.readers.containers.nodes import Array, natural
from pe_cli.readers.episodes import times
from pe_cli.readers.formats.layout import Layout, no_rows
from pe_cli.system.errors import InputError

BLOCK_ROWS = 1 << 20


class Ids(Vector):
    """Numbers, or the codes of labels."""

    def __init__(self, array: Array) -> None:
        super().__init__(array, takes_text=True)

    def ids(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        values = self.stored(start, self.rows if stop is None else stop)
        if values.dtype.kind == "f":
            self.refuse(np.isnan(values), values, start, "Every row needs one: fill it in.")
        return values if values.dtype.kind == "f" and not self.labels else values.astype(np.int64)

    def at(self, rows: np.ndarray) -> np.ndarray:
        """Of some sorted rows."""
        edges = np.searchsorted(rows, np.arange(0, self.rows + BLOCK_ROWS, BLOCK_ROWS))
        blocks = zip(self._blocks(), edges, edges[1:], strict=False)
        found = [ids[rows[first:last] - start] for (start, ids), first, last in blocks]
        return np.concatenate(found)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return self.array.labels

    @cached_property
    def changes(self) -> np.ndarray:
        """The rows that differ from the one before."""
        return self._rows_where(lambda rises: rises != 0)

    @cached_property
    def falls(self) -> np.ndarray:
        """The rows that are no higher than the one before."""
        return self._rows_where(lambda rises: rises <= 0)

    @cached_property
    def leaps(self) -> np.ndarray:
        """The rows that do not count on by one."""
        return self._rows_where(lambda rises: rises != 1)

    def sortable(self) -> np.ndarray:
        """For every row, a number that puts ep2 before ep10."""
        if not self.labels:
            return self.ids()
        try:
            order = np.argsort(np.fromiter(map(int, self.labels), np.uint64), kind="stable")
        except (ValueError, OverflowError):
            keys = list(map(natural, self.labels))
            order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
        return np.argsort(order)[self.ids()]

    def _rows_where(self, test: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        found = (start + 1 + np.flatnonzero(test(np.diff(ids))) for start, ids in self._blocks())
        return np.concatenate(list(found))

    def _blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each ends with the first row of the next."""
        for start in range(0, self.rows, BLOCK_ROWS):
            yield start, self.ids(start, min(start + BLOCK_ROWS + 1, self.rows))


class Keys:
    def __init__(self, layout: Layout, time_format: str | None = None) -> None:
        self.time_format = time_format
        self.envs, self.episodes, self.steps = (
            list(map(Ids, layout.arrays(*roles)))
            for roles in (["env"], ["episode"], ["step", "date", "time"])
        )
        self.names = self.envs + self.episodes
        # Where the layout delimits episodes, or adds rows for last states, steps say no more.
        is_settled = layout.breaks is not None or len(layout.finals)
        self.has_step_role = bool(layout.array("step")) and not is_settled

    @cached_property
    def runs(self) -> np.ndarray:
        """The rows that begin a run of one environment and episode."""
        return union(0, *(each.changes for each in self.names))

    @cached_property
    def counter(self) -> Ids | None:
        """The column of steps, if it is one column of numbers."""
        is_plain = self.has_step_role and len(self.steps) == 1 and not self.steps[0].labels
        return self.steps[0] if is_plain and not self.steps[0].array.label_order else None

    @cached_property
    def first_step(self) -> float | None:
        """The step that several episodes count from. Other clocks do not show where they begin."""
        if not self.counter:
            return None
        # A clock that each environment starts once runs across its episodes.
        falls = without(self.counter.falls, union(0, *(env.changes for env in self.envs)))
        firsts = self.counter.at(union(0, falls))
        least = firsts.min()
        is_start = least in (0, 1) or (not self.episodes and (firsts == least).all())
        return least.item() if is_start and np.count_nonzero(firsts == least) > 1 else None

    @cached_property
    def restarts(self) -> np.ndarray:
        return no_rows() if self.first_step is None else self.steps[0].falls

    @cached_property
    def name_numbers(self) -> list[np.ndarray]:
        return [each.sortable() for each in self.names]

    @cached_property
    def step_readings(self) -> list[list[times.Times]]:
        """For each column of steps, each way to put its rows on a clock. Words have none."""
        return [self._readings(each) for each in self.steps]

    @cached_property
    def order(self) -> np.ndarray:
        return self.order_by_reading(0)

    def by_runs(self) -> "Keys":
        """With each run of one id as an episode of its own."""
        apart = copy(self)
        vars(apart).pop("order", None)
        apart.name_numbers = [np.searchsorted(self.runs, np.arange(self.steps[0].rows), "right")]
        return apart

    def order_by_reading(self, reading: int) -> np.ndarray:
        """By environment, episode and step. Steps that are words keep the file's order."""
        readings = self.step_readings if self.episodes else []
        chosen = (each[reading % len(each)] for each in readings if each)
        clocks = [each.ticks for each in sorted(chosen, key=lambda each: each.is_time_of_day)]
        return np.lexsort([*self.name_numbers, *clocks][::-1])

    def _readings(self, steps: Ids) -> list[times.Times]:
        labels, order = steps.labels, steps.array.label_order
        if not labels and steps.array.tick:
            return [times.since_1970(steps.ids(), steps.array.tick)]
        if not labels and order:  # ordered categories of numbers, such as months from November on
            numbers = np.array(order, float)
            places = np.argsort(numbers)[np.searchsorted(np.sort(numbers), steps.ids())]
            return [times.Times(places, is_absolute=True)]
        if not labels:
            return [times.Times(steps.ids())]
        if order and set(labels) <= set(order):
            ranks = {label: place for place, label in enumerate(order)}
            found = [times.Times(np.array([ranks[label] for label in labels]), is_absolute=True)]
        elif not (found := self._written_times(steps)) and _are_numbered(labels):
            return [times.Times(steps.sortable())]
        return [each._replace(ticks=each.ticks[steps.ids()]) for each in found]

    def _written_times(self, steps: Ids) -> list[times.Times]:
        """Beside a column of dates, one of times of day needs no format."""
        found = times.readings(steps.labels)
        if not self.time_format or (len(self.steps) > 1 and found and found[0].is_time_of_day):
            return found
        try:
            return [times.in_format(steps.labels, self.time_format)]
        except ValueError as error:
            raise InputError(f"{steps.label}: {error}. Correct `time_format`.") from None


def _are_numbered(labels: tuple[str, ...]) -> bool:
    """As in visit 1 and visit 2, or 2026-W05 and 2027-W01."""
    (pattern, *others) = {re.sub(r"\d+", "0", label.lower()) for label in labels}
    is_year_first = all(re.match(r"\d{4}\D", label) for label in labels)
    is_plain = re.fullmatch(r"[^0-]*0[^0]*|[^0]*\w-0", pattern)  # not -1, and not 1.5
    return not others and bool(is_plain or (is_year_first and pattern.count("0") == 2))
