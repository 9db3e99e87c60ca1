"""What every layout is read into: runs of consecutive rows, still on disk."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pe_cli.data.columns import Column, States


@dataclass(frozen=True)
class Table:
    """Rows `start` to `stop` of some columns. An episode never runs on into another table."""

    states: States
    next_states: States | None
    rewards: Column | None  # None only when the states alone are wanted
    terminals: Column | None
    timeouts: Column | None
    ratios: Column | None
    start: int
    stop: int

    def flags(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """The terminals and timeouts of some rows."""
        terminals, timeouts = (
            column.read(start, stop) if column else np.zeros(stop - start, bool)
            for column in (self.terminals, self.timeouts)
        )
        return terminals, timeouts

    def until_terminals(self) -> Iterator["Table"]:
        """The table without the rows between a terminal and the next timeout."""
        terminals, timeouts = self.flags(self.start, self.stop)
        begin = 0
        for end in (*(np.flatnonzero(timeouts[:-1]) + 1).tolist(), len(timeouts)):
            hits = np.flatnonzero(terminals[begin:end])
            last = begin + int(hits[0]) + 1 if len(hits) else end
            yield replace(self, start=self.start + begin, stop=self.start + last)
            begin = end


class Derived:
    """Flags that a layout works out, since the file does not hold them as such."""

    def __init__(self, flags: np.ndarray, label: str) -> None:
        self.flags, self.label, self.rows = flags, label, len(flags)

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.flags[start:stop]
