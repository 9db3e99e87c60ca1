"""The dynamics of the test problems. Random numbers are drawn outside."""

import math

import numpy as np

from pe_kernels.jit import inline, kernel

LEFT_WALL, RIGHT_WALL, GOAL, TOP_SPEED = -1.2, 0.6, 0.5, 0.07


@inline
def _drive(
    position: float, velocity: float, draw: float, epsilon: float
) -> tuple[float, float, int]:
    """One Mountain Car step: push along the velocity, or at random if `draw` < `epsilon`."""
    action = int(3 * draw / epsilon) if draw < epsilon else (2 if velocity >= 0 else 0)
    velocity += 0.001 * (action - 1) - 0.0025 * math.cos(3 * position)
    velocity = min(max(velocity, -TOP_SPEED), TOP_SPEED)
    position = min(max(position + velocity, LEFT_WALL), RIGHT_WALL)
    return position, 0.0 if position == LEFT_WALL and velocity < 0 else velocity, action


@kernel
def mountain_car_steps(
    starts: np.ndarray,
    draws: np.ndarray,
    epsilon: float,
    limit: int,
    states: np.ndarray,
    next_states: np.ndarray,
    actions: np.ndarray,
    timeouts: np.ndarray,
) -> None:
    """Fill the last four arrays, a row a step. An episode from row t begins at starts[t]."""
    position, velocity, age = 0.0, 0.0, 0
    for t in range(len(draws)):
        if age == 0:
            position, velocity = starts[t], 0.0
        states[t, 0], states[t, 1] = position, velocity
        position, velocity, actions[t] = _drive(position, velocity, draws[t], epsilon)
        next_states[t, 0], next_states[t, 1] = position, velocity
        timeouts[t] = age + 1 == limit and position < GOAL
        age = 0 if position >= GOAL or timeouts[t] else age + 1


@kernel
def mountain_car_returns(
    states: np.ndarray, draws: np.ndarray, epsilon: float, gamma: float, totals: np.ndarray
) -> None:
    """Add the return of one rollout from each state to `totals`. draws is (m, longest rollout)."""
    for i in range(len(states)):
        position, velocity, weight = states[i, 0], states[i, 1], 1.0
        for t in range(draws.shape[1]):
            totals[i] -= weight
            weight *= gamma
            position, velocity, _ = _drive(position, velocity, draws[i, t], epsilon)
            if position >= GOAL:
                break


@kernel
def walk(
    policy: np.ndarray,
    dynamics: np.ndarray,
    draws: np.ndarray,
    states: np.ndarray,
    actions: np.ndarray,
) -> None:
    """Fill `actions` and states[1:], from cumulative probabilities (S, A) and (S, A, S)."""
    for t in range(len(actions)):
        actions[t] = _pick(policy[states[t]], draws[t, 0])
        states[t + 1] = _pick(dynamics[states[t], actions[t]], draws[t, 1])


@inline
def _pick(cumulative: np.ndarray, draw: float) -> int:
    low, high = 0, len(cumulative) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if cumulative[middle] <= draw else (low, middle)
    return low
