"""The names, kinds and labels of observations and actions."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Self, TypeAlias

import numpy as np

from pe_cli.data.availability import Availability, flag_values
from pe_cli.data.gaps import Gaps
from pe_cli.system.errors import InputError, listed

# Among words, a missing cell is one more label.
MISSING_LABEL = ""
# What None, NaN and pandas' NA become as text.
MISSING_TEXTS = ("None", "nan", "<NA>")
# In a column with more labels than this, new ones are to be expected. They get the id −1.
FEW_LABELS = 40
# An action's word or whole number in each of its columns.
Combination: TypeAlias = tuple[str | int, ...]


@dataclass(frozen=True)
class Dimension:
    """A discrete dimension holds ids from `low` to `high`, which have no order or distance."""

    name: str
    low: float = -math.inf
    high: float = math.inf
    discrete: bool = False
    labels: tuple[str, ...] = ()  # the text that each id stands for, if it was logged as text

    @classmethod
    def worded(cls, name: str, labels: tuple[str, ...]) -> Self:
        return cls(name, 0, len(labels) - 1, True, labels)


@dataclass(frozen=True)
class Space:
    """Observations or actions. A row holds each part's numbers in turn, then any gaps' flags."""

    parts: dict[str, tuple[int, ...]]  # each part's shape as logged, by its name
    dimensions: list[Dimension]
    dtypes: dict[str, str] = field(default_factory=dict)  # by part
    is_nested: bool = False  # the parts were a dictionary or a tuple, rather than columns
    # The parts as the file lists them, where pe sorted columns by name into another order.
    file_order: tuple[str, ...] | None = None
    are_ids: bool | None = None  # whether whole-number actions are discrete, if the user said
    gaps: Gaps = field(default_factory=Gaps)
    available: Availability | None = None  # of observations
    # Of one action that stands for several columns: those, and the cells of each of its labels.
    columns: "Space | None" = None
    combinations: tuple[Combination, ...] = ()

    def allowed(self, rows: np.ndarray, actions: Sequence[str]) -> np.ndarray:
        """For each row of observations, which of these actions are possible there. A simulated
        row's flags need not be exactly 0 or 1, and if it allows nothing, its highest counts."""
        if not (available := self.available) or not available.actions:
            return np.ones((len(rows), len(actions)), bool)
        flags = np.column_stack(
            [flag_values(rows[:, at], self.dimensions[at].labels) for at in available.columns]
        )
        if available.is_flag:
            return (flags > 0.5) | (np.array(actions) == available.actions[0])
        places = {action: place for place, action in enumerate(available.actions)}
        flags = np.nan_to_num(flags)[:, [places.get(each, 0) for each in actions]]
        flags = np.where([each in places for each in actions], flags, -np.inf)
        return (flags > 0.5) | (np.arange(len(actions)) == flags.argmax(axis=1)[:, None])

    def with_gaps(self, gaps: Gaps, worded: Iterable[int]) -> Self:
        """`worded` are the columns of words that have gaps too."""
        dimensions = list(self.dimensions)
        for column in worded:
            labels = (MISSING_LABEL, *dimensions[column].labels)
            dimensions[column] = replace(dimensions[column], high=len(labels) - 1, labels=labels)
        flags = (Dimension(f"{self.names[each]} is missing", 0, 1, True) for each in gaps.columns)
        floats = {
            name: "float64"
            for name, place in self.places.items()
            if any(place.start <= column < place.stop for column in gaps.columns)
        }
        return replace(
            self, dimensions=[*dimensions, *flags], dtypes=self.dtypes | floats, gaps=gaps
        )

    @property
    def logged_width(self) -> int:
        return len(self.dimensions) - len(self.gaps)

    @property
    def names(self) -> list[str]:
        return [dimension.name for dimension in self.dimensions]

    @property
    def vocabulary(self) -> dict[str, tuple[str, ...]]:
        return {each.name: each.labels for each in self.dimensions if each.labels}

    @property
    def has_names(self) -> bool:
        """Otherwise it is one array, whose columns are known only by position."""
        return "" not in self.parts

    @cached_property
    def places(self) -> dict[str, slice]:
        """Where each part lies in a row."""
        places, start = {}, 0
        for name, shape in self.parts.items():
            places[name] = slice(start, start := start + math.prod(shape))
        return places

    def labels_of(self, part: str) -> tuple[str, ...]:
        return self.dimensions[self.places[part].start].labels

    def by_part(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """A new copy of some rows, with each part's own shape, type and labels."""
        parts, rows = {}, self.gaps.as_logged(rows)
        for name, shape in self.parts.items():
            values = rows[:, self.places[name]].reshape(len(rows), *shape)
            if labels := self.labels_of(name):
                parts[name] = np.array(labels)[values.astype(np.int64)]
            else:
                parts[name] = values.astype(self.dtypes.get(name, "float64"))
        return parts

    def joined(self, parts: dict[str, np.ndarray]) -> Any:
        """The parts as they were logged: one array, a dictionary or a tuple. Those that were
        appended only to say which actions are available are left out."""
        appended = self.available.appended if self.available else ()
        parts = {name: values for name, values in parts.items() if name not in appended}
        if not self.is_nested and len(parts) == 1:
            return next(iter(parts.values()))
        if not self.is_nested and not any(map(self.labels_of, parts)):
            return np.column_stack([each.reshape(len(each), -1) for each in parts.values()])
        nested: dict[str, Any] = {}
        for name, values in parts.items():
            *groups, leaf = name.split("/")
            reduce(lambda level, group: level.setdefault(group, {}), groups, nested)[leaf] = values
        return (
            tuple(nested.values()) if all(name.startswith("_index_") for name in nested) else nested
        )

    def shaped(self, rows: np.ndarray) -> Any:
        """A new copy of some rows, in the form in which they were logged."""
        return self.joined(self.by_part(rows))

    def has_unknown_label(self, rows: np.ndarray) -> np.ndarray:
        """For each row. Readers give a label that is not in the vocabulary the id −1."""
        worded = [place for place, each in enumerate(self.dimensions) if each.labels]
        return np.any(rows[:, worded] < 0, axis=1)

    def sources_in(self, other: "Space", who: str) -> list[str]:
        """The parts of `other` that make up this space, in this space's order.

        This is where two spaces are compared. `who` was trained on this one. Parts are matched by
        name. They go by position only if one side has no names, and the other has only one order.
        """
        if self.has_names and other.has_names:
            sources = [self._source(name, other.parts, who) for name in self.parts]
            sizes = [
                (math.prod(self.parts[name]), math.prod(other.parts[source]))
                for name, source in zip(self.parts, sources, strict=True)
            ]
        else:
            self._require_one_order(who)
            if other.file_order:
                raise other.order_error(f"{who} was trained on columns with no names")
            sources, sizes = list(other.parts), [(self.logged_width, other.logged_width)]
        if any(mine != theirs for mine, theirs in sizes):
            raise InputError(
                f"{who} needs {self.logged_width} numbers in an observation "
                f"({listed(self.names, 6)}), but the data has width {other.logged_width} "
                f"({listed(other.names, 6)}). Give states of the kind that it was trained on, or "
                "`row_axis` if they are transposed."
            )
        alike = (each for source in sources for each in other.dimensions[other.places[source]])
        for mine, theirs in zip(self.dimensions[: self.logged_width], alike, strict=True):
            if bool(mine.labels) != bool(theirs.labels):
                kinds = [listed(each.labels, 4) or "numbers" for each in (mine, theirs)]
                raise InputError(
                    f"{who} was trained on {kinds[0]} in '{mine.name}', but the data has "
                    f"{kinds[1]} there. Write it as it was in training."
                )
        return sources

    def translated(self, rows: np.ndarray, other: "Space", who: str) -> np.ndarray:
        """Rows of `other`, with this space's order of columns and its ids for labels."""
        columns = np.r_[tuple(other.places[source] for source in self.sources_in(other, who))]
        rows = other.gaps.as_logged(rows)[:, columns].astype(np.float64)
        for place, column in enumerate(columns):
            mine = self.dimensions[place]
            if (labels := other.dimensions[column].labels) != mine.labels:
                rows[:, place] = _ids(np.array(labels)[rows[:, place].astype(int)], mine, who)
        return self._flagged(rows, who)

    def rows_of(self, observations: Any, who: str) -> tuple[np.ndarray, bool]:
        """Flat rows from a caller's array, tuple, mapping or frame, and whether they stand for one
        observation rather than a batch."""
        try:
            parts, is_one = self._parts_of(observations, who)
            if isinstance(parts, np.ndarray):
                return self._flagged(parts, who), is_one
            pieces = []
            for name, values in zip(self.parts, parts, strict=True):
                first, size = self.dimensions[self.places[name].start], math.prod(self.parts[name])
                values = _ids(values, first, who) if first.labels else values.astype(np.float64)
                pieces.append(values.reshape(1 if is_one else len(values), size))
            return self._flagged(np.hstack(pieces), who), is_one
        except InputError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{who} takes observations with the parts and shapes {self.parts}, which these "
                f"do not fit ({error})."
            ) from None

    def order_error(self, cause: str, setting: str = "obs_keys='") -> InputError:
        """For something that goes by position, where `file_order` leaves two readings. `setting`
        is the start of the one that lists the columns."""
        filed, by_name = (
            f"`{setting}{','.join(each)}'`" for each in (self.file_order or (), self.parts)
        )
        return InputError(
            f"{cause}, and the columns have two orders. Pass {filed} for the order in the file, or "
            f"{by_name} for the order by name."
        )

    def _parts_of(self, given: Any, who: str) -> tuple[np.ndarray | list[np.ndarray], bool]:
        """An array for each part, or else flat rows of numbers."""
        first = next(iter(self.parts.values()))
        if self.has_names and (named := _by_name(given)) is not None:
            parts = [np.asarray(named[self._source(name, named, who)]) for name in self.parts]
            return parts, parts[0].ndim <= len(first)
        self._require_one_order(who)
        if isinstance(given, tuple) and len(self.parts) == len(given) > 1:
            return list(map(np.asarray, given)), np.ndim(given[0]) <= len(first)
        width, is_worded = self.logged_width, any(each.labels for each in self.dimensions)
        values = np.asarray(given, object if is_worded else np.float64)
        is_one = values.shape in (first if len(self.parts) == 1 else (width,), ())
        rows = values.reshape(1 if is_one else len(values), width)
        return [rows[:, place] for place in self.places.values()] if is_worded else rows, is_one

    def _flagged(self, logged: np.ndarray, who: str) -> np.ndarray:
        rows = self.gaps.flagged(logged)
        if np.isnan(rows).any():
            name = self.names[int(np.isnan(rows).any(axis=0).argmax())]
            raise InputError(
                f"{who} never saw '{name}' missing, so it has no answer for a row without it. Fill "
                "it in, or train on logs that have such gaps."
            )
        return rows

    def _require_one_order(self, who: str) -> None:
        if self.file_order:
            raise InputError(
                f"{who} was trained on the columns {listed(self.parts)}, which its file listed as "
                f"{listed(self.file_order)}, so an array could be in either order. Give the "
                "columns by name, in a table, a frame or a mapping, or train it with `obs_keys`."
            )

    def _source(self, part: str, names: Iterable[str], who: str) -> str:
        if (source := matching(part, names)) is None:
            raise InputError(
                f"{who} was trained on {listed(self.parts)}, but these observations have "
                f"{listed(names)}, and no '{part}'. Give it the columns that it was trained on."
            )
        return source


