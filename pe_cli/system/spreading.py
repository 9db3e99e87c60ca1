"""Long jobs side by side, on threads or on a cluster: a model's folds, policies and searches.

A job's result must depend on its piece alone. It then has the same bits wherever it runs.
"""

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import closing, contextmanager
from contextvars import Context, ContextVar
from functools import partial
from queue import SimpleQueue
from threading import Semaphore
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from pe_cli.system.machine import free_memory
from pe_cli.system.progress import report, reporting_to
from pe_cli.system.threads import shared_pool

if TYPE_CHECKING:
    from pe_cli.system.cluster import Cluster

Piece = TypeVar("Piece")
Output = TypeVar("Output")

# No more jobs run at once than have this much free memory each.
JOB_BYTES = 1 << 30
REPORT_SECONDS = 0.05

# Unset within a job, so that a nested `spread` simply runs in turn.
_cluster: ContextVar["Cluster | None"] = ContextVar("cluster", default=None)
_caller: ContextVar["_Caller | None"] = ContextVar("caller", default=None)


@contextmanager
def spreading_over(address: str | None) -> Iterator[None]:
    """Inside, `spread` uses the Dask cluster at this address, if there is one."""
    if not address:
        yield
        return
    from pe_cli.system.cluster import connect

    with connect(address) as cluster:
        token = _cluster.set(cluster)
        try:
            yield
        finally:
            _cluster.reset(token)


def spread(
    work: Callable[[Piece], Output],
    pieces: Iterable[Piece],
    on_done: Callable[[int], object] = lambda count: None,
) -> list[Output]:
    """`map`. A cluster gets one copy of `work`, so that should hold what the pieces share.
    `on_done` is told how many are done."""
    waiting, found = dict(enumerate(pieces)), dict[int, Output]()
    cluster = _cluster.get() if len(waiting) > 1 else None
    for attempt in (*([cluster.attempt] if cluster else []), _on_threads):
        with closing(attempt(work, dict(waiting))) as results:
            for number, result in results:
                found[number] = result
                del waiting[number]
                on_done(len(found))
    return [found[number] for number in range(len(found))]


def _on_threads(
    work: Callable[[Piece], Output], pieces: dict[int, Piece]
) -> Generator[tuple[int, Output]]:
    if len(pieces) < 2 or not (pool := shared_pool()):
        yield from ((number, work(piece)) for number, piece in pieces.items())
        return
    caller = _Caller()
    jobs = {number: pool.submit(caller.job, work, piece) for number, piece in pieces.items()}
    try:
        yield from ((number, caller.serve_until(job).result()) for number, job in jobs.items())
    finally:
        caller.has_left = True
        for job in [job for job in jobs.values() if not job.cancel()]:
            caller.serve_until(job)


def on_calling_thread(errand: Callable[[], Output]) -> Output:
    """From within a job. A user's code may hold what only its own thread can use, and the global
    random generators serve one call at a time."""
    return caller.ask(errand).result() if (caller := _caller.get()) else errand()


class _Caller:
    """The thread that waits for some jobs, and meanwhile runs their errands."""

    def __init__(self) -> None:
        self.errands: SimpleQueue[tuple[Future, Callable[[], Any]] | None] = SimpleQueue()
        self.has_left, self.room = False, Semaphore(max(1, free_memory() // JOB_BYTES))
        self.next_report = 0.0

    def job(self, work: Callable[[Piece], Output], piece: Piece) -> Output:
        def run() -> Output:
            _caller.set(self)
            # Each report is also a chance to stop a job that is no longer wanted.
            with self.room, reporting_to(self._report), np.errstate(all="ignore"):
                report()
                return work(piece)

        return Context().run(run)

    def ask(self, errand: Callable[[], Output]) -> Future[Output]:
        self.errands.put((answer := Future[Output](), errand))
        return answer

    def serve_until(self, job: Future[Output]) -> Future[Output]:
        job.add_done_callback(lambda _: self.errands.put(None))
        while not job.done():
            if asked := self.errands.get():
                self._run(*asked)
        return job

    def _run(self, answer: Future, errand: Callable[[], Any]) -> None:
        try:
            if not self.has_left:
                answer.set_result(errand())
        except Exception as error:
            answer.set_exception(error)
        finally:
            answer.cancel()  # unless it is done

    def _report(self, doing: str | None) -> None:
        if self.has_left:
            raise CancelledError
        # Waking the caller costs the jobs the GIL, and nobody reads so many reports anyway.
        if (now := time.monotonic()) >= self.next_report:
            self.next_report = now + REPORT_SECONDS
            self.ask(partial(report, doing))
