"""Dense features: raw, polynomial, Fourier and radial."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, count, islice, pairwise, takewhile
from typing import ClassVar, Self

import numpy as np

from pe_cli.data.matrices import Dense
from pe_cli.features.base import (
    MOST_DENSE_FEATURES,
    FeatureMap,
    Frame,
    PointMap,
    in_blocks,
    require_width,
)
from pe_kernels.layout import BellRows, ProductRows, WaveRows, in_lines

# A full grid of frequencies or centres is the default up to this many features.
FULL_GRID = 4096
DEFAULT_TERMS = 512
# A bump that no state comes near must count as unvisited, not as a tiny feature.
LEAST_BUMP = 1e-16


@dataclass(frozen=True)
class Raw(FeatureMap):
    """The observation as it is, and then a constant."""

    kind: ClassVar[str] = "raw"

    @classmethod
    def build(cls, frame: Frame, settings: dict[str, float]) -> Self:
        return cls(*frame.head(cls.kind, settings))

    @property
    def width(self) -> int:
        return len(self.low) + 1

    def clipped(self, low: np.ndarray, high: np.ndarray) -> list[int]:
        return []

    def __call__(self, observations: np.ndarray) -> Dense:
        return Dense(np.column_stack([observations, np.ones(len(observations))]))


@dataclass(frozen=True)
class Polynomial(PointMap):
    """Products of Legendre polynomials, which span the monomials and are far better conditioned."""

    kind: ClassVar[str] = "poly"
    defaults: ClassVar[dict[str, float]] = {"degree": 2, "terms": 0}

    degrees: np.ndarray  # (d, D)

    @classmethod
    def build(cls, frame: Frame, settings: dict[str, float]) -> Self:
        dimensions, degree = len(frame.low), int(settings["degree"])
        width = min(int(settings["terms"]) or math.inf, math.comb(dimensions + degree, dimensions))
        require_width(cls.kind, int(width), MOST_DENSE_FEATURES, "Lower degree, or set terms.")
        return cls(*frame.head(cls.kind, settings), simplest_terms(dimensions, degree, int(width)))

    @property
    def width(self) -> int:
        return len(self.degrees)

    def points(self, observations: np.ndarray) -> np.ndarray:
        """Each dimension's polynomials."""
        table = np.polynomial.legendre.legvander(
            2 * self.unit(observations) - 1, self.degrees.max()
        )
        return table.reshape(len(table), math.prod(table.shape[1:]))

    @cached_property
    def factors(self) -> np.ndarray:
        """For each term, the entries of a point that it multiplies. It has only a few."""
        count = max(1, int(np.count_nonzero(self.degrees, axis=1).max()))
        axes = np.argsort(self.degrees == 0, axis=1, kind="stable")[:, :count]
        return axes * (self.degrees.max() + 1) + np.take_along_axis(self.degrees, axes, axis=1)

    def for_kernels(self, points: np.ndarray, precision: type) -> ProductRows:
        return ProductRows(points, self.factors)

    def __call__(self, observations: np.ndarray) -> Dense:
        picks = self.factors.T

        def encode(block: np.ndarray) -> np.ndarray:
            table = self.points(block).T.copy()
            product = table[picks[0]]
            for pick in picks[1:]:
                product *= table[pick]
            return product.T

        return Dense(in_blocks(encode, observations, self.width))