@dataclass(frozen=True)
class Schema:
    """What a log's rows mean. It is saved with every model and policy."""

    observations: Space | None = None  # None for stored features
    actions: Space | None = None

    def record(self) -> dict[str, Any]:
        """Plain values, for JSON."""
        return asdict(self)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        return cls(**{role: space and _space_from(space) for role, space in record.items()})


def matching(name: str, names: Iterable[str]) -> str | None:
    """The name itself, or the only one that differs from it just in case and separators."""
    if name in names:
        return name
    alike = [each for each in names if folded(each) == folded(name)]
    return alike[0] if len(alike) == 1 else None


def folded(name: str) -> str:
    return "_".join(name.casefold().replace("_", " ").split())


def _by_name(given: Any) -> dict[str, Any] | None:
    """The members of a mapping, a record array, a frame or a frame's row, by their paths."""
    if isinstance(given, np.ndarray | np.void):
        names = given.dtype.names
    elif isinstance(given, Mapping):
        names = tuple(given)
    else:
        names = getattr(given, "columns", given.keys() if hasattr(given, "keys") else None)
    if names is None or not all(isinstance(name, str) for name in names):
        return None
    members: dict[str, Any] = {}
    for name in names:
        inner = _by_name(given[name]) if isinstance(given[name], Mapping) else None
        members |= {f"{name}/{k}": v for k, v in inner.items()} if inner else {name: given[name]}
    return members


