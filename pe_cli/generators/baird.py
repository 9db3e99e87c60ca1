"""Baird's star, on which off-policy TD diverges."""

import numpy as np

from pe_cli.generators.generated import Generated
from pe_cli.system.errors import InputError
from pe_cli.system.machine import require_memory

HUB = 6


def baird(seed: int, n: int = 5000, gamma: float = 0.99) -> Generated:
    """The behaviour goes to each of the seven states alike, and the target always to the hub."""
    if gamma == 1:
        raise InputError("baird never ends, so it needs a `gamma` below 1.")
    require_memory(100.0 * n, f"Generating {n} rows", "Lower `n`.")
    table = np.column_stack([2 * np.eye(7), np.ones(7)])
    table[HUB, HUB:] = 1, 2
    path = np.random.default_rng(seed).integers(7, size=n + 1)
    to_hub, visited = path[1:] == HUB, table[path]
    datasets = {
        "features": visited[:-1],
        "next_features": visited[1:],
        "actions": to_hub.astype(np.int8),
        "rewards": np.zeros(n),
        "ratios": 7.0 * to_hub,
        "terminals": np.zeros(n, bool),
        "timeouts": np.arange(n) == n - 1,
        "initial_theta": np.array([1.0, 1, 1, 1, 1, 1, 10, 1]),
        "reference/features": table,
        "reference/values": np.zeros(7),
    }
    return Generated(datasets, {"gamma": gamma})
