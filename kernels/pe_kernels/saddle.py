"""Stochastic steps on the saddle point: SAGA, SVRG and GTD2 are one loop."""

from typing import Any

import numpy as np

from pe_kernels.jit import inline, kernel
from pe_kernels.layout import Matrix, Rows
from pe_kernels.matrix import column_at, extent, gather, prefetch_weights, scatter, value_at
from pe_kernels.shrink import SMALLEST_SCALE, UNKNOWN, Alive, fold
from pe_kernels.simd import at, load, multiply_add, pack, prefetch, store, unpack
from pe_kernels.transition import (
    CACHED_WEIGHTS,
    NEXT,
    gather_next,
    look_ahead,
    next_state,
    prefetch_any,
    value_or,
)


@inline
def _scatter(
    matrix: Any, row: int, weights: np.ndarray, amount: Any, gains: Any, alive: Alive | None
) -> None:
    """With `alive` there is a penalty, and the gains leave θ alone."""
    if gains is None:
        scatter(matrix, row, weights, amount)
    else:
        a, a_mean, v, v_mean = unpack(amount)
        first, last = extent(matrix, row)
        for position in range(first, last):
            column, value = column_at(matrix, first, position), value_at(matrix, position)
            lanes, gained = load(weights, column * 4, amount), amount
            if alive is not None:
                lanes = multiply_add(value, pack((a, a_mean, 0.0, 0.0)), lanes)
                gained = pack((0.0, 0.0, v, v_mean))
            store(weights, column * 4, multiply_add(value * gains[column], gained, lanes))


@inline
def _scatter_next(
    rows: Rows, patches: Any, state: int, weights: np.ndarray, amount: Any, gains: Any, alive: Any
) -> None:
    if patches is not None and state >= rows.first_patch:
        _scatter(patches, state - rows.first_patch, weights, amount, gains, alive)
    else:
        _scatter(rows.states, state, weights, amount, gains, alive)


@kernel
def saddle_steps(
    rows: Rows,
    traces: Matrix | None,
    order: np.ndarray,
    weights: np.ndarray,
    scalars: np.ndarray,
    table: np.ndarray | None,
    rewards: np.ndarray | None,
    step_size: float,
    dual_step: float,
    reg: float,
    schedule: np.ndarray | None,
    alive: Alive | None,
    gains: np.ndarray | None,
    boosts: np.ndarray | None,
) -> None:
    """For each t in `order`: x ← x − Σ (G + B_t(x) − g_t), with ρθ applied exactly.

    SAGA passes `table`, whose row t holds the (u·θ, φ·w), or with traces (u·θ, φ·w, z·w), that
    make g_t; G is kept as the mean of the g_t. SVRG passes x − x̃ as x, and B(x̃) as G. GTD2
    passes `rewards`, and G = 0. `schedule` scales each step's σ_θ.

    With `gains`, each feature's steps are that many times larger, and G is held times them. If
    ρ > 0, that is only so for w. `boosts` weighs each row's B_t(x) − g_t.

    The drift along G and the shrinking by ρ touch every feature, so they are kept in `scalars` =
    (s, c, e): with `weights` = (a, G_θ, v, G_w), θ = s a − c G_θ and w = v − e G_w.

    Changes `weights`, `scalars` and `table`.
    """
    zero = pack((0.0, 0.0, 0.0, 0.0))
    scale, drift, dual_drift = scalars[0], scalars[1], scalars[2]
    share = 0.0 if table is None else 1 / len(rows.successors)
    stride = 2 if traces is None else 3
    folded, known = 0, UNKNOWN
    for step in range(len(order)):
        far = look_ahead(rows, traces, order, step, weights, 4)
        prefetch_any(table, far * stride)
        prefetch_any(rewards, far)
        prefetch_any(boosts, far)
        if gains is not None and len(weights) > CACHED_WEIGHTS:
            prefetch_weights(rows.states, at(order, min(step + NEXT, len(order) - 1)), gains, 1)
        t = at(order, step)
        successor, discount = next_state(rows, t)
        here = gather(rows.states, t, weights, zero)
        there = gather_next(rows, rows.patches, successor, weights, zero)
        u_stored, u_mean, _, _ = unpack(multiply_add(-discount, there, here))
        _, _, phi_stored, phi_mean = unpack(here)
        u_theta = scale * u_stored - drift * u_mean - value_or(rewards, t, 0.0)
        phi_w = z_w = phi_stored - dual_drift * phi_mean
        if traces is not None:
            _, _, z_stored, z_mean = unpack(gather(traces, t, weights, zero))
            z_w = z_stored - dual_drift * z_mean

        if table is not None:
            slot = np.uint64(t * stride)
            old_u_theta, old_phi_w = table[slot], table[slot + np.uint64(1)]
            old_z_w = table[slot + np.uint64(stride - 1)]
            table[slot], table[slot + np.uint64(1)] = u_theta, phi_w
            table[slot + np.uint64(stride - 1)] = z_w
            u_theta, phi_w, z_w = u_theta - old_u_theta, phi_w - old_phi_w, z_w - old_z_w

        primal_step = step_size * value_or(schedule, step, 1.0)
        shrink = 1 - primal_step * reg
        scale, drift = shrink * scale, shrink * drift + primal_step
        dual_drift += dual_step
        if alive is not None and abs(scale) < SMALLEST_SCALE:
            known = fold(rows, traces, order[folded:step], weights, 4, 0, scale, alive, known)
            scale, folded = 1.0, step

        # B_t(x) − g_t = (−along_u × u, along_z × z + phi_w × φ).
        ratio = value_or(rows.ratios, t, 1.0)
        along_u, along_z = ratio * z_w, ratio * u_theta
        # A change of G must not move x, so the stored vectors make up for it.
        boost = value_or(boosts, t, 1.0)
        a_change = along_u * ((boost * primal_step - drift * share) / scale)
        mean_change, dual_gain = -along_u * share, dual_drift * share - boost * dual_step
        if traces is None:
            phi_w += along_z
        else:
            along = pack((0.0, 0.0, dual_gain * along_z, share * along_z))
            _scatter(traces, t, weights, along, gains, alive)
        forward = pack((a_change, mean_change, dual_gain * phi_w, share * phi_w))
        _scatter(rows.states, t, weights, forward, gains, alive)
        backward = pack((-discount * a_change, -discount * mean_change, 0.0, 0.0))
        _scatter_next(rows, rows.patches, successor, weights, backward, gains, alive)
    scalars[0], scalars[1], scalars[2] = scale, drift, dual_drift


@kernel
def deal(deck: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """out = deck[places], fetched well ahead, since the steps push the deck out of the cache."""
    for step in range(len(places)):
        prefetch(deck, at(places, min(step + 64, len(places) - 1)))
        out[step] = at(deck, at(places, step))
