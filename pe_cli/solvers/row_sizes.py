"""How large the rows are, from a sample: the scale for every default step."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy import sparse

from pe_cli.data.matrices import FeatureMatrix, KHot
from pe_cli.solvers.block import Block

EVEN_ROWS, LARGEST_ROWS = 1024, 128
# A sampled trace reaches back until its weights fall to this, within a budget of terms.
FADED, TRACE_TERMS = 1e-2, 1 << 20


@dataclass
class RowSizes:
    """For each sampled row: how many rows it stands for, ‖φ‖₁, ‖φ‖², ‖u‖², ‖z‖² and q."""

    weight: np.ndarray
    phi_sum: np.ndarray
    phi: np.ndarray
    u: np.ndarray
    z: np.ndarray
    ratio: np.ndarray
    rows_touched: int

    def __iadd__(self, other: "RowSizes") -> "RowSizes":
        for field in fields(self)[:-1]:
            setattr(
                self, field.name, np.append(getattr(self, field.name), getattr(other, field.name))
            )
        self.rows_touched += other.rows_touched
        return self

    def mean(self, values: np.ndarray) -> float:
        return float(self.weight @ values / self.weight.sum())

    def typical(self, values: np.ndarray) -> float:
        """E[x²] / E[x], which is what decides stability in the mean square."""
        return self.mean(values * (values / mean)) if (mean := self.mean(values)) else 0.0


def sample_sizes(block: Block) -> RowSizes:
    """Rows spread over the block, and its largest rows, which a plain sample would miss."""
    data, n = block.data, block.n
    uniform = isinstance(data.states, KHot) and data.ratios is None and block.decays is None
    largest = np.empty(0, np.int64)
    if not uniform and n > EVEN_ROWS + LARGEST_ROWS:
        lengths = (
            np.ones(n) if isinstance(data.states, KHot) else np.sqrt(_squares(data.states)[:n])
        )
        reach = block.along_traces(lengths) * lengths * np.maximum(block.ratios, 1)
        largest = np.argpartition(reach, -LARGEST_ROWS)[-LARGEST_ROWS:]
    spread = np.random.default_rng(0).choice(n, min(n, EVEN_ROWS + LARGEST_ROWS), replace=False)
    spread = spread[~np.isin(spread, largest)]
    rows = np.concatenate([largest, spread])
    weight = np.where(np.arange(len(rows)) < len(largest), 1, (n - len(largest)) / len(spread))

    phi = _summed(data.states[rows])
    # A patched next state is a projection of the stored one, and no longer than it.
    successors = data.successors[rows]
    successors = np.where(successors < data.states.shape[0], successors, rows)
    squares = _squares(phi)
    u = np.where(
        successors == rows, squares, _squares(phi - block.gamma * _summed(data.states[successors]))
    )
    z = squares if block.decays is None else _trace_squares(block, block.decays, rows)
    touched = len(rows) + (0 if uniform or not len(largest) else n)
    return RowSizes(weight, _row_sums(phi, np.abs), squares, u, z, block.ratios[rows], touched)


def _summed(matrix: FeatureMatrix) -> Any:
    """Dense, or CSR in which a repeated k-hot index is one entry."""
    if not isinstance(matrix, KHot):
        return matrix
    summed = matrix.tocsr()
    summed.sum_duplicates()
    return summed


def _squares(matrix: Any) -> np.ndarray:
    is_dense = isinstance(matrix, np.ndarray)
    return np.einsum("ij,ij->i", matrix, matrix) if is_dense else _row_sums(matrix, np.square)


def _row_sums(matrix: Any, of: np.ufunc) -> np.ndarray:
    """SciPy's own takes several times as long, which shows in a one-pass run."""
    if isinstance(matrix, np.ndarray):
        return of(matrix).sum(axis=1)
    sums = np.add.reduceat(np.append(of(matrix.data), 0), matrix.indptr[:-1])
    return np.where(np.diff(matrix.indptr) > 0, sums, 0)


def _trace_squares(block: Block, decays: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """‖z_t‖² for some rows, as weighted sums of the rows before them."""
    # The sum of all the weights, to scale up a trace that reaches back past the budget.
    mass = block.along_traces(np.ones(block.n))[rows]
    length = min(int(np.log(1 / FADED) * mass.max()) + 1, TRACE_TERMS // len(rows), block.n)
    earlier = rows[:, None] - np.arange(length)
    factors = np.where(earlier > 0, decays[np.maximum(earlier, 0)], 0)
    weights = np.column_stack([np.ones(len(rows)), np.cumprod(factors[:, :-1], axis=1)])
    weights *= (mass / weights.sum(axis=1))[:, None]
    which, lag = np.nonzero(weights)
    states, columns = block.data.states, earlier[which, lag]
    if isinstance(states, KHot):
        needed, columns = np.unique(columns, return_inverse=True)
        states = states[needed].tocsr()
    mixing = sparse.csr_array((weights[which, lag], (which, columns)), (len(rows), states.shape[0]))
    return _squares(mixing @ states)