@dataclass(frozen=True)
class Fourier(PointMap):
    """cos(π c·x) for whole-number frequencies c of at most `order`, with x scaled to [0, 1]."""

    kind: ClassVar[str] = "fourier"
    defaults: ClassVar[dict[str, float]] = {"order": 3, "terms": 0}

    frequencies: np.ndarray  # (d, D)

    @classmethod
    def build(cls, frame: Frame, settings: dict[str, float]) -> Self:
        dimensions, order = len(frame.low), int(settings["order"])
        full = (order + 1) ** dimensions
        terms = int(settings["terms"]) or (0 if full <= FULL_GRID else DEFAULT_TERMS)
        width = min(terms or full, full)
        require_width(cls.kind, width, MOST_DENSE_FEATURES, "Lower terms.")
        head = frame.head(cls.kind, settings | {"terms": terms})
        return cls(*head, simplest_terms(dimensions, order, width))

    @property
    def width(self) -> int:
        return len(self.frequencies)

    def for_kernels(self, points: np.ndarray, precision: type) -> WaveRows:
        return WaveRows(points, in_lines(self.frequencies / 2, precision))

    def __call__(self, observations: np.ndarray) -> Dense:
        rates = np.pi * self.frequencies.T
        return Dense(
            in_blocks(lambda rows: np.cos(self.unit(rows) @ rates), observations, self.width)
        )


@dataclass(frozen=True)
class Radial(PointMap):
    """Gaussian bumps, on a grid or scattered by a fixed seed, and then a constant."""

    kind: ClassVar[str] = "rbf"
    defaults: ClassVar[dict[str, float]] = {"bins": 0, "centers": 0, "width": 1.0}

    centers: np.ndarray  # (d − 1, D), in [0, 1]
    sigma: float

    @classmethod
    def build(cls, frame: Frame, settings: dict[str, float]) -> Self:
        dimensions, bins, centers = len(frame.low), int(settings["bins"]), int(settings["centers"])
        if not bins and not centers:
            bins, centers = (5, 0) if 5**dimensions <= FULL_GRID else (0, DEFAULT_TERMS)
        remedy = "Use fewer bins, or centers=N."
        require_width(cls.kind, (centers or bins**dimensions) + 1, MOST_DENSE_FEATURES, remedy)
        if centers:
            bins, points = 0, np.random.default_rng(0).random((centers, dimensions))
            # About the distance to the nearest other centre.
            spacing = centers ** (-1 / dimensions) * max(1, math.sqrt(dimensions / 12))
        else:
            cells = np.arange(bins**dimensions)[:, None] // bins ** np.arange(dimensions)[::-1]
            points, spacing = (cells % bins + 0.5) / bins, 1 / bins
        head = frame.head(cls.kind, settings | {"bins": bins, "centers": centers})
        return cls(*head, points, settings["width"] * spacing)

    @property
    def width(self) -> int:
        return len(self.centers) + 1

    def for_kernels(self, points: np.ndarray, precision: type) -> BellRows:
        rate, centers = 0.5 / float(self.sigma) ** 2, in_lines(self.centers, precision)
        return BellRows(points, centers, len(self.centers), rate, -math.log(LEAST_BUMP) / rate)

    def __call__(self, observations: np.ndarray) -> Dense:
        from scipy.spatial.distance import cdist

        def encode(block: np.ndarray) -> np.ndarray:
            distances = cdist(self.unit(block), self.centers, "sqeuclidean")
            bumps = np.exp(-0.5 * distances / self.sigma**2)
            bumps[bumps < LEAST_BUMP] = 0
            return np.column_stack([bumps, np.ones(len(bumps))])

        return Dense(in_blocks(encode, observations, self.width))


def simplest_terms(dimensions: int, highest: int, terms: int) -> np.ndarray:
    """The first `terms` vectors of whole numbers up to `highest`, by sum, then by non-zeros."""

    def vectors() -> Iterator[np.ndarray]:
        yield np.zeros(dimensions, np.int32)
        for total in takewhile(lambda total: total <= dimensions * highest, count(1)):
            for used in range(1, min(total, dimensions) + 1):
                splits = (
                    [
                        [stop - start for start, stop in pairwise((0, *cuts, total))]
                        for cuts in combinations(range(1, total), used - 1)
                    ]
                    if used * highest >= total
                    else []
                )
                for split in (split for split in splits if max(split) <= highest):
                    for axes in combinations(range(dimensions), used):
                        vector = np.zeros(dimensions, np.int32)
                        vector[list(axes)] = split
                        yield vector

    return np.array(list(islice(vectors(), terms)))
