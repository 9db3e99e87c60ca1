"""One feature for each combination of discrete values."""

import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from pe_cli.data.matrices import KHot
from pe_cli.features.base import FeatureMap, Frame, require_width
from pe_cli.system.errors import InputError

MOST_STATES = 1 << 27


@dataclass(frozen=True)
class OneHot(FeatureMap):
    kind: ClassVar[str] = "onehot"

    @classmethod
    def build(cls, frame: Frame, settings: dict[str, float]) -> Self:
        observed = frame.observed
        if not observed.integral:
            raise InputError(
                "`features='onehot'` needs observations that are whole numbers. "
                "For a plain grid use `features='tiles:tilings=1,bins=N'`."
            )
        spec, names, low, high = frame.head(cls.kind, settings)
        onehot = cls(spec, names, np.ceil(low), np.floor(high))
        for axis in onehot.clipped(observed.low, observed.high):
            raise InputError(
                f"Observation {names[axis]} runs from {observed.low[axis]:g} to "
                f"{observed.high[axis]:g}, outside its bounds {low[axis]:g} to {high[axis]:g}. "
                "Widen them with `low` and `high`."
            )
        require_width(cls.kind, onehot.width, MOST_STATES, "Use tiles:tilings=1,hash=SIZE,bins=N.")
        return onehot

    @property
    def sizes(self) -> list[int]:
        return [int(size) for size in self.high - self.low + 1]

    @property
    def width(self) -> int:
        return math.prod(self.sizes)

    @property
    def row_entries(self) -> int:
        return 1

    def outside(self, observations: np.ndarray) -> np.ndarray:
        return (observations < self.low) | (observations > self.high) | (observations % 1 != 0)

    def __call__(self, observations: np.ndarray) -> KHot:
        ids = np.clip(observations, self.low, self.high) - self.low
        strides = np.cumprod([1, *self.sizes[:0:-1]], dtype=np.float64)[::-1]
        return KHot((np.round(ids) @ strides).astype(np.uint32)[:, None], self.width)
