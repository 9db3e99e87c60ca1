"""Dense datasets, read a range of rows at a time and checked as they are read."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import h5py
import numpy as np

from pe_cli.data import hdf5
from pe_cli.data.matrices import KHot
from pe_cli.errors import InputError

# Fourth powers of features must stay finite.
LARGEST_NUMBER = 1e60


class Column(Protocol):
    """Something with one entry a row."""

    @property
    def label(self) -> str: ...

    @property
    def rows(self) -> int: ...

    def read(self, start: int, stop: int) -> Any: ...


class States(Column, Protocol):
    """A column of feature vectors or observations."""

    @property
    def width(self) -> int: ...

    @property
    def row_entries(self) -> float: ...

    def is_written(self) -> bool: ...


def refuse_rows(bad: np.ndarray, values: np.ndarray, label: str, start: int, remedy: str) -> None:
    """Raise for the first entry that `bad` marks. Row 0 of both arrays is row `start`."""
    if bad.any():
        place = np.unravel_index(np.argmax(bad), bad.shape)
        raise InputError(f"{label} holds {values[place]} in row {start + place[0]}. {remedy}")


def finite(values: np.ndarray, label: str, start: int) -> np.ndarray:
    values = np.ascontiguousarray(values, np.float64)
    if values.size and not -LARGEST_NUMBER <= values.min() <= values.max() <= LARGEST_NUMBER:
        remedy = f"Numbers must be finite and within ±{LARGEST_NUMBER:g}: fix or remove the row."
        refuse_rows(~(np.abs(values) <= LARGEST_NUMBER), values, label, start, remedy)
    return values


def numeric(node: hdf5.Node) -> h5py.Dataset:
    if not isinstance(node, h5py.Dataset):
        raise InputError(f"{hdf5.where(node)} is a group. Store an array, or name one with --key.")
    if node.dtype.kind not in "biuf" or node.shape is None:
        raise InputError(f"{hdf5.where(node)} holds {node.dtype}. Store it as real numbers.")
    return node


class Vector:
    """One number a row, stored as (n,), (n, 1) or (1, n)."""

    def __init__(self, node: hdf5.Node) -> None:
        self.dataset = numeric(node)
        self.rows = math.prod(node.shape)
        if sum(length > 1 for length in node.shape) > 1:
            raise InputError(f"{self.label} has shape {node.shape}. Store one number a row.")

    @property
    def label(self) -> str:
        return hdf5.where(self.dataset)

    def stored(self, start: int, stop: int) -> np.ndarray:
        selection = tuple(
            slice(start, stop) if size > 1 else slice(1) for size in self.dataset.shape
        )
        return hdf5.read(self.dataset, selection).ravel()[: stop - start]

    def read(self, start: int, stop: int) -> np.ndarray:
        return finite(self.stored(start, stop), self.label, start)


class Flags(Vector):
    def read(self, start: int, stop: int) -> np.ndarray:
        values = self.stored(start, stop)
        if values.dtype != bool:
            remedy = "A flag must be 0 or 1."
            refuse_rows((values != 0) & (values != 1), values, self.label, start, remedy)
        return values != 0


class Shifted:
    """`rows` rows of another column, from its row `offset` on."""

    def __init__(self, column: Column, offset: int, rows: int) -> None:
        self.column, self.offset, self.rows = column, offset, rows

    @property
    def label(self) -> str:
        return self.column.label

    def read(self, start: int, stop: int) -> Any:
        return self.column.read(start + self.offset, stop + self.offset)


class Matrix:
    """Several numbers a row. Column-major writers store the rows along the last axis."""

    def __init__(self, node: hdf5.Node, rows_last: bool) -> None:
        self.dataset = numeric(node)
        self.rows_last = rows_last
        shape: tuple[int, ...] = (node.shape[::-1] if rows_last else node.shape) or (1,)
        self.rows, self.row_shape = shape[0], shape[1:]
        self.width = self.row_entries = math.prod(self.row_shape)

    @property
    def label(self) -> str:
        return hdf5.where(self.dataset)

    def stored(self, start: int, stop: int) -> np.ndarray:
        if not self.dataset.shape:
            return hdf5.read(self.dataset).reshape(1, 1)[start:stop]
        if self.rows_last:
            values = hdf5.read(self.dataset, np.s_[..., start:stop]).T
        else:
            values = hdf5.read(self.dataset, np.s_[start:stop])
        return values.reshape(stop - start, self.row_entries)

    def read(self, start: int, stop: int) -> Any:
        return finite(self.stored(start, stop), self.label, start)

    def is_written(self) -> bool:
        """False if some rows have no storage at all, which HDF5 would read as zeros."""
        dataset = self.dataset
        if dataset.chunks:
            chunk_rows = dataset.chunks[-1 if self.rows_last else 0]
            return dataset.id.get_num_chunks() * chunk_rows >= self.rows
        return dataset.is_virtual or dataset.id.get_storage_size() > 0


class Indices(Matrix):
    """k-hot features."""

    def __init__(self, node: hdf5.Node, rows_last: bool, n_features: int) -> None:
        super().__init__(node, rows_last)
        self.width = n_features

    def read(self, start: int, stop: int) -> KHot:
        values = self.stored(start, stop)
        if values.dtype.kind == "f" or values.min() < 0 or values.max() >= self.width:
            valid = (values >= 0) & (values < self.width) & (values == np.floor(values))
            remedy = (
                f"Indices must be whole numbers from 0 to {self.width - 1}: "
                "count from 0, or raise n_features."
            )
            refuse_rows(~valid, values, self.label, start, remedy)
        return KHot(np.ascontiguousarray(values, np.uint32), self.width)


class SideBySide:
    """The named parts of an observation, as one matrix."""

    def __init__(self, parts: dict[str, Matrix]) -> None:
        self.parts = parts
        self.first, *others = parts.values()
        self.rows = self.first.rows
        self.width = self.row_entries = sum(part.width for part in parts.values())
        for part in others:
            require_rows(part, (self.rows,), self.first)

    @property
    def label(self) -> str:
        return self.first.label

    def read(self, start: int, stop: int) -> np.ndarray:
        blocks = [part.read(start, stop) for part in self.parts.values()]
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)

    def is_written(self) -> bool:
        return all(part.is_written() for part in self.parts.values())


def require_rows(column: Column, allowed: Sequence[int], other: Column) -> None:
    if column.rows not in allowed:
        raise InputError(
            f"{column.label} has {column.rows} rows, but {other.label} has {other.rows}. "
            "Store one row for each transition in both."
        )
