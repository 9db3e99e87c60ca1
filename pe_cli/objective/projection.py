"""Moving next states that lie outside the data into the span of the data."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from pe_cli.linalg.span import Span
from pe_cli.objective.block import Block
from pe_cli.system.machine import require_memory

# A state counts as outside the span when this share of it is. Less may be rounding, or a direction
# that the data barely has.
OUTSIDE = 1e-5
BATCH_ROWS = 256


@dataclass(frozen=True)
class Projection:
    """Zeroes the columns that are not `visited`, then projects onto `span` if there is one."""

    visited: np.ndarray
    span: Span | None

    def outside_rows(self, block: Block) -> np.ndarray:
        """The rows whose next state the projection changes."""
        data = block.data
        # Within an episode a next state is a later row's own, but a next action need not be.
        may_leave = data.ends | (data.inherits is not None)
        rows = np.flatnonzero((data.successors >= data.n) & may_leave & bool(block.gamma))
        states = data.states[data.successors[rows]]
        outside = states.touches(~self.visited)
        if self.span is not None:
            matrix, probes = states.algebra(), self._probes
            sizes = abs(matrix) @ (OUTSIDE * np.abs(probes) + 1e-11)
            outside |= (np.abs(matrix @ probes) > sizes).any(axis=1)
        return rows[outside]

    def apply(self, block: Block) -> Block:
        return self.move(block, self.outside_rows(block))

    def move(self, block: Block, rows: np.ndarray) -> Block:
        """`apply`, for a caller that already has the block's `outside_rows`."""
        if not len(rows):
            return block
        states = block.data.states[block.data.successors[rows]].csr()
        states = states @ sparse.diags_array(self.visited.astype(np.float64))
        if self.span is not None:
            columns, batches = np.flatnonzero(self.visited), []
            for start in range(0, len(rows), BATCH_ROWS):
                dense = self.span.project(states[start : start + BATCH_ROWS][:, columns].toarray())
                dense[np.abs(dense) < 1e-16 * np.abs(dense).max(axis=1, keepdims=True)] = 0
                batch = sparse.csr_array(dense)
                parts = batch.data, columns[batch.indices], batch.indptr
                batches.append(sparse.csr_array(parts, shape=(len(dense), block.d)))
                size = 32.0 * batch.nnz * (len(rows) - start) / len(dense)
                require_memory(size, "Projecting the next states", "Use fewer features.")
            states = sparse.vstack(batches, format="csr")
        return block.with_next_states(rows, states)

    @cached_property
    def _probes(self) -> np.ndarray:
        """Two fixed random directions at right angles to the span: a test in O(k) a row."""
        random = np.random.default_rng(0).standard_normal((2, int(self.visited.sum())))
        probes = np.zeros((len(self.visited), 2))
        if self.span is not None:
            probes[self.visited] = (random - self.span.project(random)).T
        return probes
