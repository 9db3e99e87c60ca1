"""A log part of the way to its episodes. Checks look at one, and segmenting makes the next."""

from dataclasses import dataclass

import numpy as np

from pe_cli.data.convention import Convention
from pe_cli.data.row_sets import among, without
from pe_cli.readers.columns.log import Log
from pe_cli.readers.episodes.keys import Keys
from pe_cli.readers.episodes.marks import Marks
from pe_cli.readers.episodes.motion import Motion
from pe_cli.readers.episodes.timeline import Timeline


@dataclass(frozen=True)
class Draft:
    log: Log
    keyed: frozenset[str]  # the roles that the user has named, if only as absent
    keys: Keys
    motion: Motion
    convention: Convention
    marks: Marks
    timeline: Timeline
    streams: np.ndarray  # the rows that begin another environment's
    horizon: int | None = None

    @property
    def states_its_rows(self) -> bool:
        """Whether a column or the layout says of each row that it is a step of an episode."""
        return self.timeline.is_named or self.keys.first_step is not None

    @property
    def usual_rows(self) -> np.ndarray:
        """Among the first rows, those that end nothing."""
        return without(self.motion.inner_rows(self.timeline), self.marks.ends)

    @property
    def is_followed(self) -> np.ndarray:
        """For each stretch, whether a flag ends it and its environment's next begins at once."""
        timeline = self.timeline
        touches = np.append(timeline.starts[1:] == timeline.stops[:-1], False)
        is_flagged = timeline.ends_on(self.marks.ends)
        return touches[: len(is_flagged)] & is_flagged & ~among(timeline.stops, self.streams)

    def first_flags(self) -> np.ndarray:
        """Where each stretch would stop, were it to end at its first flag."""
        return self.timeline.up_to_first(self.marks.ends)
