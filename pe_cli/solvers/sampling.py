"""All of a run's randomness."""

import json

import numpy as np

from pe_cli.system.state import Stateful


class Sampler(Stateful):
    STATE = {"position": "position"}

    def __init__(self, seed: int, order: str) -> None:
        self.seed, self.in_file_order = seed, order == "file"
        self.rng = np.random.default_rng(seed)

    def rows(self, n: int, start: int, stop: int) -> np.ndarray:
        if not self.in_file_order:
            return self.rng.integers(n, size=stop - start, dtype=np.uint32)
        if stop <= n:
            return np.arange(start, stop, dtype=np.uint32)
        return (np.arange(start, stop) % n).astype(np.uint32)

    def shuffle(self, n: int) -> np.ndarray:
        order = np.arange(n, dtype=np.uint32)
        return order if self.in_file_order else np.random.default_rng(self.seed).permutation(order)

    def fractions(self, count: int) -> np.ndarray:
        return self.rng.random(count)

    @property
    def position(self) -> str:
        return json.dumps(self.rng.bit_generator.state)

    @position.setter
    def position(self, text: str) -> None:
        self.rng.bit_generator.state = json.loads(text)
