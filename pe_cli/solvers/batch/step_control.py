"""Automatic steps for the batch methods: notice growth, roll back, and creep up again."""

import math

import numpy as np

from pe_cli.system.state import Stateful

# A move, squared, may be this many times the calmest so far before it counts as growth.
GROWTH = 3.0
# The first epoch has no history, so it is judged by how much the gradient, squared, has grown.
FIRST_GROWTH = 16.0
# Past this many times the limit it was no near miss, and the cut is deeper.
EXPLOSION = 100.0
CUT, DEEP_CUT = 0.7, 0.4
# After this many calm epochs for each cut so far, the steps rise, but stay under what last failed.
PATIENCE, RISE, MARGIN, FORGETTING = 10, 1.1, 0.85, 1.02
# With gains the first guess is close, and a short run only loses by nearing what would fail.
LONG_PATIENCE = 40
# The most that they rise above the first guess.
HIGHEST = 4.0
# Moves this small, squared and beside x itself, are rounding.
ROUNDING = 1e-26
# With one step fixed by the user, cutting the other may never help: then the run must diverge.
MOST_CUTS_OF_ONE = 3


class StepControl(Stateful):
    """Scales the steps that the user left out by one common factor.

    It watches ‖x_{k+1} − x_k‖² weighted by 1/Σ. Under small enough steps that never grows, even
    while the iterates spiral, which the plain norms of x and of the gradient do.
    """

    STATE = {
        "base": "base",
        "factor": "factor",
        "ceiling": "ceiling",
        "recent": "recent",
        "calmest": "calmest",
        "calm": "calm",
        "cuts": "cuts",
        "anchor": "anchor",
    }

    def __init__(
        self,
        given: tuple[float | None, ...],
        guess: tuple[float | None, ...],
        start: np.ndarray,
        most_cuts: float,
        gains: np.ndarray | None,
    ) -> None:
        self.gains = gains
        self.automatic = np.array([step is None for step in given])
        self.base = np.array([own or guessed for own, guessed in zip(given, guess, strict=True)])
        self.most_cuts = most_cuts if not any(given) else 0 if all(given) else MOST_CUTS_OF_ONE
        self.factor, self.ceiling = 1.0, math.inf
        self.recent = np.zeros(3)  # the last few moves: one alone may be small by luck
        self.calmest = math.inf
        self.calm = self.cuts = 0
        self.anchor = start.copy()  # the x to roll back to

    @property
    def steps(self) -> list[float]:
        return np.where(self.automatic, self.factor * self.base, self.base).tolist()

    @property
    def is_active(self) -> bool:
        return self.cuts < self.most_cuts

    @property
    def has_history(self) -> bool:
        return self.calmest < math.inf

    def accepts_gradient(self, before: np.ndarray, after: np.ndarray) -> bool:
        """Judge the first epoch. If it is refused, the steps are now smaller."""
        gains = 1 if self.gains is None else self.gains
        sizes = [(gains * np.square(gradient)).sum(axis=1) for gradient in (before, after)]
        start, end = (float(size[-len(self.base) :] @ self.steps) for size in sizes)
        return self.within(end, FIRST_GROWTH * start)

    def accepts_move(self, before: np.ndarray, after: np.ndarray) -> bool:
        """Judge an epoch. If it is refused, the steps are now smaller: go back to `anchor`."""
        move = self._size(after - before)
        limit = GROWTH * self.calmest
        if not move <= limit and not self.within(move, limit + ROUNDING * self._size(before)):
            return False
        self.recent = np.append(self.recent[1:], move)
        if (level := float(self.recent.max())) <= self.calmest:
            self.anchor, self.calmest = before, level
        self.calm += 1
        if self.calm >= (PATIENCE if self.gains is None else LONG_PATIENCE) * max(self.cuts, 1):
            self.ceiling *= FORGETTING  # the failure may have been bad luck
            self.factor = max(self.factor, min(self.factor * RISE, MARGIN * self.ceiling, HIGHEST))
            self.calm = 0
        return True

    def within(self, size: float, limit: float) -> bool:
        """Whether size ≤ limit. If not, cut the steps."""
        if size <= limit:
            return True
        cut = CUT if size <= EXPLOSION * limit else DEEP_CUT
        self.ceiling, self.factor = self.factor, self.factor * cut
        self.cuts, self.calm = self.cuts + 1, 0
        # The same distance now weighs more.
        self.calmest, self.recent = (
            self.calmest / cut,
            np.full(3, self.calmest / cut if self.has_history else 0),
        )
        return False

    def _size(self, x: np.ndarray) -> float:
        weighted = x if self.gains is None else x / self.gains
        parts = zip(x, weighted, self.steps, strict=False)
        return sum(float(row @ other) / step for row, other, step in parts)
