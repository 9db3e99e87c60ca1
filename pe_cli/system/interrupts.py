"""How a caller asks long work to save what it has and stop."""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from typing import Any, Generic, TypeVar

Output = TypeVar("Output")

POLL_SECONDS = 0.1
# The threads that are inside a call of `Aside`, which may have been abandoned.
calls_aside: set[threading.Thread] = set()


class Interrupts:
    """These never come. Ctrl-C then raises KeyboardInterrupt, as anywhere else in Python."""

    @property
    def requested(self) -> bool:
        return False

    def deferred(self) -> AbstractContextManager[None]:
        """Inside, the work watches `requested`, and should not be stopped from outside."""
        return nullcontext()

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Inside, a request raises `Abandoned` from any call that is made `Aside`."""
        token = _watched.set(self)
        try:
            yield
        finally:
            _watched.reset(token)


_watched: ContextVar[Interrupts | None] = ContextVar("watched", default=None)


class Abandoned(KeyboardInterrupt):
    """A long call was left unfinished, because a stop was requested."""


class Aside(Generic[Output]):
    """Makes a long call into a compiled library on a thread of its own, since Python handles no
    signal until such a call returns.

    The thread owns the result for as long as this object lives, because SuperLU's memory is freed
    by, or with, the thread that took it.
    """

    def __init__(self, call: Callable[[], Output]) -> None:
        results: list[Any] = []
        is_done, is_released = threading.Event(), threading.Event()

        def work() -> None:
            calls_aside.add(threading.current_thread())
            try:
                results.append(call())
            except BaseException as error:
                results.append(error)
            calls_aside.discard(threading.current_thread())
            is_done.set()
            is_released.wait()
            results.clear()

        def release() -> None:
            """It also runs at exit, where a thread that still held a factor would be torn down."""
            is_released.set()
            if is_done.is_set() and thread is not threading.current_thread():
                thread.join()

        self._results, interrupts = results, _watched.get()
        thread = threading.Thread(target=copy_context().run, args=(work,), daemon=True)
        thread.start()
        weakref.finalize(self, release)
        while not is_done.wait(POLL_SECONDS):
            if interrupts and interrupts.requested:
                raise Abandoned
        if isinstance(results[0], BaseException):
            raise results.pop()

    @property
    def result(self) -> Output:
        return self._results[0]


def abandonable(function: Callable[..., Output], *args: Any, **keywords: Any) -> Output:
    return Aside(lambda: function(*args, **keywords)).result
