"""Progress on standard error: a bar on a terminal, and an occasional line in a batch log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from enum import Enum, auto
from itertools import count

log = logging.getLogger(__name__)

# The wait between lines starts here and doubles up to here.
FIRST_LINE_SECONDS, LONGEST_WAIT = 10.0, 600.0
QUIET_SECONDS = 2.0


class OccasionalLines:
    def __init__(self) -> None:
        self.wait = FIRST_LINE_SECONDS
        self.next_line = time.monotonic() + self.wait

    def is_due(self) -> bool:
        if time.monotonic() < self.next_line:
            return False
        self.wait = min(2 * self.wait, LONGEST_WAIT)
        self.next_line = time.monotonic() + self.wait
        return True


class Display(Enum):
    NONE = auto()
    BAR = auto()
    BY_TERMINAL = auto()  # a bar at a terminal, and otherwise lines in this module's log


class Progress:
    def __init__(self, name: str, total: int | None, display: Display, unit: str = "epoch") -> None:
        self.name, self.shown, self.unit, self.note = name, display is not Display.NONE, unit, ""
        self.lines = OccasionalLines()
        self.bar = None
        if display is Display.BAR or (self.shown and sys.stderr.isatty()):
            from tqdm import tqdm

            share = "{percentage:3.0f}%|{bar}| " if total else ""
            done = "{n:.4g}/{total}" if total else "{n:.0f}"
            layout = f"{{desc}}: {share}{unit} {done} [{{elapsed}}{{postfix}}]"
            # Unless a bar was asked for, a short run is better without one.
            delay = 0 if display is Display.BAR else 0.5
            self.bar = tqdm(desc=name, total=total, bar_format=layout, leave=False, delay=delay)

    def update(self, done: float, note: str | None = None) -> None:
        self.note = note or self.note
        if self.bar is not None:
            self.bar.set_postfix_str(self.note, refresh=False)
            self.bar.update(done - self.bar.n)
        elif self.shown and self.lines.is_due():
            note = f", {self.note}" if self.note else ""
            log.info("%s: %s %g%s", self.name, self.unit, done, note)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


# Unset in the threads of a pool, but for a job of `spread`.
_reporter: ContextVar[Callable[[str | None], None] | None] = ContextVar("reporter", default=None)


def report(doing: str | None = None) -> None:
    """One more step of some long work is done. Only a `reporting` caller shows it."""
    if reporter := _reporter.get():
        reporter(doing)


@contextmanager
def reporting_to(reporter: Callable[[str | None], None]) -> Iterator[None]:
    token = _reporter.set(reporter)
    try:
        yield
    finally:
        _reporter.reset(token)


@contextmanager
def reporting(display: Display) -> Iterator[None]:
    """Shows what the models are doing, once they have been at it for a while."""
    began, bars, steps, note = time.monotonic(), list[Progress](), count(1), ""

    def show(doing: str | None) -> None:
        nonlocal note
        note = doing or note
        if not bars and time.monotonic() > began + QUIET_SECONDS:
            bars.append(stack.enter_context(closing(Progress("models", None, display, "step"))))
        if bars:
            bars[0].update(next(steps), note)

    with ExitStack() as stack, reporting_to(show):
        yield
