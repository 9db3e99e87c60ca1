"""Lagoudakis and Parr's inverted pendulum, pushed at random until it falls."""

import numpy as np

from pe_cli.features.smooth import Radial
from pe_cli.generators.generated import Generated
from pe_cli.system.machine import require_memory

# The features' bounds. They are equal, so that the Gaussians are round, and wide enough never to
# clip a state.
REACH = 10.0
REFERENCE_STATES, ROLLOUTS = 200, 100


def starts(count: int, rng: np.random.Generator) -> np.ndarray:
    """Angles and their rates of change, near rest."""
    return rng.uniform(-0.1, 0.1, (count, 2))


def step(
    states: np.ndarray, actions: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The next states, a tenth of a second on, and whether each has fallen."""
    angle, spin = states.T
    force = 50.0 * (actions - 1) + rng.uniform(-10, 10, len(states))
    pull = 9.8 * np.sin(angle) - 0.05 * spin**2 * np.sin(2 * angle) - 0.1 * force * np.cos(angle)
    turn = pull / (2 / 3 - 0.1 * np.cos(angle) ** 2)
    after = states + 0.1 * np.column_stack([spin, turn])
    return after, np.abs(after[:, 0]) > np.pi / 2


def pendulum(seed: int, episodes: int = 1000, gamma: float = 0.95) -> Generated:
    """The features are the paper's: nine Gaussians and a constant."""
    require_memory(4000.0 * episodes, f"Generating {episodes} episodes", "Lower `episodes`.")
    rng = np.random.default_rng(seed)
    _, here, actions, there, fell = _episodes(starts(episodes, rng), rng)
    known = here[rng.choice(len(here), min(len(here), REFERENCE_STATES), replace=False)]
    lengths = np.bincount(_episodes(np.repeat(known, ROLLOUTS, axis=0), rng)[0])

    centers = [(angle, spin) for angle in (-np.pi / 4, 0, np.pi / 4) for spin in (-1, 0, 1)]
    frame = ["observations[0]", "observations[1]"], np.full(2, -REACH), np.full(2, REACH)
    basis = Radial("nine Gaussians", *frame, (np.array(centers) + REACH) / (2 * REACH), 0.5 / REACH)
    datasets = {
        "features": basis(here).algebra(),
        "next_features": basis(there).algebra(),
        "observations": here,
        "next_observations": there,
        "actions": actions,
        "rewards": -1.0 * fell,
        "terminals": fell,
        "timeouts": np.zeros(len(fell), bool),
        "reference/features": basis(known).algebra(),
        "reference/observations": known,
        "reference/values": -(gamma ** (lengths - 1.0)).reshape(len(known), -1).mean(axis=1),
    }
    return Generated(datasets, {"gamma": gamma}, basis)


def _episodes(states: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Each row's episode, state, action, next state and fall."""
    numbers, steps = np.arange(len(states)), []
    while len(numbers):
        after, fell = step(states, actions := rng.integers(3, size=len(states)), rng)
        steps.append((numbers, states, actions, after, fell))
        numbers, states = numbers[~fell], after[~fell]
    columns = [np.concatenate(column) for column in zip(*steps, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return [column[order] for column in columns]
