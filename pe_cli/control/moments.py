"""LSTDQ's sums on dense features held in memory, where each action has weights of its own."""

from itertools import product

import numpy as np
from scipy import linalg

from pe_cli.data.actions import ActionSet
from pe_cli.data.transitions import Transitions
from pe_cli.system.threads import thread_map


class ActionMoments:
    """A is `c` less `onward`, and only that depends on the policy."""

    def __init__(
        self, states: np.ndarray, data: Transitions, actions: ActionSet, gamma: float
    ) -> None:
        """`states` has the features of each of the data's states."""
        taken = actions.numbers(np.asarray(data.actions))
        self.states, self.successors = states, data.successors
        self.discounts = gamma * ~data.terminals
        self.rows = [np.flatnonzero(taken == action) for action in range(actions.count)]
        self.squares = [(own := states[rows]).T @ own for rows in self.rows]
        self.c = linalg.block_diag(*self.squares)
        self.b = np.concatenate([data.rewards[rows] @ states[rows] for rows in self.rows])

    def onward(self, chances: np.ndarray) -> np.ndarray:
        """Σ γ φ(s, a) φ(s', π)ᵀ. `chances` is by row, and rows where it is zero cost nothing."""

        def block(pair: tuple[int, ...]) -> np.ndarray:
            rows = self.rows[pair[0]]
            weights = self.discounts[rows] * chances[rows, pair[1]]
            rows, weights = rows[weights != 0], weights[weights != 0]
            return self.states[rows].T @ (weights[:, None] * self.states[self.successors[rows]])

        count = len(self.rows)
        blocks = list(thread_map(block, product(range(count), repeat=2)))
        return np.block([blocks[start : start + count] for start in range(0, count**2, count)])
