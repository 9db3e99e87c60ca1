"""Threads for work that releases the GIL.

Callers cut work into pieces by its size alone and combine the results in order, so the bits do
not depend on the number of threads.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

from pe_cli.machine import usable_cpus

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_threads = usable_cpus()


def set_threads(count: int) -> None:
    global _threads
    _threads = count


def thread_map(work: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Iterator[Result]:
    """`map` on threads, in order, holding only a few results at a time. It must not be nested."""
    pieces = list(pieces)
    if _threads == 1 or len(pieces) == 1:
        yield from map(work, pieces)
        return
    pending: deque[Future[Result]] = deque()
    for piece in pieces:
        pending.append(_pool(_threads).submit(work, piece))
        if len(pending) > 2 * _threads:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def thread_each(work: Callable[[Piece], object], pieces: Iterable[Piece]) -> None:
    """`thread_map` for work that writes its result in place."""
    deque(thread_map(work, pieces), maxlen=0)


def spans(length: int, count: int) -> list[tuple[int, int]]:
    """range(length) as at most `count` near-equal (start, stop) pairs."""
    count = max(1, min(count, length))
    return list(pairwise(length * piece // count for piece in range(count + 1)))


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)
