"""Distances between points, for learned simulators, which need millions of them a second.

Centres are stored by axis, as (D, m), so that the inner loops run along them in vectors.
"""

import math

import numpy as np

from pe_kernels.jit import inline_with, kernel
from pe_kernels.powers import to_bumps


@inline_with("contract")
def _squared_distances(point: np.ndarray, centers: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(out)):
        out[j] = 0.0
    for axis in range(len(point)):
        here, others = point[axis], centers[axis]
        for j in range(len(out)):
            out[j] += (here - others[j]) * (here - others[j])


@inline_with("contract", "reassoc")
def dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for j in range(len(left)):
        total += left[j] * right[j]
    return total


@kernel
def add_bumps(
    points: np.ndarray,
    centers: np.ndarray,
    length: float,
    weights: np.ndarray,
    counts: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[i, o] += Σ_j weights[o, j] × the Matérn 3/2 kernel of point i and centre j.

    The sum is over the first counts[o] centres. `work` is (m,) scratch.
    """
    unit = math.sqrt(3) / length
    for i in range(len(points)):
        _squared_distances(points[i], centers, work)
        to_bumps(work, unit)
        for output in range(len(weights)):
            if counts[output]:
                out[i, output] += dot(work[: counts[output]], weights[output])


@kernel
def nearest_centers(
    points: np.ndarray, centers: np.ndarray, work: np.ndarray, cells: np.ndarray, least: np.ndarray
) -> None:
    """Each point's first nearest centre, and its squared distance. `work` is (m,) scratch."""
    for i in range(len(points)):
        _squared_distances(points[i], centers, work)
        # Numbers that are not negative sort as their bits do, and an integer minimum vectorises.
        top = np.int64(2**63 - 1)
        for j in range(len(work)):
            top = min(top, np.float64(work[j]).view(np.int64))
        cell = len(work)
        for j in range(len(work)):
            cell = min(cell, j if np.float64(work[j]).view(np.int64) == top else len(work))
        cells[i], least[i] = cell, work[cell]


@kernel
def nearest_among(
    points: np.ndarray, others: np.ndarray, candidates: np.ndarray, out: np.ndarray
) -> None:
    """out[i] = that row of `others`, among candidates[i], which is nearest to point i."""
    for i in range(len(points)):
        best, least = candidates[i, 0], np.inf
        for row in candidates[i]:
            square = 0.0
            for axis in range(points.shape[1]):
                square += (points[i, axis] - others[row, axis]) ** 2
            best, least = (row, square) if square < least else (best, least)
        out[i] = best
