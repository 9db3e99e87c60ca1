"""Preconditioned SVRG, with whole matrices. It is given the sample and the batches."""

import numpy as np


def preconditioner(objective, rows, weights, shift):
    """The inverse, and the sample's C."""
    phi = objective.phi[rows].T * weights
    c = phi @ objective.phi[rows]
    a = (phi * objective.q[rows]) @ objective.u[rows] + shift * c
    lam = objective.lam * (objective.q * ~objective.ends)[:-1].sum() / (objective.n + 1)
    return lam * np.linalg.inv(c) + (1 - lam) * np.linalg.inv(a), c


def forward_errors(objective, gamma, move):
    """For each row, the sum of the later rows' u·move, faded as their traces fade."""
    errors = objective.q * (objective.u @ move)
    for t in reversed(np.flatnonzero(~objective.ends[:-1])):
        errors[t] += gamma * objective.lam * objective.q[t] * errors[t + 1]
    return errors


def iterates(objective, gamma, inverse, c, epochs):
    """`epochs` has each one's batches, as (start, stop) runs of rows."""
    theta, moves, whiten = objective.start, [], np.linalg.inv(np.linalg.cholesky(c))
    for batches in epochs:
        residual, move = objective.b - objective.A @ theta, np.zeros(objective.d)
        for number, runs in enumerate(batches):
            rows = np.concatenate([np.arange(*run) for run in runs])
            change = forward_errors(objective, gamma, move)[rows] @ objective.phi[rows] / len(rows)
            step = min(0.5, 8 / len(batches)) * (1 - number / len(batches))
            move += step * inverse @ (residual - change)
        moves.append(move)
        mix = np.linalg.lstsq(whiten @ objective.A @ np.transpose(moves), whiten @ residual)[0]
        theta = theta + mix @ moves
        yield theta
