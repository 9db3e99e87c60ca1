"""Settings of the interpreter that shorten a command. A library call leaves them alone."""

import atexit
import gc
import importlib.util
import sys
from collections.abc import Callable
from typing import TypeVar

Function = TypeVar("Function", bound=Callable[..., object])

# More than a command's imports make.
OBJECTS_BETWEEN_COLLECTIONS = 400_000
# SciPy imports these with the rest of NumPy, and pe never uses them.
UNUSED_PARTS_OF_NUMPY = ("f2py", "testing")
ROOMY_FRAME_SLOTS = 1 << 15


def collect_garbage_seldom() -> None:
    """Importing Numba makes many objects and little garbage. Collecting it, as it comes and again
    at exit, would take a fifth of a small run."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def defer_unused_imports() -> None:
    """They still load if anything asks for them."""
    import numpy

    for name in set(UNUSED_PARTS_OF_NUMPY) - vars(numpy).keys():
        if (spec := importlib.util.find_spec(f"numpy.{name}")) and spec.loader:
            spec.loader = importlib.util.LazyLoader(spec.loader)
            sys.modules[spec.name] = vars(numpy)[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[spec.name])


def with_roomy_stack(function: Function) -> Function:
    """CPython keeps frames in blocks of 16 kB, and maps and unmaps a block for each call that
    crosses an edge. A loop at such a depth, as in nested imports, then crawls. One large frame gets
    a block of twice its size, whose other half holds all the calls below it."""
    function.__code__ = function.__code__.replace(co_stacksize=ROOMY_FRAME_SLOTS)
    return function
