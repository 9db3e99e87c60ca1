"""The three forms of a feature matrix, dense, CSR and k-hot, behind one interface."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from pe_cli.data.row_sets import union
from pe_cli.system.threads import thread_each
from pe_kernels.layout import CsrRows, DenseRows, KHotRows, Matrix

TINY = float(np.finfo(np.float32).tiny)
MOST_FEATURES = 2**31 - 1
# Fourth powers of features must stay finite.
LARGEST_NUMBER = 1e60
_PRODUCT_ROWS, _CACHED_ENTRIES = 1 << 14, 1 << 17
_LONG_ROW = 1024
# Data with chunks this large will need Numba anyway.
_COMPILED_ENTRIES = 1 << 20
# Searching for a column's number costs what clearing this many places of a table does.
_SEARCH_COST = 100


class FeatureMatrix(ABC):
    form: ClassVar[str]
    entry_bytes: ClassVar[int]
    is_dense: ClassVar[bool] = False
    is_binary: ClassVar[bool] = False

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    def __len__(self) -> int:
        return self.shape[0]

    @property
    @abstractmethod
    def buffers(self) -> list[np.ndarray]:
        """The arrays that hold it. The first has an element for each stored entry."""

    @property
    def entries(self) -> int:
        """How many numbers a pass over the matrix reads."""
        return self.buffers[0].size

    @property
    @abstractmethod
    def widest_row(self) -> int:
        """The most entries that a row stores."""

    @abstractmethod
    def __getitem__(self, rows: slice | np.ndarray) -> Self: ...

    @abstractmethod
    def algebra(self) -> Any:
        """An array that NumPy or SciPy can compute with. It must not be changed."""

    @abstractmethod
    def for_kernels(self) -> Matrix: ...

    @classmethod
    @abstractmethod
    def stack(cls, matrices: Sequence[Self]) -> Self:
        """One above the other."""

    @abstractmethod
    def keep_columns(self, columns: np.ndarray) -> Self:
        """Only the sorted `columns`, renumbered. They must include every column in use."""

    @abstractmethod
    def widen_ranges(self, low: np.ndarray, high: np.ndarray) -> None:
        """Lower `low` and raise `high`, by column, to take in the stored entries."""

    @abstractmethod
    def mark_used(self, used: np.ndarray) -> None:
        """Set `used` in each column where some row is not zero."""

    @abstractmethod
    def column_squares(self) -> np.ndarray: ...

    @abstractmethod
    def row_sums(self, of: np.ufunc) -> np.ndarray:
        """Each row's sum of a function of its entries, such as their squares."""

    @abstractmethod
    def distances(self, other: Self) -> np.ndarray:
        """For each row, the largest difference of an entry, relative to the entry's size."""

    @abstractmethod
    def over(self, units: np.ndarray) -> "FeatureMatrix":
        """With each column divided by its unit."""

    def __matmul__(self, weights: np.ndarray) -> np.ndarray:
        return self.algebra() @ weights

    def csr(self) -> sparse.csr_array:
        return sparse.csr_array(self.algebra())

    def touches(self, columns: np.ndarray) -> np.ndarray:
        """For each row, whether it is non-zero in a column that the mask `columns` marks."""
        return abs(self.algebra()) @ columns.astype(np.float64) > 0

    def blank(self, rows: int) -> "Self | None":
        """An unfilled matrix like this one, if its size follows from its rows alone."""
        return None


@dataclass(frozen=True)
class Dense(FeatureMatrix):
    form = "dense"
    entry_bytes = 8
    is_dense = True

    values: np.ndarray  # C-ordered float64

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def buffers(self) -> list[np.ndarray]:
        return [self.values]

    @property
    def widest_row(self) -> int:
        return self.shape[1]

    def __getitem__(self, rows: slice | np.ndarray) -> "Dense":
        return Dense(self.values[rows])

    def algebra(self) -> np.ndarray:
        return self.values

    def for_kernels(self) -> DenseRows:
        return DenseRows(self.values.ravel(), self.shape[1])

    @classmethod
    def stack(cls, matrices: Sequence["Dense"]) -> "Dense":
        return Dense(np.concatenate([each.values for each in matrices]))

    def keep_columns(self, columns: np.ndarray) -> "Dense":
        return Dense(self.values.take(columns, axis=1))

    def widen_ranges(self, low: np.ndarray, high: np.ndarray) -> None:
        # NumPy is slow to reduce short rows, so many are laid side by side first.
        width = self.values.shape[1]
        abreast = 1 + _LONG_ROW // max(width, 1)
        whole = len(self) - len(self) % abreast
        for rows in (self.values[:whole].reshape(-1, abreast * width), self.values[whole:]):
            for pick, bound in ((np.minimum, low), (np.maximum, high)) if rows.size else ():
                pick(bound, pick.reduce(pick.reduce(rows).reshape(-1, width)), out=bound)

    def mark_used(self, used: np.ndarray) -> None:
        for rows in (self.values[:64], self.values):  # the first few usually settle it
            if not used.all():
                used |= rows.any(axis=0)

    def column_squares(self) -> np.ndarray:
        return np.einsum("ij,ij->j", self.values, self.values)

    def row_sums(self, of: np.ufunc) -> np.ndarray:
        if of is np.square:  # without a second copy of the matrix
            return np.einsum("ij,ij->i", self.values, self.values)
        return of(self.values).sum(axis=1)

    def distances(self, other: "Dense") -> np.ndarray:
        distance, rows = np.zeros(len(self)), _rows_with_any(self.values != other.values)
        a, b = self.values[rows], other.values[rows]
        distance[rows] = (np.abs(a - b) / (np.abs(a) + np.abs(b) + TINY)).max(axis=1)
        return distance

    def over(self, units: np.ndarray) -> "Dense":
        return Dense(self.values / units)

    def blank(self, rows: int) -> "Dense":
        return Dense(np.empty((rows, self.shape[1])))


