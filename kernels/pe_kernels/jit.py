"""The decorators that compile every kernel, and the clock that times compiling."""

import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit
from numba.core import event

from pe_kernels import compile_clock
from pe_kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts. Full fastmath would drop NaN checks.
OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
INLINE_OPTIONS = OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first call, cache on disk and release the GIL. The caller provides all arrays."""
    dispatcher = njit(nogil=True, **OPTIONS)(function)
    if dispatcher is not function:  # NUMBA_DISABLE_JIT hands the function back
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """A helper that only kernels call."""
    return cast(Function, njit(**INLINE_OPTIONS)(function))


class _CompileTimer(event.Listener):
    """Numba holds its compiler lock while it compiles or loads a kernel."""

    def __init__(self) -> None:
        self.waiting = 0
        self.since = 0.0

    def on_start(self, _: event.Event) -> None:
        if not self.waiting:
            self.since = time.perf_counter()
        self.waiting += 1

    def on_end(self, _: event.Event) -> None:
        self.waiting -= 1
        if not self.waiting:
            compile_clock.seconds += time.perf_counter() - self.since


event.register("numba:compiler_lock", _CompileTimer())
