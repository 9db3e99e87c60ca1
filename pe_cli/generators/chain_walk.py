"""Lagoudakis and Parr's chain walk: random steps left or right, which slip one time in ten."""

import numpy as np

from pe_cli.features.smooth import Polynomial, Radial
from pe_cli.generators.generated import Generated
from pe_cli.system.errors import InputError
from pe_cli.system.machine import require_memory

SLIP, EPISODE_STEPS = 0.1, 25


def rewards_of(states: int) -> np.ndarray:
    """For being in each state: at both ends, or on the chain of 50 at the 10th and the 41st."""
    return 1.0 * np.isin(np.arange(states), (9, 40) if states == 50 else (0, states - 1))


def chain_walk(seed: int, states: int = 20, n: int | None = None, gamma: float = 0.9) -> Generated:
    """The features are the paper's: degree 4, or on the chain of 50 ten Gaussians and a
    constant."""
    if not 2 <= states <= 2000:
        raise InputError("chain-walk takes from 2 to 2000 `states`.")
    n, rng = n or (10_000 if states == 50 else 5000), np.random.default_rng(seed)
    require_memory(300.0 * n, f"Generating {n} rows", "Lower `n`.")
    count = -(-n // EPISODE_STEPS)
    actions, path = rng.integers(2, size=(count, EPISODE_STEPS)), [rng.integers(states, size=count)]
    for step in (2 * (actions ^ (rng.random(actions.shape) < SLIP)) - 1).T:
        path.append(np.clip(path[-1] + step, 0, states - 1))
    here, there = (np.transpose(part).reshape(-1, 1)[:n] for part in (path[:-1], path[1:]))

    frame = ["observations"], np.zeros(1), np.array([states - 1.0])
    centers = np.linspace(0, 1, 10)[:, None]
    basis = (
        Radial("ten Gaussians", *frame, centers, 4 / 49)
        if states == 50
        else Polynomial("poly:degree=4", *frame, np.arange(5)[:, None])
    )
    every, rewards = np.arange(states), rewards_of(states)
    moves = sum(np.eye(states)[np.clip(every + step, 0, states - 1)] for step in (-1, 1)) / 2
    datasets = {
        "features": basis(here).algebra(),
        "next_features": basis(there).algebra(),
        "observations": here[:, 0],
        "next_observations": there[:, 0],
        "actions": actions.ravel()[:n],
        "rewards": rewards[here[:, 0]],
        "terminals": np.zeros(n, bool),
        "timeouts": (np.arange(1, n + 1) % EPISODE_STEPS == 0) | (np.arange(n) == n - 1),
        "reference/features": basis(every[:, None]).algebra(),
        "reference/observations": every,
        "reference/values": np.linalg.solve(
            np.eye(states) - min(gamma, 1 - 1e-12) * moves, rewards
        ),
    }
    return Generated(datasets, {"gamma": gamma}, basis)
