"""The three forms of a feature matrix: dense, CSR and k-hot."""

from dataclasses import dataclass
from typing import TypeAlias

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
