"""Boyan's chain: states N…0, whose true values the tent features can represent exactly."""

import numpy as np
from scipy import sparse

from pe_cli.generators.generated import Generated
from pe_cli.system.errors import InputError
from pe_cli.system.machine import require_memory


def boyan(
    seed: int,
    states: int = 12,
    episodes: int | None = None,
    n: int | None = None,
    gamma: float = 1.0,
    csr: bool = False,
) -> Generated:
    """`states` is N. It makes `episodes` whole episodes (100 by default), or exactly `n` rows."""
    if episodes and n:
        raise InputError("boyan takes `episodes` or `n`, not both.")
    # An episode takes at least N / 2 steps, and 2N / 3 on average.
    episodes = episodes or (2 * n // states + 1 if n else 100)
    width = -(-states // 4) + 1
    size = 16.0 * (episodes + 1) * states * (8 if csr else width + 3) + 8.0 * states * width
    require_memory(size, f"Generating {episodes} episodes", "Lower `episodes` or `states`.")

    strides = np.random.default_rng(seed).integers(1, 3, (episodes, states))
    after = states - strides.cumsum(axis=1)
    before = after + strides
    walking = before > 0
    here, there = before[walking][:n], np.maximum(after[walking][:n], 0)
    timeouts = np.zeros(len(here), bool)
    timeouts[-1] = there[-1] > 0

    tents = np.maximum(0, 1 - np.abs(np.arange(states + 1)[:, None] / 4 - np.arange(width)))
    tents = sparse.csr_array(tents) if csr else tents
    values = [0.0, -2.0]
    for _ in range(states - 1):
        values.append(-3 + gamma * (values[-1] + values[-2]) / 2)
    datasets = {
        "features": tents[here],
        "next_features": tents[there],
        "observations": here,
        "next_observations": there,
        "rewards": np.where(here == 1, -2.0, -3.0),
        "terminals": there == 0,
        "timeouts": timeouts,
        # State 0 is left out: no row starts there.
        "reference/features": tents[1:],
        "reference/observations": np.arange(1, states + 1),
        "reference/values": np.array(values[1:]),
    }
    return Generated(datasets, {"gamma": gamma})
