"""x_t = v_t + decays[t] x_{t−1} for the rows of a matrix, in BLAS."""

import numpy as np

BLOCK = 32


def decayed_sums(
    decays: np.ndarray, values: np.ndarray, carry: np.ndarray | None = None
) -> np.ndarray:
    """`carry` is x_{−1}. A small run is over before the kernel for this would have loaded."""
    (n, width), count = values.shape, -(-len(values) // BLOCK)
    steps = np.pad(decays, (0, count * BLOCK - n)).reshape(count, BLOCK)
    # Column j + 1 of a block weighs its row j, and column 0 the last sum of the block before.
    weights = np.zeros((count, BLOCK, BLOCK + 1))
    for row in range(BLOCK):
        before = weights[:, row - 1] if row else np.eye(1, BLOCK + 1)
        weights[:, row] = steps[:, row, None] * before
        weights[:, row, row + 1] = 1
    weights[weights < 1e-30] = 0
    weights = weights.astype(values.dtype)
    sums, window = (
        np.empty((count * BLOCK, width), values.dtype),
        np.zeros((BLOCK + 1, width), values.dtype),
    )
    window[0] = 0 if carry is None else carry
    for block, start in enumerate(range(0, n, BLOCK)):
        window[1 : 1 + min(BLOCK, n - start)] = values[start : start + BLOCK]
        window[0] = np.matmul(weights[block], window, out=sums[start : start + BLOCK])[-1]
    return sums[:n]
