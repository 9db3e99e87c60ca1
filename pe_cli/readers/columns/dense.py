"""Dense columns, read a range of rows at a time and checked as they are read.

`needed` marks the rows that will be used. The others, such as padding, may hold anything.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Protocol

import numpy as np

from pe_cli.data.availability import FLAG_WORDS, flag_values
from pe_cli.data.gaps import Gaps
from pe_cli.data.matrices import LARGEST_NUMBER, Dense, FeatureMatrix, KHot
from pe_cli.data.schema import MISSING_LABEL
from pe_cli.readers.containers.nodes import Array, Node
from pe_cli.system.errors import InputError


class Column(Protocol):
    """Something with one entry a row."""

    @property
    def label(self) -> str: ...

    @property
    def rows(self) -> int: ...


class States(Column, Protocol):
    """A column of feature vectors or observations."""

    @property
    def width(self) -> int: ...

    @property
    def row_entries(self) -> float: ...

    def states(self, start: int, stop: int, needed: np.ndarray | None = None) -> FeatureMatrix: ...


class Numbers:
    if_missing = ""  # what else to do about a cell that holds no number

    def __init__(self, node: Node, takes_text: bool = False) -> None:
        if not isinstance(node, Array):
            raise InputError(f"{node.label} is a group. Store an array, or name one with `key`.")
        if node.dtype.kind not in "biuf":
            raise InputError(f"{node.label} holds {node.dtype}. Store it as real numbers.")
        if node.labels and not takes_text:
            raise InputError(
                f"{node.label} holds text such as '{node.labels[0]}'. Store real numbers."
            )
        self.array, self.label = node, node.label

    def refuse(self, bad: np.ndarray, values: np.ndarray, start: int, remedy: str) -> None:
        """Raise for the first entry that `bad` marks. Row 0 of both arrays is row `start`."""
        if bad.any():
            place = np.unravel_index(np.argmax(bad), bad.shape)
            row = start + int(place[0])
            text = self.array.written(row) if np.isnan(values[place]) else None
            shown = values[place] if text is None else f"'{text}'" if text else "no number"
            raise InputError(f"{self.label} holds {shown} in {self.array.place(row)}. {remedy}")

    def cleaned(
        self,
        values: np.ndarray,
        valid: np.ndarray,
        start: int,
        needed: np.ndarray | None,
        remedy: str,
    ) -> np.ndarray:
        """With zero for what is not valid, if no such row is needed."""
        bad = ~valid if needed is None else ~valid & needed.reshape(-1, *[1] * (valid.ndim - 1))
        self.refuse(bad, values, start, remedy)
        return np.where(valid, values, 0)

    def finite(self, values: np.ndarray, start: int, needed: np.ndarray | None) -> np.ndarray:
        values = np.ascontiguousarray(values, np.float64)
        if not values.size or -LARGEST_NUMBER <= values.min() <= values.max() <= LARGEST_NUMBER:
            return values
        remedy = f"It needs finite numbers within ±{LARGEST_NUMBER:g}: correct the row."
        remedy += self.if_missing * bool(np.isnan(values).any())
        return self.cleaned(values, np.abs(values) <= LARGEST_NUMBER, start, needed, remedy)


class Vector(Numbers):
    """One number a row, stored as (n,), (n, 1) or (1, n)."""

    noun = "value"

    def __init__(self, node: Node, takes_text: bool = False) -> None:
        super().__init__(node, takes_text)
        self.rows = self.array.size
        if sum(length > 1 for length in self.array.shape) > 1:
            raise InputError(f"{self.label} has shape {self.array.shape}. Store one number a row.")

    def stored(self, start: int, stop: int) -> np.ndarray:
        selection = tuple(slice(start, stop) if size > 1 else slice(1) for size in self.array.shape)
        return self.array.read(selection).ravel()[: stop - start]

    def read(self, start: int, stop: int, needed: np.ndarray | None = None) -> np.ndarray:
        return self.finite(self.stored(start, stop), start, needed)


class Rewards(Vector):
    if_missing = (
        " If the step earned nothing, write 0. If its outcome was never seen because the episode "
        "was lost, flag the row in a column, and name that with `key='censored=COLUMN'`."
    )

    def __init__(self, node: Node) -> None:
        """An event may be written as yes and no."""
        self.words = node.labels if isinstance(node, Array) else ()
        super().__init__(node, takes_text=all(each.lower() in FLAG_WORDS for each in self.words))

    def stored(self, start: int, stop: int) -> np.ndarray:
        return flag_values(super().stored(start, stop), self.words)


class Matrix(Numbers):
    """Several numbers a row. Column-major writers store the rows along the last axis."""

    def __init__(self, node: Node, rows_last: bool, takes_text: bool = False) -> None:
        super().__init__(node, takes_text)
        self.rows_last = rows_last
        shape = (self.array.shape[::-1] if rows_last else self.array.shape) or (1,)
        self.rows, self.row_shape = shape[0], shape[1:]
        self.width = self.row_entries = math.prod(self.row_shape)
        self.ids: np.ndarray | None = None
        self.may_have_gaps: np.ndarray | None = None  # for each column

    def number_labels(self, vocabulary: Sequence[str]) -> None:
        """Read each label as its place in `vocabulary`, or as −1."""
        places = {label: number for number, label in enumerate(vocabulary)}
        missing = places.get(MISSING_LABEL, np.nan)
        self.ids = np.array(
            [*(places.get(label, -1) for label in self.array.labels), missing], float
        )

    def require_text(self, vocabulary: Sequence[str]) -> None:
        if not self.array.labels and not self.gaps(0, self.rows).all():
            raise InputError(
                f"{self.label} holds numbers, where text such as '{vocabulary[-1]}' stands "
                "elsewhere. Store all alike."
            )

    def stored(self, start: int, stop: int) -> np.ndarray:
        if not self.array.shape:
            return self.array.read().reshape(1, 1)[start:stop]
        if self.rows_last:
            values = self.array.read(np.s_[..., start:stop]).T
        else:
            values = self.array.read(np.s_[start:stop])
        if self.ids is not None:
            values = self.ids[np.nan_to_num(values, nan=-1).astype(np.int64)]
        return values.reshape(stop - start, self.row_entries)

    def gaps(self, start: int, stop: int) -> np.ndarray:
        """The cells that hold nothing. One that holds something unreadable is no gap."""
        return self.gaps_in(self.stored(start, stop), start)

    def gaps_in(self, values: np.ndarray, start: int) -> np.ndarray:
        """The same, of rows that have been read already."""
        is_gap = np.isnan(values)
        for row in np.flatnonzero(is_gap.any(axis=1)).tolist() if self.array.has_misfits else ():
            is_gap[row] &= not self.array.written(start + row)
        return is_gap

    def read(self, start: int, stop: int, needed: np.ndarray | None = None) -> np.ndarray:
        """NaN is left only for the gaps of columns that may have some."""
        values = self.stored(start, stop)
        if self.may_have_gaps is None:
            return self.finite(values, start, needed)
        is_gap = self.gaps_in(values, start) & self.may_have_gaps
        values = self.finite(np.where(is_gap, 0, values), start, needed)
        return np.where(is_gap, np.nan, values)

    def states(self, start: int, stop: int, needed: np.ndarray | None = None) -> FeatureMatrix:
        return Dense(self.read(start, stop, needed))


class Indices(Matrix):
    """k-hot features."""

    def __init__(self, node: Node, rows_last: bool, n_features: int) -> None:
        super().__init__(node, rows_last)
        self.width = n_features

    def states(self, start: int, stop: int, needed: np.ndarray | None = None) -> KHot:
        values = self.stored(start, stop)
        if values.dtype.kind == "f" or values.min() < 0 or values.max() >= self.width:
            valid = (values >= 0) & (values < self.width) & (values == np.floor(values))
            remedy = (
                f"Indices must be whole numbers from 0 to {self.width - 1}: "
                "count from 0, or raise n_features."
            )
            values = self.cleaned(values, valid, start, needed, remedy)
        if values.dtype == np.int32:  # none is negative, so no copy is needed
            values = values.view(np.uint32)
        return KHot(np.ascontiguousarray(values, np.uint32), self.width)


class SideBySide:
    """The named parts of an observation or an action, as one matrix."""

    def __init__(self, parts: dict[str, Matrix]) -> None:
        self.parts = parts
        first, *others = parts.values()
        self.rows, self.label = first.rows, first.label
        self.width = self.row_entries = sum(part.width for part in parts.values())
        self.gaps = Gaps()
        for part in others:
            require_rows(part, (self.rows,), first)

    def allow(self, gaps: Gaps) -> None:
        """Rows are then read with their flags, which `width` does not count."""
        self.gaps, allowed = gaps, np.isin(np.arange(self.width), gaps.columns)
        for name, place in self.places().items():
            if allowed[place].any():
                self.parts[name].may_have_gaps = allowed[place]

    def unknown_rows(self, start: int, stop: int) -> np.ndarray:
        """Those with a gap where none is allowed, and nothing unreadable."""
        is_unknown, is_bad = np.zeros((2, stop - start), bool)
        for part in self.parts.values():
            values = part.stored(start, stop)
            is_gap = part.gaps_in(values, start)
            is_bad |= (np.isnan(values) & ~is_gap).any(axis=1)
            is_gap &= True if part.may_have_gaps is None else ~part.may_have_gaps
            is_unknown |= is_gap.any(axis=1) if part.array.in_table else is_gap.all(axis=1)
        return is_unknown & ~is_bad

    def places(self) -> dict[str, slice]:
        """The columns of each part."""
        edges = pairwise(accumulate((part.width for part in self.parts.values()), initial=0))
        return {name: slice(*edge) for name, edge in zip(self.parts, edges, strict=True)}

    def read(self, start: int, stop: int, needed: np.ndarray | None = None) -> np.ndarray:
        blocks = [part.read(start, stop, needed) for part in self.parts.values()]
        return self.gaps.flagged(blocks[0] if len(blocks) == 1 else np.hstack(blocks))

    def states(self, start: int, stop: int, needed: np.ndarray | None = None) -> Dense:
        return Dense(self.read(start, stop, needed))


def require_rows(column: Column, allowed: Sequence[int], other: Column) -> None:
    if column.rows not in allowed:
        raise InputError(
            f"{column.label} has {column.rows} rows, but {other.label} has {other.rows}. "
            "Store one row for each transition in both."
        )
