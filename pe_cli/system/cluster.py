"""Work on a Dask cluster, whose workers see the same files and have pe installed."""

import logging
import pickle
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache, partial
from threading import Lock
from typing import Any, TypeVar

from pe_cli.system.errors import InputError, PeError, missing_extra
from pe_cli.system.interrupts import Interrupts
from pe_cli.system.machine import host_memory_limit
from pe_cli.system.progress import OccasionalLines, report, reporting_to
from pe_cli.system.threads import computing

log = logging.getLogger(__name__)

Output = TypeVar("Output")

POLL_SECONDS = 2.0
# How long to wait for new workers once all have left, and for cancelled tasks to save and stop.
PATIENCE_SECONDS, STOPPING_SECONDS = 3600.0, 30.0
# Dask kills a worker at this share of its memory limit.
WORKER_MEMORY_SHARE = 0.95

# pe's clock belongs to the process, so its tasks take turns within one worker.
_one_task = Lock()


class Cluster:
    def __init__(self, client: Any, address: str) -> None:
        self.client, self.address = client, address
        self.last_had_workers: float | None = None
        self.reminders: OccasionalLines | None = None  # while there are no workers
        self._watch_workers()

    def map(self, work: Callable[[Any], Output], items: Iterable[Any]) -> Iterator[Output]:
        """In order, so that sums have the same bits, and few at a time, as results can be large."""
        pending: deque[Any] = deque()
        for item in items:
            pending.append(self._submit(partial(work, item)))
            if len(pending) > 2 * max(len(self.client.nthreads()), 8):
                yield self.result(pending.popleft())
        while pending:
            yield self.result(pending.popleft())

    def attempt(
        self, work: Callable[[Any], Output], pieces: dict[int, Any]
    ) -> Generator[tuple[int, Output]]:
        """The results that the workers can give, by their pieces' numbers. The caller does the rest
        itself, so an error in the work is raised there, just as without a cluster."""
        import cloudpickle

        numbers, tasks, shared = [], [], None
        for number, piece in pieces.items():
            with _left_to_the_caller():
                tasks.append(partial(_on_copies, cloudpickle.dumps(piece)))
                numbers.append(number)
        while not self.client.nthreads():
            self._watch_workers()
            time.sleep(POLL_SECONDS)
        with _left_to_the_caller():
            (shared,) = self.client.scatter([cloudpickle.dumps(work)], hash=False)
        with closing(self.as_finished(tasks if shared else [], shared)) as finished:
            for place, future in finished:
                report()
                with _left_to_the_caller():
                    yield numbers[place], pickle.loads(future.result())
        with suppress(Exception):  # a worker may have gone, or lack pe
            self.client.run(_forget_work)

    def as_finished(
        self, tasks: Iterable[Callable[..., Output]], *shared: Any
    ) -> Generator[tuple[int, Any]]:
        """Each task's number and future, as they finish. Closing it stops the rest."""
        pending = {self._submit(task, *shared): number for number, task in enumerate(tasks)}
        try:
            while pending:
                for future in self._wait(list(pending)):
                    yield pending.pop(future), future
        finally:
            if pending:
                self._stop(list(pending))

    def result(self, future: Any) -> Any:
        from distributed import CancelledError, KilledWorker

        try:
            self._wait([future])
            return future.result()
        except (CancelledError, KilledWorker, ImportError) as error:
            raise PeError(f"the cluster could not finish a task: {error}") from None

    def _submit(self, task: Callable[..., Output], *shared: Any) -> Any:
        """The scheduler runs it again elsewhere if its worker dies."""
        return self.client.submit(_in_turn, task, *shared, pure=False)

    def _wait(self, futures: list[Any]) -> list[Any]:
        """Those that are done, once there are any."""
        next_look, pause = time.monotonic() + POLL_SECONDS, 0.001
        while not (done := [future for future in futures if future.done()]):
            time.sleep(pause := min(1.5 * pause, 0.1))
            if time.monotonic() > next_look:
                self._watch_workers()
                next_look = time.monotonic() + POLL_SECONDS
        return done

    def _watch_workers(self) -> None:
        if self.client.nthreads():
            self.last_had_workers, self.reminders = time.monotonic(), None
            return
        if self.last_had_workers and time.monotonic() - self.last_had_workers > PATIENCE_SECONDS:
            raise PeError(
                f"every worker has left {self.address}, and none has joined since. Start some, "
                "and run this again."
            )
        if self.reminders is None or self.reminders.is_due():
            self.reminders = self.reminders or OccasionalLines()
            state = "No workers are left. " if self.last_had_workers else ""
            log.info("%sWaiting for workers to join %s", state, self.address)

    def _stop(self, futures: list[Any]) -> None:
        deadline = time.monotonic() + STOPPING_SECONDS
        with suppress(OSError):  # the scheduler may be what failed
            self.client.cancel(futures)
            while time.monotonic() < deadline and any(self.client.run(_is_stopping).values()):
                time.sleep(0.1)
            time.sleep(0.1)


class Cancellation(Interrupts):
    """For the task that makes it, on a worker: its client has cancelled it, or has gone."""

    def __init__(self) -> None:
        from distributed import get_worker

        worker = get_worker()
        self.task = worker.state.tasks[worker.get_current_task()]

    @property
    def requested(self) -> bool:
        return self.task.state == "cancelled"


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("`scheduler`", "cluster", "'dask[distributed]'") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"`scheduler` {address}: could not connect ({error}). Check it.") from None
    with client:
        yield Cluster(client, address)


def _is_stopping(dask_worker: Any) -> bool:
    return any(task.state == "cancelled" for task in dask_worker.state.tasks.values())


@contextmanager
def _left_to_the_caller() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("A job runs here, since the cluster could not do it: %r", error)


@lru_cache(1)
def _unpickled(work: bytes) -> Callable[[Any], Any]:
    """A worker's pieces share one copy, and whatever that goes on to fit."""
    return pickle.loads(work)


def _forget_work() -> None:
    _unpickled.cache_clear()


def _on_copies(piece: bytes, work: bytes) -> bytes:
    import cloudpickle

    cancellation = Cancellation()

    def stop_if_cancelled(doing: str | None) -> None:
        if cancellation.requested:
            raise PeError("the job was cancelled")

    with reporting_to(stop_if_cancelled):
        return cloudpickle.dumps(_unpickled(work)(pickle.loads(piece)))


def _in_turn(task: Callable[..., Output], *shared: Any) -> Output:
    from distributed import get_worker

    limit = get_worker().memory_manager.memory_limit
    host_memory_limit.set(limit and int(WORKER_MEMORY_SHARE * limit))
    with _one_task, computing(1):
        return task(*shared)
