"""A clock that stands still while kernels compile or data loads. It does not import Numba."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Clock:
    def __init__(self) -> None:
        self._pauses = 0
        self._paused_at = 0.0
        self._lost = 0.0

    def now(self) -> float:
        return time.perf_counter() - self._lost

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Pauses may nest, and overlap across threads."""
        self._pauses += 1
        if self._pauses == 1:
            self._paused_at = time.perf_counter()
        try:
            yield
        finally:
            self._pauses -= 1
            if self._pauses == 0:
                self._lost += time.perf_counter() - self._paused_at


work_clock = Clock()
