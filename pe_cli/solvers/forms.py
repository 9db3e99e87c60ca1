"""Between SciPy's matrices and the kernels' flat arrays, without copying where possible."""

import numpy as np
from scipy import sparse

from pe_cli.data.matrices import FeatureMatrix, KHot
from pe_kernels.layout import CsrRows, DenseRows, KHotRows, Matrix


def kernel_form(matrix: FeatureMatrix) -> Matrix:
    if isinstance(matrix, KHot):
        return KHotRows.of(matrix.indices)
    if isinstance(matrix, np.ndarray):
        return DenseRows(matrix.ravel(), matrix.shape[1])
    return csr_rows(matrix)


def csr_rows(matrix: sparse.csr_array) -> CsrRows:
    indices = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return CsrRows(matrix.indptr.astype(np.int64, copy=False), indices, matrix.data)


def filled_rows(out: CsrRows, count: int, width: int) -> sparse.csr_array:
    """The first `count` rows that a kernel wrote to `out`."""
    size = out.indptr[count]
    starts = out.indptr[: count + 1].astype(np.int32 if size < 2**31 else np.int64)
    parts = out.values[:size], out.indices[:size].view(np.int32), starts
    return sparse.csr_array(parts, shape=(count, width))
