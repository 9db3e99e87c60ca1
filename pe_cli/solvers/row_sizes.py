"""How large the rows are, from a sample: the scale for every default step."""

from dataclasses import dataclass, fields

import numpy as np
from scipy import sparse

from pe_cli.data.matrices import matrix_of
from pe_cli.objective.block import Block

EVEN_ROWS, LARGEST_ROWS = 1024, 128
# A sampled trace reaches back until its weights fall to this, within a budget of terms.
FADED, TRACE_TERMS = 1e-2, 1 << 20
# The shares of the stability limit that the first σ_θ and σ_w take.
PRIMAL_SHARE, DUAL_SHARE = 0.33, 0.4


@dataclass
class RowSizes:
    """One entry for each sampled row."""

    weight: np.ndarray  # how many rows it stands for
    phi_sum: np.ndarray  # ‖φ‖₁
    phi_square: np.ndarray  # ‖φ‖²
    u_square: np.ndarray
    z_square: np.ndarray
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

    def td_size(self) -> float:
        """A TD step overshoots its own target once α is about 1 over this."""
        reach = np.sqrt(self.z_square * np.maximum(self.phi_square, self.u_square))
        return self.typical(self.ratio * reach) or self.typical(self.phi_square)

    def saddle_steps(self, reg: float) -> tuple[float, float]:
        """A first guess at (σ_θ, σ_w) for steps on single rows."""
        dual = self.typical(self.phi_square)
        coupling = self.mean(self.ratio**2 * self.z_square * self.u_square)
        # Where u is tiny, σ_θ may be far above σ_w, but not without bound.
        primal = max(
            coupling / self.mean(self.phi_square), self.typical(self.u_square), 1e-3 * dual
        )
        # A σ_w far above σ_θ adds noise and no speed.
        return PRIMAL_SHARE / (primal + reg), DUAL_SHARE / max(dual, primal)


def sample_sizes(block: Block) -> RowSizes:
    """Rows spread over the block, and its largest rows, which a plain sample would miss."""
    data, states, n = block.data, block.data.states, block.n
    uniform = states.is_binary and data.ratios is None and block.decays is None
    largest = np.empty(0, np.int64)
    if not uniform and n > EVEN_ROWS + LARGEST_ROWS:
        lengths = np.ones(n) if states.is_binary else np.sqrt(states.row_sums(np.square)[:n])
        reach = block.along_traces(lengths) * lengths * np.maximum(block.ratios, 1)
        largest = np.argpartition(reach, -LARGEST_ROWS)[-LARGEST_ROWS:]
    spread = np.random.default_rng(0).choice(n, min(n, EVEN_ROWS + LARGEST_ROWS), replace=False)
    spread = spread[~np.isin(spread, largest)]
    rows = np.concatenate([largest, spread])
    weight = np.where(np.arange(len(rows)) < len(largest), 1, (n - len(largest)) / len(spread))

    phi = states[rows]
    # A patched next state is a projection of the stored one, and no longer than it.
    successors = data.successors[rows]
    successors = np.where(successors < data.states.shape[0], successors, rows)
    squares = phi.row_sums(np.square)
    differences = matrix_of(phi.algebra() - block.gamma * states[successors].algebra())
    u = np.where(successors == rows, squares, differences.row_sums(np.square))
    z = squares if block.decays is None else _trace_squares(block, block.decays, rows)
    touched = len(rows) + (0 if uniform or not len(largest) else n)
    return RowSizes(weight, phi.row_sums(np.abs), squares, u, z, block.ratios[rows], touched)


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
    if states.is_binary:  # whose algebra needs a copy
        needed, columns = np.unique(columns, return_inverse=True)
        states = states[needed]
    mixing = sparse.csr_array((weights[which, lag], (which, columns)), (len(rows), states.shape[0]))
    return matrix_of(mixing @ states.algebra()).row_sums(np.square)
