"""One transition's parts. An argument that is None compiles its branch away."""

from typing import Any

import numpy as np

from pe_kernels.jit import inline
from pe_kernels.layout import Matrix, Rows
from pe_kernels.matrix import gather, prefetch_extent, prefetch_row, prefetch_weights, scatter
from pe_kernels.simd import at, prefetch

# Steps ahead at which each link of the chain row number → row → weights is fetched.
FAR, NEAR, NEXT = 16, 8, 4
# Weights of more doubles than this overflow a core's own caches.
CACHED_WEIGHTS = 1 << 16


@inline
def value_or(array: np.ndarray | None, index: int, default: float) -> float:
    if array is None:
        return default
    return at(array, index)


@inline
def prefetch_any(array: np.ndarray | None, index: int) -> None:
    if array is not None:
        prefetch(array, index)


@inline
def next_state(rows: Rows, t: int) -> tuple[int, float]:
    """The successor of row t, and its discount."""
    successor = at(rows.successors, t)
    return successor, 0.0 if successor == t else rows.gamma


@inline
def gather_next(rows: Rows, patches: Any, state: int, weights: np.ndarray, zero: Any) -> Any:
    if patches is not None and state >= rows.first_patch:
        return gather(patches, state - rows.first_patch, weights, zero)
    return gather(rows.states, state, weights, zero)


@inline
def scatter_next(rows: Rows, patches: Any, state: int, weights: np.ndarray, amount: Any) -> None:
    if patches is not None and state >= rows.first_patch:
        scatter(patches, state - rows.first_patch, weights, amount)
    else:
        scatter(rows.states, state, weights, amount)


@inline
def look_ahead(
    rows: Rows, traces: Matrix | None, order: np.ndarray, step: int, weights: np.ndarray, lanes: int
) -> int:
    """Prefetch for the steps to come. Returns the furthest row, for the caller's own arrays."""
    last = len(order) - 1
    far, near = at(order, min(step + FAR, last)), at(order, min(step + NEAR, last))
    prefetch(rows.successors, far)
    prefetch_any(rows.ratios, far)
    prefetch_extent(rows.states, far)
    prefetch_row(rows.states, near)
    prefetch_row(rows.states, min(at(rows.successors, near), rows.first_patch - 1))
    if traces is not None:
        prefetch_extent(traces, far)
        prefetch_row(traces, near)
    if len(weights) > CACHED_WEIGHTS:
        soon = at(order, min(step + NEXT, last))
        prefetch_weights(rows.states, soon, weights, lanes)
        following = min(at(rows.successors, soon), rows.first_patch - 1)
        prefetch_weights(rows.states, following, weights, lanes)
    return far
