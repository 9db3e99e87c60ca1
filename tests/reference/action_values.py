"""Action values on a table, by counting."""

import numpy as np

from support import Data


def counted_action_values(logs, policy, horizon=None):
    counts, rewards = np.zeros((2, *policy.shape))
    moves = np.zeros((*policy.shape, len(policy)))
    names = ("observations", "actions", "rewards", "next_observations", "terminals")
    for state, action, reward, after, is_last in zip(*map(logs.get, names), strict=True):
        counts[state, action] += 1
        rewards[state, action] += reward
        moves[state, action, after] += not is_last
    values = np.zeros(policy.shape)
    for _ in range(horizon or 1000):
        values = (rewards + logs["gamma"] * moves @ (policy * values).sum(axis=1)) / counts
    return values


def action_rows(logs, policy):
    """φ(s, a) and Σ π(a'|s') φ(s', a') as `Data`, and how much of each row's trace carries on."""
    table, states, actions = np.eye(len(policy)), logs["observations"], logs["actions"]
    taken = np.eye(policy.shape[1])[actions]
    phi = np.array([np.kron(a, table[s]) for s, a in zip(states, taken, strict=True)])
    onward = np.array([np.kron(policy[s], table[s]) for s in logs["next_observations"]])
    ends = logs["terminals"], logs["timeouts"]
    return Data(phi, onward, logs["rewards"], *ends, logs["gamma"]), policy[states, actions]
