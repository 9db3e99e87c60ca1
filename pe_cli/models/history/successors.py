"""The next id in a large table: the counted model, tilted by the history.

    P(s' | s, a, h) ∝ count(s, a, s') exp(t(h, s, a) · (e(s') − e(s)) / stride(s))

A network gives the tilt t, and e has each id's coordinates. A softmax over hundreds of ids would
blur what the counts show exactly, and would propose moves that cannot happen.
"""

import numpy as np

from pe_cli.models.crossfit import Fold
from pe_cli.models.history.coding import Coding
from pe_cli.models.history.conditionals import trained
from pe_cli.models.history.heads import Softmax

# So many logged successors, evenly spread over a cell's, stand for them all.
CANDIDATES = 16
# The tilt is along the slowest modes, and the mean reward on arrival. More would add only noise.
TILTED = [0, 1, 2, -1]
# A move counts as at most this many strides.
LONGEST_MOVE = 3.0


class Tilt:
    """A head whose targets are rows of ids' numbers: the present one, the next, and candidates."""

    def __init__(self, embedding: np.ndarray, here: np.ndarray, there: np.ndarray) -> None:
        self.embedding, self.initial = embedding, np.zeros(embedding.shape[1])
        squares = np.square(embedding[there] - embedding[here])
        sums = np.array([np.bincount(here, each, len(embedding)) for each in squares.T]).T
        counts = np.bincount(here, minlength=len(embedding))[:, None]
        strides = np.sqrt((sums + squares.mean(axis=0)) / (counts + 1))
        self.gains = (1 / (strides + 1e-6)).astype(np.float32)
        self.choice = Softmax(np.ones(1))

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moves = self.moves(targets[:, 0], targets[:, 1:])
        logits = (moves @ outputs[:, :, None])[:, :, 0]
        losses, slopes = self.choice.loss(logits, np.zeros(len(logits), int))
        return losses, (slopes[:, None, :] @ moves)[:, 0]

    def moves(self, here: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        moves = (self.embedding[candidates] - self.embedding[here, None]) * self.gains[here, None]
        return moves.clip(-LONGEST_MOVE, LONGEST_MOVE, out=moves)


class Successors:
    def __init__(
        self,
        coding: Coding,
        action: int | None,
        inputs: np.ndarray,
        values: np.ndarray,
        fold: Fold,
        has_terms: bool = False,
    ) -> None:
        """`action` is the column of `inputs` that numbers a discrete action."""
        self.ids, self.column, self.action = coding.ids, coding.embedded, action
        self.codes = coding.of_column(self.column, self.ids)[:, 0]
        self.actions = np.unique(inputs[:, action]) if action else np.zeros(1)
        (here, cells), there = self._places(inputs), np.searchsorted(self.ids, values)
        rows = np.flatnonzero(fold.training)
        order = rows[np.lexsort((coding.embedding[there[rows], 0], cells[rows]))]
        # A cell with no rows borrows its id's, and an id with none borrows all.
        sizes = np.bincount(cells[rows], minlength=len(self.ids) * len(self.actions))
        self.pool, self.firsts = there[order].astype(np.int16), sizes.cumsum() - sizes
        by_id = np.repeat(sizes.reshape(len(self.ids), -1).sum(axis=1), len(self.actions))
        shared = np.repeat(self.firsts[:: len(self.actions)], len(self.actions))
        self.firsts = np.select([sizes > 0, by_id > 0], [self.firsts, shared], 0)
        self.sizes = np.select([sizes > 0, by_id > 0], [sizes, by_id], len(rows))

        self.head = Tilt(coding.embedding[:, TILTED], here[rows], there[rows])
        others = self._candidates(cells, np.random.default_rng(0).random(len(cells)))
        targets = np.column_stack([here, there, others]).astype(np.int16)
        self.network, self.losses = trained(self.head, inputs, targets, fold, has_terms)

    def draw(self, inputs: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        here, cells = self._places(inputs)
        candidates = self._candidates(cells, uniforms[:, 1])
        logits = self.head.moves(here, candidates) @ self.network(inputs)[:, :, None]
        picks = self.head.choice.draw(logits[:, :, 0], uniforms)
        return self.ids[candidates[np.arange(len(picks)), picks]]

    def _places(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's number for its id, and for its cell of that and the action."""
        here = np.searchsorted(self.codes[:-1], inputs[:, self.column])
        taken = np.searchsorted(self.actions[:-1], inputs[:, self.action]) if self.action else 0
        return here, here * len(self.actions) + taken

    def _candidates(self, cells: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        shares = (np.arange(CANDIDATES) + uniforms[:, None]) / CANDIDATES
        return self.pool[self.firsts[cells, None] + (shares * self.sizes[cells, None]).astype(int)]