@dataclass(frozen=True)
class Csr(FeatureMatrix):
    form = "csr"
    entry_bytes = 12

    matrix: sparse.csr_array  # float64, with no repeated or zero entries

    @classmethod
    def filled(cls, out: CsrRows, count: int, width: int) -> "Csr":
        """The first `count` rows that a kernel wrote to `out`."""
        size = out.indptr[count]
        starts = out.indptr[: count + 1].astype(np.int32 if size < 2**31 else np.int64)
        parts = out.values[:size], out.indices[:size].view(np.int32), starts
        return cls(sparse.csr_array(parts, shape=(count, width)))

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @property
    def buffers(self) -> list[np.ndarray]:
        return [self.matrix.data, self.matrix.indices, self.matrix.indptr]

    @property
    def widest_row(self) -> int:
        return int(np.diff(self.matrix.indptr).max(initial=0))

    def __getitem__(self, rows: slice | np.ndarray) -> "Csr":
        return Csr(self.matrix[rows])

    def algebra(self) -> sparse.csr_array:
        return self.matrix

    def for_kernels(self) -> CsrRows:
        values, indices, starts = self.buffers
        indices = indices.astype(np.int32, copy=False).view(np.uint32)
        return CsrRows(starts.astype(np.int64, copy=False), indices, values)

    @classmethod
    def stack(cls, matrices: Sequence["Csr"]) -> "Csr":
        return Csr(sparse.vstack([each.matrix for each in matrices], format="csr"))

    def keep_columns(self, columns: np.ndarray) -> "Csr":
        values, indices, starts = self.buffers
        parts = values, _renumbered(indices, columns, self.shape[1]), starts
        return Csr(sparse.csr_array(parts, shape=(len(self), len(columns))))

    def widen_ranges(self, low: np.ndarray, high: np.ndarray) -> None:
        np.minimum.at(low, self.matrix.indices, self.matrix.data)
        np.maximum.at(high, self.matrix.indices, self.matrix.data)

    def mark_used(self, used: np.ndarray) -> None:
        used[self.matrix.indices] = True

    def column_squares(self) -> np.ndarray:
        return np.bincount(self.matrix.indices, self.matrix.data**2, self.shape[1])

    def row_sums(self, of: np.ufunc) -> np.ndarray:
        # SciPy's own sum takes several times as long, which shows in a one-pass run.
        values, _, starts = self.buffers
        sums = np.add.reduceat(np.append(of(values), 0), starts[:-1])
        return np.where(np.diff(starts) > 0, sums, 0)

    def distances(self, other: "Csr") -> np.ndarray:
        if not len(self):
            return np.zeros(0)
        inverse_size = abs(self.matrix) + abs(other.matrix)
        inverse_size.data = 1 / (inverse_size.data + TINY)
        return abs(self.matrix - other.matrix).multiply(inverse_size).max(axis=1).toarray().ravel()

    def over(self, units: np.ndarray) -> "Csr":
        values, indices, starts = self.buffers
        return Csr(sparse.csr_array((values / units[indices], indices, starts), shape=self.shape))


