"""What every container looks like from inside: a tree of named groups and arrays."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from pe_cli.system.errors import InputError, listed

DEEPEST = 32


@lru_cache(1 << 16)
def plain(name: str) -> str:
    """A name without its letter case and its choice of separators."""
    return re.sub(r"[\s.-]+", "_", name.strip().lower())


def natural(name: str) -> str:
    """A sort key that puts obs_2 before obs_10."""
    pieces = re.split(r"(\d+)", name)
    pieces[1::2] = [digits.zfill(20) for digits in pieces[1::2]]
    return "".join(pieces)


class Node:
    in_table = False
    needs_open_file = False

    def __init__(self, file: str, name: str) -> None:
        self.file, self.name = file, name

    @property
    def noun(self) -> str:
        return "column" if self.in_table else "dataset"

    @property
    def label(self) -> str:
        return f"{self.file}: {self.noun} '{self.name}'"

    def attribute(self, name: str) -> Any:
        """In any letter case, or None."""
        return None


class Array(Node, ABC):
    label_order: tuple[str, ...] = ()  # of an ordered category
    has_lost_order = False  # it was one, but its file keeps only the numbers
    tick: float | None = None  # the seconds in one unit, if its numbers are times since 1970

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def dtype(self) -> np.dtype: ...

    @abstractmethod
    def read(self, selection: Any = ()) -> np.ndarray:
        """A new array, for slices as NumPy takes them."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def labels(self) -> tuple[str, ...]:
        """The texts that its numbers stand for, if it was stored as text."""
        return ()

    @property
    def is_bitfield(self) -> bool:
        return False

    def place(self, row: int) -> str:
        """Where the user will find a row."""
        return f"row {row}"

    def written(self, row: int) -> str | None:
        """What a cell held that could not be read as a number, and so reads as NaN."""
        return None

    @property
    def has_misfits(self) -> bool:
        """Whether any cell held something that could not be read."""
        return False

    def want(self, use: Any) -> None:
        """It will be read. A table then parses all such columns in one pass."""

    def require_written(self) -> None:
        """Refuse rows that have no storage."""


class View(Array, ABC):
    """The numbers of another array, kept elsewhere or in another order."""

    def __init__(self, origin: Array, row_of: Callable[[int], int] = int) -> None:
        super().__init__(origin.file, origin.name)
        self.origin, self.row_of = origin, row_of
        self.in_table, self.label_order, self.tick = (
            origin.in_table,
            origin.label_order,
            origin.tick,
        )
        self.has_lost_order = origin.has_lost_order

    @property
    def labels(self) -> tuple[str, ...]:
        return self.origin.labels

    def place(self, row: int) -> str:
        return self.origin.place(self.row_of(row))

    def written(self, row: int) -> str | None:
        return self.origin.written(self.row_of(row))

    @property
    def has_misfits(self) -> bool:
        return self.origin.has_misfits


class Whole(Array):
    """An array whose numbers are all held at once."""

    values: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def read(self, selection: Any = ()) -> np.ndarray:
        return np.array(self.values[selection])


class InMemory(Whole):
    def __init__(self, file: str, name: str, values: np.ndarray) -> None:
        super().__init__(file, name)
        self.values = values


class SparseInMemory(Node):
    def __init__(self, file: str, name: str, matrix: Any) -> None:
        super().__init__(file, name)
        self.matrix = sparse.csr_array(matrix)


class Group(Node, ABC):
    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def child(self, name: str) -> Node:
        """A member that `names` lists."""

    @cached_property
    def plain_names(self) -> dict[str, str]:
        """Each name by its plain form. One that is plain already wins."""
        names = self.names()
        return {plain(name): name for name in (*names, *(n for n in names if n == plain(n)))}

    def has(self, name: str) -> bool:
        return name in self.names()

    def find(self, path: str) -> Node | None:
        """The node at `path`, in any letter case."""
        if "/" not in path and plain(path) not in self.plain_names:
            return None
        for name in (path, path.strip("/").split("/", 1)[0]) if "/" in path else (path,):
            if stored := name if name and self.has(name) else self.plain_names.get(plain(name)):
                node, rest = self.child(stored), path.strip("/")[len(name) + 1 :]
                return node if not rest else node.find(rest) if isinstance(node, Group) else None
        return None

    def values_at(self, path: str) -> np.ndarray | None:
        """All of a small array at once, or None if there is none."""
        node = self.find(path)
        if not isinstance(node, Array):
            return None
        node.require_written()
        return node.read()

    def leaves(self, path: str = "") -> Iterator[tuple[str, Node]]:
        """By path, in an order that does not depend on how the container lists them."""
        if path.count("/") > DEEPEST:
            raise InputError(f"{self.label} contains itself. Remove the link.")
        for name in sorted(self.names(), key=natural):
            node, inner = self.child(name), f"{path}/{name}".lstrip("/")
            yield from node.leaves(inner) if isinstance(node, Group) else [(inner, node)]

    def listing(self) -> str:
        return f"It holds: {listed(self.names(), 24) or 'nothing'}."


class Members(Group):
    """A group whose members are given, or are made by functions when first asked for."""

    def __init__(
        self, file: str, name: str, members: Mapping[str, Any], in_table: bool = False
    ) -> None:
        super().__init__(file, name)
        self.members, self.in_table = dict(members), in_table

    def names(self) -> list[str]:
        return list(self.members)

    def has(self, name: str) -> bool:
        return name in self.members

    def child(self, name: str) -> Node:
        if not isinstance(self.members[name], Node):
            self.members[name] = self.members[name]()
        return self.members[name]


def node_of(values: np.ndarray, file: str, name: str) -> Node:
    """A column of dictionaries is a group, with a member for each key."""
    cells = values if values.dtype == object and values.ndim == 1 else ()
    if not isinstance(next((cell for cell in cells if cell is not None), None), Mapping):
        return InMemory(file, name, values)
    rows = [cell if isinstance(cell, Mapping) else {} for cell in cells]
    members = {
        str(key): node_of(
            np.fromiter((row.get(key) for row in rows), object), file, f"{name}/{key}"
        )
        for key in dict.fromkeys(key for row in rows for key in row)
    }
    return Members(file, name, members)


def numbered(names: list[str], prefix: str) -> list[str]:
    """The names `<prefix><number>`, by number rather than alphabetically."""
    matches = filter(re.compile(re.escape(prefix) + r"\d+").fullmatch, names)
    return sorted(matches, key=lambda name: int(name[len(prefix) :]))


def to_number(value: Any, label: str) -> float:
    """One number, however it was boxed: attribute or dataset, (1, 1) array, text, or a column
    that repeats it."""
    if isinstance(value, Array):
        value = np.unique(value.read(np.s_[:1000] if value.shape else ()))
    try:
        (item,) = np.ravel(value) if isinstance(value, np.ndarray) else (value,)
        # Through its shortest decimal, so that 0.95 saved as float32 is 0.95.
        return float(str(item) if isinstance(item, np.floating) else item)
    except (TypeError, ValueError):
        raise InputError(f"{label} is {value!r}. Store it as one number.") from None


def count_in(group: Group, *names: str) -> int | None:
    """The first of these attributes or single-number datasets that holds a count."""
    for name in names:
        value = group.attribute(name)
        if value is None and isinstance(node := group.find(name), Array) and not node.in_table:
            value = node.read() if node.size == 1 else None
        value = np.ravel(value)
        if value.size == 1 and value.dtype.kind in "biuf" and value[0] >= 0 and value[0] % 1 == 0:
            return int(value[0])
    return None
