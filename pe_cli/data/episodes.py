"""A validated data set, held in memory when small and streamed when not."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from pe_cli.data.header import Header
from pe_cli.data.matrices import FeatureMatrix, stack
from pe_cli.data.part import Encoder, Part
from pe_cli.data.roster import FirstRows, Roster
from pe_cli.data.schema import Schema
from pe_cli.data.survey import Columns, Survey, survey_part
from pe_cli.data.tally import StateSample, Tally
from pe_cli.data.transitions import Transitions
from pe_cli.system.errors import InputError
from pe_cli.system.machine import free_memory

# Rows up to this size are streamed only if memory is short, which changes no bits.
HELD_BYTES = 1 << 28

# Runs a function on each part, in order, on other machines.
PartMapper: TypeAlias = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]
SomeTally = TypeVar("SomeTally", bound=Tally)


@dataclass(frozen=True)
class Episodes:
    name: str
    header: Header
    parts: list[Part]
    part_episodes: list[int]
    survey: Survey
    chunk_rows: int | None = None  # set to stream whatever the size
    mapper: PartMapper | None = None
    inherited: Roster | None = None  # from the episodes that these were made of
    _tallies: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def read(
        cls,
        name: str,
        header: Header,
        parts: list[Part],
        chunk_rows: int | None = None,
        mapper: PartMapper | None = None,
        hold: bool = True,
    ) -> "Episodes":
        """Survey the parts, which checks every row, and `hold` them in memory while they fit."""
        room = min(HELD_BYTES, free_memory() // 8) if hold and not (chunk_rows or mapper) else 0
        width, surveyed, counts = header.width, [], []
        total = Survey(Columns.empty(width))
        remote = iter(mapper(partial(survey_part, width=width), parts)) if mapper else None
        for part in parts:
            survey, held = next(remote) if remote else survey_part(part, width, total.columns, room)
            if held:
                part, room = replace(part, held=tuple(held)), room - survey.size
            total.add(survey)
            surveyed.append(part)
            counts.append(survey.counts["episodes"])
        return cls(name, header, surveyed, counts, total, chunk_rows, mapper)

    @property
    def schema(self) -> Schema:
        return Schema(self.header.observations, self.header.actions)

    @property
    def n(self) -> int:
        return self.survey.counts["rows"]

    @property
    def count(self) -> int:
        return self.survey.counts["episodes"]

    @property
    def is_one_step(self) -> bool:
        return self.survey.counts["terminated"] == self.n

    @cached_property
    def roster(self) -> Roster:
        if self.inherited:
            return self.inherited
        is_described = self.survey.counts["described_rows"]
        firsts = self.filled(self.expect(FirstRows, FirstRows)) if is_described else None
        return Roster.of(self.count, firsts)

    @property
    def must_stream(self) -> bool:
        return bool(self.chunk_rows or self.mapper)

    @property
    def is_small(self) -> bool:
        return self.survey.size <= HELD_BYTES and not self.must_stream

    def chunks(self) -> Iterator[Transitions]:
        start = 0
        for part in self.parts:
            for chunk in part.chunks():
                for tally in self._tallies.values():
                    tally.offer(start, chunk)
                start += chunk.n
                yield chunk

    def expect(self, key: Hashable, make: Callable[[], SomeTally]) -> SomeTally:
        """The tally of this name, which passes made for other reasons will fill from now on."""
        if key not in self._tallies:
            self._tallies[key] = make()
        return self._tallies[key]

    def filled(self, tally: SomeTally) -> SomeTally:
        """It makes a pass if no other has finished the tally."""
        if tally.rows < self.n:
            deque(self.chunks(), maxlen=0)
        return tally

    def sample_rows(self, count: int) -> np.ndarray:
        """The numbers of at most `count` rows, drawn evenly and the same each time."""
        return np.sort(np.random.default_rng(0).choice(self.n, min(count, self.n), replace=False))

    def expect_sample(self, count: int) -> StateSample:
        return self.expect(count, lambda: StateSample(self.sample_rows(count)))

    def sample_states(self, count: int) -> FeatureMatrix:
        return stack(self.filled(self.expect_sample(count)).pieces)

    def discount(self, given: float | None, ends_anyway: bool = False) -> float:
        """`given`, else the data's own. With a horizon, the sum of rewards `ends_anyway`."""
        if ends_anyway and given is None and not self.header.gammas:
            return 1.0
        gamma = self.header.discount(given, self.name)
        if gamma == 1 and not self.survey.counts["terminated"] and not ends_anyway:
            raise InputError(
                f"{self.name}: gamma is 1 but no row is marked in 'terminals', so values are "
                "unbounded. Mark the terminal rows, pass a `gamma` below 1, or pass `horizon` for "
                f"the return of that many steps, as in `horizon={self.survey.longest_episode}`."
            )
        return gamma

    def subset(self, mask: np.ndarray) -> "Episodes":
        """The episodes that the mask marks."""
        parts, masks = [], np.split(mask, np.cumsum(self.part_episodes)[:-1])
        for part, own in zip(self.parts, masks, strict=True):
            if own.any():
                chosen = np.ones(len(own), bool) if part.episodes is None else part.episodes.copy()
                chosen[chosen] = own
                parts.append(replace(part, episodes=chosen))
        return self.derived(parts, self.roster[mask], hold=False)

    def derived(self, parts: list[Part], roster: Roster, hold: bool = True) -> "Episodes":
        episodes = self.read(self.name, self.header, parts, self.chunk_rows, self.mapper, hold)
        return replace(episodes, inherited=roster)

    def encoded(self, encode: Encoder, header: Header) -> "Episodes":
        """Encoding is costly, so its result is held too while that fits."""
        parts = [Part(replace(part, encode=encode).chunks, is_derived=True) for part in self.parts]
        return replace(self, header=header).derived(parts, self.roster)

    def hold_out(self, fraction: float, seed: int) -> tuple["Episodes", "Episodes"]:
        """Whole episodes or clusters, drawn at random: the rest, and the share kept back."""
        labels, units = np.unique(self.roster.units, return_inverse=True)
        if len(labels) < 2:
            kind = "episodes" if self.count < 2 else "clusters"
            raise InputError(f"`holdout` keeps whole {kind} back, but {self.name} has only one.")
        count = min(max(round(fraction * len(labels)), 1), len(labels) - 1)
        held = held_out(count, len(labels), seed)[units]
        return self.subset(~held), self.subset(held)


def held_out(count: int, episodes: int, seed: int) -> np.ndarray:
    """A mask of `count` among so many episodes. Stored runs rely on its staying the same."""
    return np.random.default_rng([seed, 1]).permutation(episodes) < count
