"""Temporal-difference steps: TD, TD-SVRG, TDC and TDRC."""

import numpy as np

from pe_kernels.jit import kernel
from pe_kernels.layout import Matrix, Rows
from pe_kernels.matrix import gather, scatter
from pe_kernels.shrink import SMALLEST_SCALE, UNKNOWN, Alive, fold
from pe_kernels.simd import at, multiply_add, pack, unpack
from pe_kernels.transition import gather_next, look_ahead, next_state, prefetch_any, value_or


@kernel
def td_steps(
    rows: Rows,
    traces: Matrix | None,
    order: np.ndarray,
    weights: np.ndarray,
    scalars: np.ndarray,
    rewards: np.ndarray | None,
    step_size: float,
    schedule: np.ndarray | None,
) -> None:
    """For each t in `order`: θ ← θ + α (δ_t q_t z_t − G).

    With `weights` = (v, G) and `scalars` = (e,), θ = v − e G. TD passes G = 0. TD-SVRG passes
    θ − θ̃ as θ, Aθ̃ − b as G, and no rewards. `schedule` scales each step's α.

    Changes `weights` and `scalars`.
    """
    zero = pack((0.0, 0.0))
    drift = scalars[0]
    for step in range(len(order)):
        prefetch_any(rewards, look_ahead(rows, traces, order, step, weights, 2))
        t = at(order, step)
        successor, discount = next_state(rows, t)
        here = gather(rows.states, t, weights, zero)
        there = gather_next(rows, rows.patches, successor, weights, zero)
        u_stored, u_mean = unpack(multiply_add(-discount, there, here))
        error = value_or(rewards, t, 0.0) + drift * u_mean - u_stored
        alpha = step_size * value_or(schedule, step, 1.0)
        drift += alpha
        change = pack((alpha * value_or(rows.ratios, t, 1.0) * error, 0.0))
        if traces is None:
            scatter(rows.states, t, weights, change)
        else:
            scatter(traces, t, weights, change)
    scalars[0] = drift


@kernel
def tdc_steps(
    rows: Rows,
    traces: Matrix | None,
    order: np.ndarray,
    weights: np.ndarray,
    scalars: np.ndarray,
    rewards: np.ndarray,
    step_size: float,
    dual_step: float,
    lam: float,
    dual_reg: float,
    schedule: np.ndarray | None,
    alive: Alive | None,
) -> None:
    """For each t in `order`, with β = `dual_reg`, which is 0 for TDC and 1 for TDRC:

        θ ← θ + α q (δ z − γ_t (1 − λ)(z·w) φ');  w ← w + σ_w (q δ z − (φ·w) φ − β w)

    With `weights` = (θ, v) and `scalars` = (s,), w = s v. `schedule` scales each step's α.

    Changes `weights` and `scalars`.
    """
    zero = pack((0.0, 0.0))
    scale, folded, known = scalars[0], 0, UNKNOWN
    for step in range(len(order)):
        prefetch_any(rewards, look_ahead(rows, traces, order, step, weights, 2))
        t = at(order, step)
        successor, discount = next_state(rows, t)
        phi_theta, phi_stored = unpack(gather(rows.states, t, weights, zero))
        next_theta, _ = unpack(gather(rows.states, successor, weights, zero))
        error = at(rewards, t) + discount * next_theta - phi_theta
        phi_w = z_w = scale * phi_stored
        if traces is not None:
            z_w = scale * unpack(gather(traces, t, weights, zero))[1]

        scale *= 1 - dual_step * dual_reg
        if alive is not None and abs(scale) < SMALLEST_SCALE:
            known = fold(rows, traces, order[folded:step], weights, 2, 1, scale, alive, known)
            scale, folded = 1.0, step

        ratio = value_or(rows.ratios, t, 1.0)
        alpha, beta = step_size * value_or(schedule, step, 1.0) * ratio, dual_step / scale
        if traces is None:
            scatter(rows.states, t, weights, pack((alpha * error, beta * (ratio * error - phi_w))))
        else:
            scatter(traces, t, weights, pack((alpha * error, beta * ratio * error)))
            scatter(rows.states, t, weights, pack((0.0, -beta * phi_w)))
        scatter(rows.states, successor, weights, pack((-alpha * discount * (1 - lam) * z_w, 0.0)))
    scalars[0] = scale
