"""Threads for work that releases the GIL.

Callers cut work into pieces by its size alone and combine the results in order, so the bits do
not depend on the number of threads.
"""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import lru_cache
from itertools import chain, islice, pairwise
from threading import Lock, get_ident
from typing import Any, TypeVar

Piece = TypeVar("Piece")
Output = TypeVar("Output")

# Unset in the pool's own threads, so that a nested map simply runs in turn.
_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)


@lru_cache(1)
def _libraries(modules: int) -> Any:
    """Finding them takes milliseconds, and only an import brings new ones."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _SingleThreadedBlas:
    """The limit belongs to the process, so it is lifted when the last of its users leaves."""

    def __init__(self) -> None:
        self.lock, self.users, self.limit = Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        import scipy.linalg  # noqa: F401  (so that its BLAS is loaded, and can be limited)

        with self.lock:
            if not self.users:
                self.limit.enter_context(_libraries(len(sys.modules)).limit(limits=1))
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.limit.close()


_single_threaded_blas = _SingleThreadedBlas()


@contextmanager
def computing(threads: int) -> Iterator[None]:
    """Inside, `thread_map` has this many threads, and BLAS one, since its own change the bits.

    Overflow raises no warning, because a run reports it as its verdict.
    """
    import numpy as np

    pool = ThreadPoolExecutor(threads, initializer=lambda: np.seterr(all="ignore"))
    token = _pool.set((pool, threads) if threads > 1 else None)
    with _single_threaded_blas, np.errstate(all="ignore"):
        try:
            yield
        finally:
            _pool.reset(token)
            pool.shutdown(cancel_futures=True)


def shared_pool() -> ThreadPoolExecutor | None:
    """None with one thread, and in the pool's own threads."""
    return shared[0] if (shared := _pool.get()) else None


def thread_count() -> int:
    return shared[1] if (shared := _pool.get()) else 1


def thread_map(work: Callable[[Piece], Output], pieces: Iterable[Piece]) -> Iterator[Output]:
    """`map` on threads, in order, holding only a few pieces and results at a time."""
    pieces = iter(pieces)
    head = list(islice(pieces, 2))
    if len(head) < 2 or not (shared := _pool.get()):
        yield from map(work, chain(head, pieces))
        return
    pool, threads = shared
    pending: deque[Future[Output]] = deque()
    for piece in chain(head, pieces):
        pending.append(pool.submit(work, piece))
        if len(pending) > 2 * threads:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def thread_each(work: Callable[[Piece], object], pieces: Iterable[Piece]) -> None:
    """`thread_map` for work that writes its result in place."""
    deque(thread_map(work, pieces), maxlen=0)


def read_ahead(items: Iterator[Output]) -> Iterator[Output]:
    """Each item is made on another thread while the one before it is in use."""
    if not (shared := _pool.get()):
        yield from items
        return
    pool, end, caller = shared[0], object(), get_ident()
    pending: Future[Any] = pool.submit(next, items, end)
    try:
        while (item := pending.result()) is not end:
            pending = pool.submit(next, items, end)
            yield item
    finally:
        # The caller may be about to close what is being read, so it waits. The garbage collector
        # must not, since it may be running on the very thread that reads.
        if not pending.cancel() and get_ident() == caller:
            pending.exception()


def ranges(length: int, count: int) -> list[tuple[int, int]]:
    """range(length) as at most `count` near-equal (start, stop) pairs."""
    count = max(1, min(count, length))
    return list(pairwise(length * piece // count for piece in range(count + 1)))
