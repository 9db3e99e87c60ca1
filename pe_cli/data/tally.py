"""Work that needs one look at every row, and takes it from whichever pass comes first."""

from abc import ABC, abstractmethod

import numpy as np

from pe_cli.data.matrices import FeatureMatrix
from pe_cli.data.transitions import Transitions
from pe_cli.system.once import fitting


class Tally(ABC):
    rows = 0  # taken in so far

    @abstractmethod
    def add(self, chunk: Transitions) -> None:
        """Of the rows from `self.rows` on."""

    def offer(self, start: int, chunk: Transitions) -> None:
        """A pass may stop early. Every pass cuts the same chunks, so a later one goes on."""
        with fitting(self, "rows"):
            if start == self.rows:
                self.add(chunk)
                self.rows += chunk.n


class StateSample(Tally):
    def __init__(self, chosen: np.ndarray) -> None:
        self.chosen = chosen
        self.pieces: list[FeatureMatrix] = []

    def add(self, chunk: Transitions) -> None:
        first, last = np.searchsorted(self.chosen, [self.rows, self.rows + chunk.n])
        self.pieces.append(chunk.states[self.chosen[first:last] - self.rows])