@dataclass(frozen=True)
class KHot(FeatureMatrix):
    """Binary features as (rows, k) uint32 column numbers. A repeated number adds up."""

    form = "k-hot"
    entry_bytes = 4
    is_binary = True

    indices: np.ndarray
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indices), self.width

    @property
    def buffers(self) -> list[np.ndarray]:
        return [self.indices]

    @property
    def widest_row(self) -> int:
        return self.indices.shape[1]

    def __getitem__(self, rows: slice | np.ndarray) -> "KHot":
        return KHot(self.indices[rows], self.width)

    def __matmul__(self, weights: np.ndarray) -> np.ndarray:
        product = np.empty((len(self), *weights.shape[1:]))
        for start in range(0, len(product), _PRODUCT_ROWS):
            rows = slice(start, start + _PRODUCT_ROWS)
            product[rows] = self[rows].algebra() @ weights
        return product

    def algebra(self) -> sparse.csr_array:
        """A CSR copy in which repeated columns stay apart."""
        rows, k = self.indices.shape
        index_type = np.int32 if max(rows * k, self.width) < 2**31 else np.int64
        starts = np.arange(rows + 1, dtype=index_type) * k
        columns = self.indices.ravel().astype(index_type)
        return sparse.csr_array((np.ones(rows * k), columns, starts), shape=self.shape)

    def summed(self) -> Csr:
        matrix = self.algebra()
        matrix.sum_duplicates()
        return Csr(matrix)

    def for_kernels(self) -> KHotRows:
        return KHotRows.of(self.indices)

    @classmethod
    def stack(cls, matrices: Sequence["KHot"]) -> "KHot":
        return KHot(np.concatenate([each.indices for each in matrices]), matrices[0].width)

    def keep_columns(self, columns: np.ndarray) -> "KHot":
        return KHot(_renumbered(self.indices, columns, self.width), len(columns))

    def widen_ranges(self, low: np.ndarray, high: np.ndarray) -> None:
        high[self._columns_in_use()] = 1

    def mark_used(self, used: np.ndarray) -> None:
        used[self._columns_in_use()] = True

    def column_squares(self) -> np.ndarray:
        """Near enough to scale by: a repeated index counts only twice."""
        if self.entries < _COMPILED_ENTRIES:
            return np.bincount(self.indices.ravel(), minlength=self.width).astype(np.float64)
        from pe_kernels.assemble import count_columns

        counts = np.zeros(self.width, np.int64)
        count_columns(self.for_kernels(), 0, len(self), counts)
        return counts.astype(np.float64)

    def _columns_in_use(self) -> np.ndarray:
        """Perhaps with repeats."""
        if self.entries < max(_COMPILED_ENTRIES, 8 * self.width):
            return self.indices.ravel()
        return np.flatnonzero(self.column_squares())

    def row_sums(self, of: np.ufunc) -> np.ndarray:
        return self.summed().row_sums(of)

    def distances(self, other: "KHot") -> np.ndarray:
        distance, rows = np.zeros(len(self)), _rows_with_any(self.indices != other.indices)
        # The order of a row's indices means nothing.
        differs = np.sort(self.indices[rows], axis=1) != np.sort(other.indices[rows], axis=1)
        distance[rows] = differs.any(axis=1)
        return distance

    def over(self, units: np.ndarray) -> Csr:
        return self.summed().over(units)

    def touches(self, columns: np.ndarray) -> np.ndarray:
        return columns[self.indices].any(axis=1)

    def blank(self, rows: int) -> "KHot":
        return KHot(np.empty((rows, self.widest_row), np.uint32), self.width)


def matrix_of(array: Any) -> FeatureMatrix:
    """The result of some algebra, as a feature matrix again."""
    if not sparse.issparse(array):
        return Dense(np.ascontiguousarray(array, np.float64))
    matrix = sparse.csr_array(array)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return Csr(matrix)


def stack(matrices: Sequence[FeatureMatrix]) -> FeatureMatrix:
    """Matrices of one form, one above the other."""
    return matrices[0] if len(matrices) == 1 else matrices[0].stack(matrices)


def _renumbered(indices: np.ndarray, columns: np.ndarray, width: int) -> np.ndarray:
    if _SEARCH_COST * indices.size < width:
        return np.searchsorted(columns, indices).astype(indices.dtype)
    numbers = np.zeros(width, indices.dtype)
    numbers[columns] = np.arange(len(columns))
    # NumPy widens the indices first, which is quick only while they fit in the cache.
    flat, out = indices.reshape(-1), np.empty(indices.size, indices.dtype)

    def renumber(start: int) -> None:
        own = slice(start, start + _CACHED_ENTRIES)
        numbers.take(flat[own], out=out[own], mode="clip")

    thread_each(renumber, range(0, len(flat), _CACHED_ENTRIES))
    return out.reshape(indices.shape)


def _rows_with_any(marks: np.ndarray) -> np.ndarray:
    """Quick when they are few."""
    if np.count_nonzero(marks) > len(marks):
        return np.flatnonzero(marks.any(axis=1))
    return union(np.flatnonzero(marks) // marks.shape[1])
