"""What every feature map is, and what it may know of the data."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from pe_cli.data.matrices import FeatureMatrix
from pe_cli.data.spaces import Dimension
from pe_cli.errors import InputError

MOST_DENSE_FEATURES = 20_000


@dataclass(frozen=True)
class Observed:
    """The observations of a data set, in brief."""

    dimensions: list[Dimension]
    low: np.ndarray
    high: np.ndarray
    integral: bool
    rows: int
    spreading: float = 0.0  # per step, of states that drift outwards until a timeout

    @property
    def discrete(self) -> np.ndarray:
        return np.array([dimension.discrete for dimension in self.dimensions])


@dataclass(frozen=True)
class FeatureMap(ABC):
    """The fields are the whole map: they are saved with the weights, so only add to them."""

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
class Frame:
    """The observations, with the bounds that a map is to use."""

    observed: Observed
    low: np.ndarray
    high: np.ndarray

    def head(
        self, kind: str, settings: dict[str, float]
    ) -> tuple[str, list[str], np.ndarray, np.ndarray]:
        """The fields that every map has."""
        given = ",".join(f"{name}={value:.10g}" for name, value in settings.items() if value)
        names = [dimension.name for dimension in self.observed.dimensions]
        return f"{kind}:{given}".rstrip(":"), names, self.low, self.high


def spans(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The length of each dimension; 1 for one that never varies."""
    return np.where(high > low, high - low, 1.0)


def require_width(kind: str, width: int, most: int, remedy: str) -> None:
    if width > most:
        count = f"about 1e{len(str(width)) - 1}" if 10**15 < width < 10**300 else width
        count = "over 1e300" if width >= 10**300 else count
        raise InputError(
            f"--features {kind} would make {count} features; the limit is {most}. {remedy}"
        )
