"""Where cells run. Each executor yields (job, ending) as the jobs finish."""

import multiprocessing
import os
import threading
from collections.abc import Generator
from contextlib import closing, suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from pe_cli.experiments.sweeps.cell import Ending, Job
from pe_cli.system import signals
from pe_cli.system.cluster import Cancellation, connect
from pe_cli.system.errors import PeError


def on_processes(jobs: list[Job], count: int) -> Generator[tuple[Job, Ending]]:
    """A process that dies fails only its own job, which the standard pools cannot do."""
    context, waiting = multiprocessing.get_context("spawn"), jobs[::-1]
    busy: dict[Any, tuple[BaseProcess, Job]] = {}
    idle: list[tuple[BaseProcess, Any]] = []
    try:
        while waiting or busy:
            while waiting and len(busy) < count:
                if not idle:
                    ours, theirs = context.Pipe()
                    idle.append((context.Process(target=_serve, args=(theirs,)), ours))
                    idle[-1][0].start()
                    theirs.close()
                process, pipe = idle.pop()
                busy[pipe] = process, waiting.pop()
                with suppress(OSError):
                    pipe.send(busy[pipe][1])
            ready: list[Any] = wait(busy)
            for pipe in ready:
                process, job = busy[pipe]
                try:
                    ending = pipe.recv()
                except (EOFError, OSError):
                    process.join()
                    ending = job.fail(
                        f"its process died with code {process.exitcode}. Out of memory?"
                    )
                del busy[pipe]
                if ending.status not in ("interrupted", "failed"):
                    idle.append((process, pipe))
                else:
                    pipe.close()
                yield job, ending
    finally:
        # SIGTERM makes a run save its checkpoint, and a closed pipe ends a process.
        for process, _ in busy.values():
            process.terminate()
        for pipe in (*busy, *(pipe for _, pipe in idle)):
            pipe.close()
        for process in multiprocessing.active_children():
            process.join()


def on_cluster(jobs: list[Job], address: str) -> Generator[tuple[Job, Ending]]:
    """Closing it makes the runs that are under way save their checkpoints and stop."""
    tasks = [partial(_on_worker, job) for job in jobs]
    with connect(address) as cluster, closing(cluster.as_finished(tasks)) as finished:
        for number, future in finished:
            try:
                ending = cluster.result(future)
            except PeError as error:
                ending = jobs[number].fail(str(error))
            yield jobs[number], ending


def _on_worker(job: Job) -> Ending:
    return job(Cancellation())


def _serve(pipe: Connection) -> None:
    signals.install()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, OSError, KeyboardInterrupt):
        while not signals.received:
            pipe.send(pipe.recv()(signals.Signals()))


def _exit_with_parent() -> None:
    """An orphan would hold its folder's lock against the next attempt."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
