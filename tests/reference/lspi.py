"""Least-squares policy iteration, with a matrix for every row."""

import numpy as np


def lspi(phi, actions, rewards, next_phi, discounts, count):
    """Yields each iteration's weights, as (features, actions), starting from zero."""
    weights, one_hot = np.zeros((phi.shape[1], count)), np.eye(count)
    while True:
        a, b = 0, 0
        for t, action in enumerate(actions):
            here = np.kron(one_hot[action], phi[t])
            there = np.kron(one_hot[np.argmax(next_phi[t] @ weights)], next_phi[t])
            a, b = a + np.outer(here, here - discounts[t] * there), b + rewards[t] * here
        weights = np.linalg.solve(a, b).reshape(count, -1).T
        yield weights
