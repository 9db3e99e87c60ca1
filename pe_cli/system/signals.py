"""SIGINT and SIGTERM: they stop the program at once, except where it wants to save first."""

import atexit
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from pe_cli.system.interrupts import Interrupts, calls_aside

# Job runners often signal a process and then its group. That is one request, not two.
REPEAT_SECONDS = 1.0

received: int | None = None
_received_at = 0.0
_deferring = False


class Signals(Interrupts):
    @property
    def requested(self) -> bool:
        return received is not None

    def deferred(self) -> AbstractContextManager[None]:
        return deferred()


def install() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _handle)
    atexit.register(_leave_abandoned_calls)


def exit_code() -> int:
    return 128 + (received or signal.SIGINT)


@contextmanager
def deferred() -> Iterator[None]:
    """Inside, a signal only sets `received`. A second Ctrl-C still stops at once."""
    global _deferring
    before, _deferring = _deferring, True
    try:
        yield
    finally:
        _deferring = before


def _leave_abandoned_calls() -> None:
    """An orderly exit would free BLAS's buffers under a factorisation that is still running."""
    if calls_aside and received:
        sys.stderr.flush()
        os._exit(exit_code())


def _handle(number: int, _: object) -> None:
    global received, _received_at
    if received is None:
        received, _received_at = number, time.monotonic()
        if not _deferring:
            raise KeyboardInterrupt
    elif time.monotonic() - _received_at > REPEAT_SECONDS and (
        number == signal.SIGINT or not _deferring
    ):
        raise KeyboardInterrupt
