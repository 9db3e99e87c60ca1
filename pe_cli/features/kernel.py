"""Kernel features, with centres taken from the data."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.linalg import lapack

from pe_cli.data.matrices import Dense
from pe_cli.features.base import Frame, PointMap, in_blocks, require_width
from pe_cli.features.inputs import Inputs
from pe_cli.system.threads import ranges
from pe_kernels.layout import BumpRows, in_lines

MOST_CENTERS = 8000
ROWS_PER_CENTER = 20
DEFAULT_CENTERS = 500
# Directions of the input that are kept, and how many of them get all of their products.
MOST_DIRECTIONS = 64
MOST_PAIRED = 18
SEEDING_ROWS_PER_CENTER = 8
WHITENED_AT_ONCE = 256
JITTER = 1e-9


@dataclass(frozen=True)
class Kernel(PointMap):
    """A constant, linear terms, Matérn 3/2 bumps, and quadratic terms, in that order.

    The bumps are whitened by the centres' own kernel matrix, so a ridge on their weights is the
    kernel's norm. The first few of them alone are the same map for the first few centres.
    """

    kind: ClassVar[str] = "kernel"
    defaults: ClassVar[dict[str, float]] = {"centers": 0, "length": 1.5}
    is_whitened: ClassVar[bool] = True

    input_center: np.ndarray
    input_gain: np.ndarray
    input_levels: np.ndarray
    metric: np.ndarray  # from the scaled inputs to points whose variances add up to 1
    centers: np.ndarray
    length: float
    whitening: np.ndarray
    has_trend: bool  # the linear and quadratic terms

    @classmethod
    def build(cls, frame: Frame, settings: dict[str, float]) -> Self:
        affordable = min(DEFAULT_CENTERS, 1 + frame.observed.rows // ROWS_PER_CENTER)
        count = int(settings["centers"]) or affordable
        require_width(cls.kind, count, MOST_CENTERS, "Lower centers.")
        return cls.fit(frame, frame.sample(), count, settings["length"])

    @classmethod
    def fit(
        cls,
        frame: Frame,
        sample: np.ndarray,
        count: int,
        length: float,
        relevance: np.ndarray | None = None,
        has_trend: bool = True,
    ) -> Self:
        """`relevance` is a matrix that weighs directions of the scaled inputs."""
        inputs = Inputs.fit(sample, frame.observed.dimensions)
        scaled = inputs(sample)
        metric = _metric(scaled, relevance)
        centers = spread_out(scaled @ metric, count)
        spec, names, low, high = frame.head(cls.kind, {"centers": len(centers), "length": length})
        return cls(
            spec + " on learned inputs" * (relevance is not None),
            names,
            low,
            high,
            inputs.center,
            inputs.gain,
            inputs.levels,
            metric,
            centers,
            length,
            _whitening(centers, length),
            has_trend,
        )

    def recentred(self, points: np.ndarray, count: int) -> Self:
        """The same kernel on the same inputs, with new centres from among these points."""
        centers = spread_out(points, count)
        spec = self.spec.replace(f"centers={len(self.centers)}", f"centers={len(centers)}")
        return replace(self, spec=spec, centers=centers, whitening=_whitening(centers, self.length))

    def first(self, count: int) -> Self:
        return replace(self, centers=self.centers[:count], whitening=self.whitening[:count, :count])

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.input_center, self.input_gain, self.input_levels)

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The two factors of each quadratic term."""
        first, second = np.triu_indices(self.bumps.start - 1)
        kept = (second < MOST_PAIRED) | (first == second)
        return first[kept], second[kept]

    @property
    def bumps(self) -> slice:
        """Where they lie among the features."""
        start = 1 + self.has_trend * self.metric.shape[1]
        return slice(start, start + len(self.centers))

    @property
    def width(self) -> int:
        return self.bumps.stop + len(self.pairs[0])

    def clipped(self, low: np.ndarray, high: np.ndarray) -> list[int]:
        return []

    def points(self, observations: np.ndarray) -> np.ndarray:
        return self.inputs(observations) @ self.metric

    def __call__(self, observations: np.ndarray) -> Dense:
        return Dense(self.encoded(observations, np.float64))

    def encoded(self, observations: np.ndarray, dtype: type) -> np.ndarray:
        """Whitening loses digits, so only its result is ever rounded to `dtype`."""

        def encode(rows: np.ndarray) -> np.ndarray:
            block = self.unwhitened(rows)
            bumps, half = block[:, self.bumps], len(self.centers) // 2
            # The whitening is triangular, which saves a quarter of the work.
            bumps[:, half:] = bumps @ self.whitening[:, half:]
            bumps[:, :half] = bumps[:, :half] @ self.whitening[:half, :half]
            return block

        return in_blocks(encode, observations, self.width, dtype)

    def unwhitened(self, observations: np.ndarray) -> np.ndarray:
        """With `fold`, this gives the values of fixed weights without the cost of whitening."""
        points, bumps = self.points(observations), self.bumps
        out = np.empty((len(points), self.width))
        out[:, 0], out[:, 1 : bumps.start] = 1, points[:, : bumps.start - 1]
        out[:, bumps] = matern(points, self.centers, self.length)
        np.multiply(points[:, self.pairs[0]], points[:, self.pairs[1]], out=out[:, bumps.stop :])
        return out

    def for_kernels(self, points: np.ndarray, precision: type) -> BumpRows:
        """They are left unwhitened, since whitening a row costs d²."""
        unit, trend = math.sqrt(3) / self.length, self.bumps.start - 1
        centers = in_lines(self.centers, precision)
        return BumpRows(points, centers, len(self.centers), unit, trend, min(trend, MOST_PAIRED))

    def fold(self, weights: np.ndarray) -> np.ndarray:
        folded = weights.copy()
        folded[self.bumps] = self.whitening @ weights[self.bumps]
        return folded

    def unfold(self, sums: np.ndarray) -> np.ndarray:
        """The transpose of `fold`: it whitens sums of unwhitened features, or of the first few."""
        unfolded, start = sums.copy(), self.bumps.start
        count = len(bumps := sums[self.bumps])
        for first, last in ranges(count, -(-count // WHITENED_AT_ONCE)):
            # The whitening is triangular, which saves up to half of the work.
            unfolded[start + first : start + last] = (
                self.whitening[:last, first:last].T @ bumps[:last]
            )
        return unfolded

    @property
    def sizes(self) -> np.ndarray:
        """About the largest magnitude of each feature. A whitened bump's is at its own centre."""
        trend = self.centers[:, : self.bumps.start - 1]
        products = trend[:, self.pairs[0]] * trend[:, self.pairs[1]]
        linear, quadratic = (np.abs(each).max(axis=0) for each in (trend, products))
        return np.concatenate([[1], linear, 1 / self.whitening.diagonal(), quadratic])

    def relevance(self, observations: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The mean outer product of a fit's gradient, which shows the directions that matter."""
        points, bumps = self.points(observations), self.bumps
        distances = np.sqrt(squared_distances(points, self.centers))
        pulls = np.exp(-math.sqrt(3) / self.length * distances) * self.fold(weights)[bumps]
        slopes = 3 / self.length**2 * (pulls @ self.centers - pulls.sum(axis=1)[:, None] * points)
        if self.has_trend:
            square = np.zeros((points.shape[1],) * 2)
            square[self.pairs] = weights[bumps.stop :]
            slopes += weights[1 : bumps.start] + points @ (square + square.T)
        slopes = slopes @ self.metric.T
        return slopes.T @ slopes / len(slopes)


def squared_distances(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    squares = points @ (-2 * centers.T)
    squares += np.einsum("ij,ij->i", centers, centers)
    squares += np.einsum("ij,ij->i", points, points)[:, None]
    return np.maximum(squares, 0, out=squares)


def matern(points: np.ndarray, centers: np.ndarray, length: float) -> np.ndarray:
    unit = math.sqrt(3) / length
    reach = np.sqrt(squares := squared_distances(unit * points, unit * centers), out=squares)
    values = np.exp(-reach)
    reach += 1
    return np.multiply(values, reach, out=values)


def spread_out(points: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` of the points, by k-means++ seeding: each far from those before it."""
    rng = np.random.default_rng(0)
    pool = points[rng.permutation(len(points))[: max(2000, SEEDING_ROWS_PER_CENTER * count)]]
    columns, squares = np.ascontiguousarray(-2 * pool.T), np.square(pool).sum(axis=1)
    chosen, nearest = [0], np.full(len(pool), np.inf)
    for draw in rng.random(count - 1):
        distances = pool[chosen[-1]] @ columns + (squares + squares[chosen[-1]])
        nearest = np.minimum(nearest, np.maximum(distances, 0))
        if nearest.max() < 1e-8:
            break
        totals = nearest.cumsum()
        chosen.append(int(np.searchsorted(totals, draw * totals[-1], "right")))
    return pool[chosen]


def _whitening(centers: np.ndarray, length: float) -> np.ndarray:
    lower = np.linalg.cholesky(matern(centers, centers, length) + JITTER * np.eye(len(centers)))
    return np.ascontiguousarray(lapack.dtrtri(lower.T)[0])


def _metric(scaled: np.ndarray, relevance: np.ndarray | None) -> np.ndarray:
    """Its columns come in the order of their variance."""
    weighing = np.eye(scaled.shape[1])
    if relevance is not None and np.isfinite(relevance).all() and relevance.any():
        weights, directions = np.linalg.eigh(relevance)
        weighing = directions * np.sqrt(np.maximum(weights / weights[-1], 1e-12))
    centred = (scaled - scaled.mean(axis=0)) @ weighing
    variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
    kept = np.flatnonzero(variances >= 1e-9 * variances[-1])[::-1][:MOST_DIRECTIONS]
    return weighing @ directions[:, kept] / math.sqrt(variances[kept].sum() or 1)
