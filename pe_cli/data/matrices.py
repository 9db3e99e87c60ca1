"""The three forms of a feature matrix: dense, CSR and k-hot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias, cast

import numpy as np
from scipy import sparse

_PRODUCT_ROWS = 1 << 14


@dataclass(frozen=True)
class KHot:
    """Binary features as (rows, k) uint32 column numbers. A repeated number adds up."""

    indices: np.ndarray
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indices), self.width

    def __getitem__(self, rows: slice | np.ndarray) -> "KHot":
        return KHot(self.indices[rows], self.width)

    def __matmul__(self, weights: np.ndarray) -> np.ndarray:
        product = np.empty((len(self.indices), *weights.shape[1:]))
        for start in range(0, len(product), _PRODUCT_ROWS):
            rows = slice(start, start + _PRODUCT_ROWS)
            product[rows] = self[rows].tocsr() @ weights
        return product

    def tocsr(self) -> sparse.csr_array:
        """A CSR copy in which repeated columns stay apart."""
        rows, k = self.indices.shape
        index_type = np.int32 if max(rows * k, self.width) < 2**31 else np.int64
        starts = np.arange(rows + 1, dtype=index_type) * k
        columns = self.indices.ravel().astype(index_type)
        return sparse.csr_array((np.ones(rows * k), columns, starts), shape=self.shape)


# Dense is C-ordered float64. CSR is float64, sorted, with no repeated or zero entries.
FeatureMatrix: TypeAlias = np.ndarray | sparse.csr_array | KHot


def stored_entries(matrix: FeatureMatrix) -> int:
    """How many numbers a pass over the matrix reads."""
    return int(matrix.indices.size if isinstance(matrix, KHot) else matrix.size)


def form_name(matrix: FeatureMatrix) -> str:
    if isinstance(matrix, KHot):
        return "k-hot"
    return "dense" if isinstance(matrix, np.ndarray) else "csr"


def stack(matrices: Sequence[FeatureMatrix]) -> FeatureMatrix:
    """Matrices of one form, one above the other."""
    first = matrices[0]
    if len(matrices) == 1:
        return first
    if isinstance(first, KHot):
        return KHot(np.concatenate([cast(KHot, part).indices for part in matrices]), first.width)
    if isinstance(first, np.ndarray):
        return np.concatenate(cast(Sequence[np.ndarray], matrices))
    return sparse.vstack(matrices, format="csr")


def keep_columns(matrix: FeatureMatrix, columns: np.ndarray) -> FeatureMatrix:
    """Only the sorted `columns`, renumbered. They must include every column in use."""
    width = matrix.shape[1]
    if len(columns) == width:
        return matrix
    if isinstance(matrix, np.ndarray):
        return matrix.take(columns, axis=1)
    numbers = np.zeros(width, matrix.indices.dtype)
    numbers[columns] = np.arange(len(columns))
    if isinstance(matrix, KHot):
        return KHot(numbers[matrix.indices], len(columns))
    shape = matrix.shape[0], len(columns)
    return sparse.csr_array((matrix.data, numbers[matrix.indices], matrix.indptr), shape=shape)


def touches(matrix: FeatureMatrix, columns: np.ndarray) -> np.ndarray:
    """For each row, whether it is non-zero in a column that the mask `columns` marks."""
    if isinstance(matrix, KHot):
        return columns[matrix.indices].any(axis=1)
    return abs(matrix) @ columns.astype(np.float64) > 0


def scipy_form(matrix: FeatureMatrix) -> np.ndarray | sparse.csr_array:
    """Something that NumPy and SciPy can do algebra on."""
    return matrix.tocsr() if isinstance(matrix, KHot) else matrix
