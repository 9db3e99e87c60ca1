"""The decorators that compile every kernel."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from numba import njit
from numba.extending import overload

from pe_kernels.cache import KernelCache
from pe_kernels.clock import work_clock

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts. Full fastmath would drop NaN checks.
OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
INLINE_OPTIONS = OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first call, cache on disk and release the GIL. The caller provides all arrays."""
    dispatcher = njit(nogil=True, **OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    # Numba calls this on meeting new argument types, to load or compile the code for them.
    dispatcher._compile_for_args = work_clock.paused()(dispatcher._compile_for_args)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """A helper that only kernels call."""
    return cast(Function, njit(**INLINE_OPTIONS)(function))


def inline_with(*freedoms: str) -> Callable[[Function], Function]:
    """`inline`, with LLVM free to "contract" a product and a sum, or to "reassoc"iate sums."""
    return njit(**INLINE_OPTIONS, fastmath=set(freedoms))


def by_form(implementations: dict[type, Function]) -> Function:
    """One helper, whose body is picked at compile time by the class of its first argument."""

    @wraps(next(iter(implementations.values())))
    def helper(*args: Any) -> Any:
        raise NotImplementedError("only kernels can call this")

    @wraps(helper)
    def pick(matrix: Any, *args: Any) -> Function:
        return implementations[matrix.instance_class]

    overload(helper, jit_options=INLINE_OPTIONS)(pick)
    return cast(Function, helper)
