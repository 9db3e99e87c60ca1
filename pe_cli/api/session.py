"""The threads and the cluster that one call works with."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pe_cli.data.episodes import PartMapper
from pe_cli.system.errors import InputError
from pe_cli.system.machine import usable_cpus
from pe_cli.system.threads import computing


@contextmanager
def resources(
    threads: int | None = None, scheduler: str | None = None
) -> Iterator[PartMapper | None]:
    """Yields what runs work on the cluster, if there is one."""
    if os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0"):
        raise InputError(
            "pe's kernels only run compiled. Unset NUMBA_DISABLE_JIT, and restart Python."
        )
    with ExitStack() as stack:
        stack.enter_context(computing(threads or usable_cpus()))
        if not scheduler:
            yield None
            return
        from pe_cli.system.cluster import connect

        yield stack.enter_context(connect(scheduler)).map
