"""Work on a Dask cluster, whose workers see the same files and have pe installed."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import Any, TypeVar

from pe_cli.data.dataset import PartMapper
from pe_cli.data.part import Part
from pe_cli.errors import InputError, PeError

log = logging.getLogger(__name__)

Result = TypeVar("Result")

# pe's clock and thread limits belong to the process, so its tasks take turns within one worker.
_one_task = Lock()


@contextmanager
def connect(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. Install the extra pe-cli[cluster], or run: "
            "pip install 'dask[distributed]'"
        ) from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address}: could not connect ({error}). Check it.") from None
    with client:
        if not client.nthreads():
            log.info("Waiting for workers to join %s", address)
        yield client


def submit(client: Any, task: Callable[[], Result]) -> Any:
    """The scheduler runs it again elsewhere if its worker dies."""
    return client.submit(_in_turn, task, pure=False)


def result(future: Any) -> Any:
    from distributed import CancelledError, KilledWorker

    try:
        return future.result()
    except (CancelledError, KilledWorker, ImportError) as error:
        raise PeError(f"the cluster could not finish a task: {error}") from None


def part_mapper(client: Any) -> PartMapper:
    def mapper(work: Callable[[Part], Any], parts: list[Part]) -> Iterator[Any]:
        # In order, so that sums have the same bits, and few at a time, since results can be large.
        pending: deque[Any] = deque()
        for part in parts:
            sent = replace(part, path=part.path.absolute(), options=part.options.anchored())
            pending.append(submit(client, partial(work, sent)))
            if len(pending) > 2 * max(len(client.nthreads()), 8):
                yield result(pending.popleft())
        while pending:
            yield result(pending.popleft())

    return mapper


def _in_turn(task: Callable[[], Result]) -> Result:
    import numpy as np
    import scipy.linalg  # noqa: F401  (so that its BLAS is loaded, and can be limited)
    from threadpoolctl import threadpool_limits

    with _one_task, threadpool_limits(1), np.errstate(all="ignore"):
        return task()
