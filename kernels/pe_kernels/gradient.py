"""The sum of the rows' gradients, in O(k) a row even with traces."""

import numpy as np

from pe_kernels.jit import kernel
from pe_kernels.layout import Rows
from pe_kernels.matrix import gather, prefetch_weights, scatter
from pe_kernels.simd import at, pack, unpack
from pe_kernels.transition import CACHED_WEIGHTS, gather_next, next_state, scatter_next, value_or


@kernel
def gradient_sums(
    rows: Rows,
    decays: np.ndarray | None,
    rewards: np.ndarray,
    reward_weight: float,
    weights: np.ndarray,
    start: int,
    stop: int,
    z_w: float,
    table: np.ndarray,
    out: np.ndarray,
) -> float:
    """Add Σ_t (−A_tᵀ w, A_t θ − `reward_weight` b_t + C_t w), for t from start to stop, to `out`.

    `weights` is (θ, w). z_t = φ_t + decays[t] z_{t−1} is never formed: z·w is carried forwards,
    and the TD errors backwards. Pass the previous row's z·w, and add its z, times the returned
    number, to the second half of `out`.

    `table` gets SAGA's scalars, unless it is empty. With `decays` it must not be.
    """
    zero = pack((0.0, 0.0))
    stride = 2 if decays is None else 3
    # Most next states are the next row, so each is gathered once and scattered once.
    there, gathered, owed = zero, -1, 0.0
    for t in range(start, stop):
        if len(weights) > CACHED_WEIGHTS:
            prefetch_weights(rows.states, min(t + 6, stop - 1), weights, 2)
            prefetch_weights(rows.states, min(t + 6, stop - 1), out, 2)
        here = there if gathered == t else gather(rows.states, t, weights, zero)
        successor, discount = next_state(rows, t)
        there, gathered = gather_next(rows, rows.patches, successor, weights, zero), successor
        phi_theta, phi_w = unpack(here)
        u_theta = phi_theta - discount * unpack(there)[0]
        z_w = phi_w if decays is None else phi_w + value_or(decays, t, 0.0) * z_w
        if len(table):
            table[t * stride], table[t * stride + 1] = u_theta, phi_w
            table[t * stride + stride - 1] = z_w
        ratio = value_or(rows.ratios, t, 1.0)
        if decays is None:
            phi_w += ratio * (u_theta - reward_weight * at(rewards, t))
        scatter(rows.states, t, out, pack((owed - ratio * z_w, phi_w)))
        owed = discount * ratio * z_w
        if successor != t + 1 or successor == stop:
            scatter_next(rows, rows.patches, successor, out, pack((owed, 0.0)))
            owed = 0.0

    carried = 0.0
    if decays is not None:
        for t in range(stop - 1, start - 1, -1):
            error = at(table, t * stride) - reward_weight * at(rewards, t)
            carried += value_or(rows.ratios, t, 1.0) * error
            scatter(rows.states, t, out, pack((0.0, carried)))
            carried *= at(decays, t)
    return carried
