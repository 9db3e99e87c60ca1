"""Rare features set the pace of equal steps. So automatic steps are larger for those, and the rows
that hold them are drawn more often, and weighted back."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pe_cli.objective.block import Block
from pe_cli.objective.problem import Problem
from pe_cli.solvers.row_sizes import RowSizes
from pe_kernels.sizes import row_squares

# It pays only if the features' mean gain is this many times that of an average one.
LEAST_UNEVENNESS = 1.2
# A row's chance follows how strongly it couples θ to w, and by this much its own size.
SIZE_SHARE = 0.6
# Chances are whole numbers of cards in a deck, which has about this many for each row.
CARDS_PER_ROW = 4


def feature_gains(problem: Problem, block: Block, damping: float) -> np.ndarray | None:
    """(2, d) factors for the steps of θ and w: 1 / (C_jj + `damping` × their mean), scaled.

    Uneven steps stray along directions that no row sees, and only an exact solution knows how to
    take those out again. Without one there are no gains.
    """
    exact = problem.exact
    if block.data.states.is_dense or not exact or exact.has_free_values:
        return None
    squares, visited = block.column_squares(), problem.visited
    shares = squares / squares[visited].mean()
    gains = np.where(visited, (1 + damping) / (shares + damping), 1)
    if gains[visited].mean() < LEAST_UNEVENNESS:
        return None
    gains *= shares.sum() / (shares @ gains)
    return np.array([np.ones(problem.d) if problem.reg else gains, gains])


@dataclass(frozen=True)
class Balance:
    gains: np.ndarray
    deck: np.ndarray  # row numbers, each as often as it should be drawn
    boosts: np.ndarray  # for each row, an even chance over its own
    sizes: RowSizes  # of the rows as the steps meet them

    @classmethod
    def of(cls, block: Block, gains: np.ndarray) -> Self:
        squares = np.empty((3, block.n))
        row_squares(block.rows, block.trace_rows, gains, np.zeros(block.d), squares)
        phi, u, z = squares
        coupling = block.ratios * np.sqrt(u * z)
        chances = coupling / (coupling.mean() or 1) + SIZE_SHARE * phi / phi.mean()
        cards = np.maximum(np.rint(CARDS_PER_ROW / chances.mean() * chances), 1).astype(np.int64)
        boosts = cards.mean() / cards
        squares *= boosts
        sizes = RowSizes(cards, np.sqrt(phi), phi, u, z, block.ratios, rows_touched=block.n)
        return cls(gains, np.repeat(np.arange(block.n, dtype=np.uint32), cards), boosts, sizes)
