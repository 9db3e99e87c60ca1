"""What every feature map is, and what it may know of the data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from pe_cli.data import combine
from pe_cli.data.episodes import Episodes
from pe_cli.data.header import Header, Reference
from pe_cli.data.matrices import FeatureMatrix
from pe_cli.data.part import Encoder, rows_per_chunk
from pe_cli.data.schema import Dimension
from pe_cli.data.transitions import Transitions
from pe_cli.system.errors import InputError
from pe_cli.system.threads import thread_each
from pe_kernels.layout import Source

MOST_DENSE_FEATURES = 20_000
SAMPLE_ROWS = 20_000
BLOCK_ROWS, BLOCK_ENTRIES = 512, 1 << 15


@dataclass(frozen=True)
class Observed:
    """The observations of a data set, in brief."""

    dimensions: list[Dimension]
    low: np.ndarray
    high: np.ndarray
    integral: bool
    rows: int

    @classmethod
    def of(cls, episodes: Episodes) -> Self:
        survey, space = episodes.survey, episodes.header.observations
        dimensions = space.dimensions if space else []
        return cls(dimensions, survey.columns.low, survey.columns.high, survey.integral, episodes.n)

    @property
    def discrete(self) -> np.ndarray:
        return np.array([dimension.discrete for dimension in self.dimensions])


@dataclass(frozen=True)
class FeatureMap(ABC):
    """The fields are the whole map. `features.stored` says how they are saved."""

    kind: ClassVar[str]
    # The settings that a spec may give, with their defaults. 0 means "from the data".
    defaults: ClassVar[dict[str, float]] = {}

    spec: str
    names: list[str]  # of the observation's dimensions
    low: np.ndarray
    high: np.ndarray

    @classmethod
    @abstractmethod
    def build(cls, frame: "Frame", settings: dict[str, float]) -> Self: ...

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of features."""

    @abstractmethod
    def __call__(self, observations: np.ndarray) -> FeatureMatrix: ...

    @property
    def row_entries(self) -> int:
        return self.width

    def require_consistent(self) -> None:
        """Raises a ValueError or an IndexError if the fields, as loaded, do not fit together."""
        if not self.low.shape == self.high.shape == (len(self.names),):
            raise ValueError("the bounds do not match the names")
        if not self(self.low[None]).shape == (1, self.width) or not (self.low <= self.high).all():
            raise ValueError("the fields do not fit together")

    def encode(self, episodes: Episodes) -> Episodes:
        """The same episodes, with features in place of observations."""
        return episodes.encoded(*self.encoding(episodes))

    def encoding(self, episodes: Episodes) -> tuple[Encoder, Header]:
        header = episodes.header
        known = header.reference
        known = known and Reference(self(known.states.algebra()), known.values)
        encoder = partial(self._encode_chunk, rows_per_chunk(self.row_entries, episodes.chunk_rows))
        return encoder, replace(header, width=self.width, reference=known)

    def _encode_chunk(self, most_rows: int, chunk: Transitions) -> Iterator[Transitions]:
        for piece in combine.split(chunk, most_rows):
            yield replace(piece, states=self(piece.states.algebra()))

    def outside(self, observations: np.ndarray) -> np.ndarray:
        """For each entry, whether it lies past the bounds by more than float32's rounding."""
        slack = 1e-6 * np.maximum(np.abs(self.low), np.abs(self.high))
        return (observations < self.low - slack) | (observations > self.high + slack)

    def clipped(self, low: np.ndarray, high: np.ndarray) -> list[int]:
        """The dimensions in which data of this range is moved to a bound."""
        return np.flatnonzero(self.outside(low) | self.outside(high)).tolist()

    def unit(self, observations: np.ndarray) -> np.ndarray:
        """Observations scaled to [0, 1] and clipped there."""
        return np.clip((observations - self.low) / spans(self.low, self.high), 0, 1)


@dataclass(frozen=True)
class PointMap(FeatureMap):
    """Dense features that compiled kernels can make from a state's point, which is far smaller."""

    # Whether it whitens what the kernels make. That costs d² a row, so `fold` does it to weights.
    is_whitened: ClassVar[bool] = False

    def points(self, observations: np.ndarray) -> np.ndarray:
        return self.unit(observations)

    @property
    def point_width(self) -> int:
        return self.points(self.low[None]).shape[1]

    @abstractmethod
    def for_kernels(self, points: np.ndarray, precision: type) -> Source: ...

    def fold(self, weights: np.ndarray) -> np.ndarray:
        """The weights that give the same values from the features that kernels make."""
        return weights

    def unfold(self, sums: np.ndarray) -> np.ndarray:
        """The transpose of `fold`."""
        return sums


@dataclass(frozen=True)
class Frame:
    """The observations, with the bounds that a map is to use."""

    observed: Observed
    low: np.ndarray
    high: np.ndarray
    episodes: Episodes | None = None

    def sample(self) -> np.ndarray:
        """Observations from all over the data."""
        if self.episodes is None:
            return np.array([self.low, self.high])
        return self.episodes.sample_states(SAMPLE_ROWS).algebra()

    def head(
        self, kind: str, settings: dict[str, float]
    ) -> tuple[str, list[str], np.ndarray, np.ndarray]:
        """The fields that every map has."""
        given = ",".join(f"{name}={value:.10g}" for name, value in settings.items() if value)
        names = [dimension.name for dimension in self.observed.dimensions]
        return f"{kind}:{given}".rstrip(":"), names, self.low, self.high


def in_blocks(
    encode: Callable[[np.ndarray], np.ndarray],
    rows: np.ndarray,
    width: int,
    dtype: type = np.float64,
) -> np.ndarray:
    """`encode(rows)`, on threads, and in blocks that stay in the cache."""
    out: np.ndarray = np.empty((len(rows), width), dtype)
    size = max(BLOCK_ROWS, BLOCK_ENTRIES // max(width, 1))

    def fill(start: int) -> None:
        out[start : start + size] = encode(rows[start : start + size])

    thread_each(fill, range(0, len(rows), size))
    return out


def spans(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The length of each dimension; 1 for one that never varies."""
    return np.where(high > low, high - low, 1.0)


def require_width(kind: str, width: int, most: int, remedy: str) -> None:
    if width > most:
        count = f"about 1e{len(str(width)) - 1}" if 10**15 < width < 10**300 else width
        count = "over 1e300" if width >= 10**300 else count
        raise InputError(
            f"`features='{kind}'` would make {count} features; the limit is {most}. {remedy}"
        )