def _ids(words: np.ndarray, dimension: Dimension, who: str) -> np.ndarray:
    distinct, places = np.unique(words.astype(str), return_inverse=True)
    ids = {label: number for number, label in enumerate(dimension.labels)}
    if MISSING_LABEL in ids:
        ids = dict.fromkeys(MISSING_TEXTS, ids[MISSING_LABEL]) | ids
    unknown = [f"'{word}'" for word in distinct.tolist() if word not in ids]
    if unknown and len(dimension.labels) <= FEW_LABELS:
        raise InputError(
            f"{who} never saw {listed(unknown)} in '{dimension.name}'. It knows "
            f"{listed(dimension.labels)}."
        )
    return np.array([ids.get(word, -1) for word in distinct.tolist()], float)[places].reshape(
        words.shape
    )


def _space_from(record: dict[str, Any]) -> Space:
    space = Space(**record)
    return replace(
        space,
        parts={name: tuple(shape) for name, shape in space.parts.items()},
        dimensions=[
            Dimension(**each | {"labels": tuple(each["labels"])}) for each in record["dimensions"]
        ],
        file_order=space.file_order and tuple(space.file_order),
        gaps=Gaps(**_with_tuples(record.get("gaps", {}))),
        available=space.available and Availability(**_with_tuples(record["available"])),
        columns=space.columns and _space_from(record["columns"]),
        combinations=tuple(map(tuple, space.combinations)),
    )


def _with_tuples(record: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(each) for name, each in record.items()}
