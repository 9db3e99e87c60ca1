"""Which stored rows make which episode."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from pe_cli.data.row_sets import among, union

PER_STRETCH = ("starts", "stops", "terminated", "has_next", "midway")


@dataclass(frozen=True)
class Timeline:
    """Stretches of rows in order. Each is one episode, unless it holds unmarked resets."""

    starts: np.ndarray
    stops: np.ndarray
    terminated: np.ndarray
    has_next: np.ndarray  # the row after the stretch holds the state that it ended in
    midway: np.ndarray  # the log joins the episode after its start
    is_delimited: bool = False  # by something other than the flags for ends
    is_named: bool = False  # ids or the layout give each row's episode, so no reset is unmarked
    knows_starts: bool = False  # a column marks them, so an unmarked reset is not one
    dropped: Counter[str] = field(default_factory=Counter)  # rows, by the reason
    at_horizon: int = 0  # the episodes that count as terminated only since the horizon ends there
    losses: np.ndarray | None = None  # the rows at which episodes were lost, if a column says

    @classmethod
    def of(cls, starts: np.ndarray, stops: np.ndarray) -> Self:
        return cls(starts, stops, *np.zeros((3, len(starts)), bool))

    @property
    def lengths(self) -> np.ndarray:
        return self.stops - self.starts

    @property
    def is_lost(self) -> np.ndarray:
        return np.zeros(len(self.stops), bool) if self.losses is None else self.ends_on(self.losses)

    def up_to_first(self, rows: np.ndarray) -> np.ndarray:
        """Where each stretch would stop, were it to end at the first of these sorted rows."""
        firsts = np.append(rows, self.stops[-1:])[np.searchsorted(rows, self.starts)]
        return np.minimum(firsts + 1, self.stops)

    def stretch_of(self, rows: np.ndarray) -> np.ndarray:
        """The number of the stretch that holds each row, or −1."""
        numbers = np.searchsorted(self.starts, rows, "right") - 1
        return np.where(rows < np.append(self.stops, 0)[numbers], numbers, -1)

    def split(self, rows: np.ndarray) -> Self:
        """With a stretch beginning at each of the rows."""
        starts = union(self.starts, rows[self.stretch_of(rows) >= 0])
        parents = self.stretch_of(starts)
        is_last = np.append(np.diff(parents) > 0, True)[: len(starts)]
        return replace(
            self,
            starts=starts,
            stops=np.where(is_last, self.stops[parents], np.roll(starts, -1)),
            terminated=self.terminated[parents] & is_last,
            has_next=self.has_next[parents] & is_last,
            midway=self.midway[parents] & (starts == self.starts[parents]),
        )

    def trimmed(self, starts: np.ndarray, stops: np.ndarray, reason: str | None = None) -> Self:
        """With shorter stretches, and without those that have nothing left. With a `reason`, the
        rows count as dropped."""
        lost = int((self.lengths - np.maximum(stops - starts, 0)).sum())
        dropped = self.dropped + Counter({reason: lost} if reason else {})
        shorter, kept = replace(self, starts=starts, stops=stops, dropped=dropped), stops > starts
        return replace(shorter, **{name: getattr(shorter, name)[kept] for name in PER_STRETCH})

    def followed(self, by_next_state: np.ndarray | bool) -> Self:
        return replace(self, has_next=self.has_next | by_next_state)

    def without(self, rows: np.ndarray, reason: str) -> Self:
        pieces = self.split(union(*runs_of(rows)))
        stops = np.where(among(pieces.starts, rows), pieces.starts, pieces.stops)
        return pieces.trimmed(pieces.starts, stops, reason)

    def ends_on(self, rows: np.ndarray) -> np.ndarray:
        """For each stretch, whether its last row is among `rows`."""
        return among(self.stops - 1, rows)

    def rows_before(self, rows: np.ndarray) -> np.ndarray:
        """How many rows of the stretches come before each of these."""
        numbers = np.maximum(np.searchsorted(self.starts, rows, "right") - 1, 0)
        inside = np.clip(rows - self.starts[numbers], 0, self.lengths[numbers])
        return (np.cumsum(self.lengths) - self.lengths)[numbers] + inside

    def kept(self, start: int, stop: int) -> np.ndarray:
        """A mask of the rows from `start` to `stop` that lie in a stretch."""
        own = slice(np.searchsorted(self.stops, start, "right"), np.searchsorted(self.starts, stop))
        edges = np.clip(np.column_stack([self.starts[own], self.stops[own]]).ravel(), start, stop)
        lengths = np.diff(edges, prepend=start, append=stop)
        return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)


def runs_of(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The starts and stops of the runs of consecutive numbers."""
    gaps = np.diff(rows, prepend=-2, append=-2) != 1
    return rows[gaps[:-1]], rows[gaps[1:]] + 1
