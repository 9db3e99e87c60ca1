"""The random MDP of Du et al.: one long trajectory with dense random features."""

import numpy as np

from pe_cli.generators.generated import Generated
from pe_cli.system.errors import InputError
from pe_cli.system.machine import require_memory
from pe_kernels.simulate import walk


def random_mdp(
    seed: int,
    n: int = 20000,
    gamma: float = 0.95,
    states: int = 400,
    actions: int = 10,
    features: int = 200,
    off_policy: bool = False,
) -> Generated:
    """There are `features` uniform features, and then a constant."""
    if gamma == 1:
        raise InputError("random-mdp never ends, so it needs a `gamma` below 1.")
    size = 8.0 * (n + states) * (features + 8) + 24.0 * states**2 * actions
    require_memory(size, "Generating this MDP", "Lower `n`, `features` or `states`.")
    rng = np.random.default_rng(seed)

    def distribution(*shape: int) -> np.ndarray:
        weights = rng.random(shape) + 1e-5
        return weights / weights.sum(axis=-1, keepdims=True)

    dynamics, target = distribution(states, actions, states), distribution(states, actions)
    start, rewards = distribution(states), rng.random((states, actions))
    table = np.column_stack([rng.random((states, features)), np.ones(states)])
    behavior = distribution(states, actions) if off_policy else target

    path, taken = np.empty(n + 1, np.int64), np.empty(n, np.int64)
    path[0] = rng.choice(states, p=start)
    walk(behavior.cumsum(axis=-1), dynamics.cumsum(axis=-1), rng.random((n, 2)), path, taken)
    here, visited = path[:-1], table[path]
    chain = np.einsum("sa,sat->st", target, dynamics)
    values = np.linalg.solve(np.eye(states) - gamma * chain, (target * rewards).sum(axis=1))
    datasets = {
        "features": visited[:-1],
        "next_features": visited[1:],
        "actions": taken,
        "rewards": rewards[here, taken],
        "terminals": np.zeros(n, bool),
        "timeouts": np.arange(n) == n - 1,
        "reference/features": table,
        "reference/values": values,
    }
    if off_policy:
        datasets["ratios"] = target[here, taken] / behavior[here, taken]
    return Generated(datasets, {"gamma": gamma})
