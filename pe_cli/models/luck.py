"""Common random numbers: each rollout meets the same luck, whichever policy it follows."""

from typing import cast

import numpy as np


class Luck:
    """It draws for all the rollouts, so that those which have ended do not shift the others'."""

    def __init__(self, rng: np.random.Generator, count: int) -> None:
        self.rng, self.count = np.random.default_rng(rng.integers(2**63)), count
        self.live = np.arange(count)

    def of(self, live: np.ndarray) -> np.random.Generator:
        """It stands in for a generator that is asked for a row of uniform numbers for each."""
        self.live = live
        return cast(np.random.Generator, self)

    def random(self, shape: tuple[int, ...]) -> np.ndarray:
        return self.rng.random((self.count, *shape[1:]))[self.live]
