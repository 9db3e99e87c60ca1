"""The shape that the logged states keep to, which simulated ones must keep to as well."""

import numpy as np

from pe_cli.features.inputs import Inputs

MOST_DIMENSIONS = 40
FITTING_ROWS = 6000
# A quadratic of the scaled states whose mean square is below this is a constraint that all states
# obey, such as cos² + sin² − 1 = 0.
MOST_VIOLATION = 1e-8
# Simulated states may pass the logged range by this share of it.
ROOM = 0.1


class Manifold:
    """Small errors that break a constraint grow from step to step, and soon ruin a rollout."""

    def __init__(self, states: np.ndarray) -> None:
        self.least, self.most = Inputs.fit(states).bounds
        states = self.tamed(states)
        low, high = states.min(axis=0), states.max(axis=0)
        # A bound that many states sit on is a wall. Others only mark how far the logs got.
        self.low = low - ROOM * (high - low) * ((states == low).sum(axis=0) < 3)
        self.high = high + ROOM * (high - low) * ((states == high).sum(axis=0) < 3)
        # A column that never changed its sign, such as a price, never will.
        self.low = np.where((self.low <= 0) & (low >= 0), low, self.low)
        self.high = np.where((self.high >= 0) & (high <= 0), high, self.high)
        self.is_whole = (states % 1 == 0).all(axis=0)
        self.low = np.where(self.is_whole, np.ceil(self.low), self.low)
        self.high = np.where(self.is_whole, np.floor(self.high), self.high)
        self.free = np.flatnonzero((high > low) & ~self.is_whole)[:MOST_DIMENSIONS]
        self.center, self.scale = (
            states[:, self.free].mean(axis=0),
            states[:, self.free].std(axis=0),
        )

        scaled = (states[:: 1 + len(states) // FITTING_ROWS, self.free] - self.center) / self.scale
        first, second = np.triu_indices(size := len(self.free))
        terms = np.column_stack(
            [np.ones(len(scaled)), scaled, scaled[:, first] * scaled[:, second]]
        )
        squares, constraints = np.linalg.eigh(terms.T @ terms / len(terms))
        constraints = constraints[:, (squares < MOST_VIOLATION) & (len(terms) > 3 * len(squares))].T
        self.constants, self.slopes = constraints[:, 0], constraints[:, 1 : 1 + size]
        curves = np.zeros((len(constraints), size, size))
        curves[:, first, second] = constraints[:, 1 + size :]
        self.curves = (curves + curves.transpose(0, 2, 1)).reshape(-1, max(size, 1)).T

    def tamed(self, states: np.ndarray) -> np.ndarray:
        """The states, with outliers clipped."""
        return np.clip(states, self.least, self.most)

    def nearest(self, states: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """Projects `states` in place. Errors are small, so one Gauss–Newton step is enough.
        `uniforms` has a random number for each whole-number column, to round it by."""
        if len(self.constants):
            scaled = (states[:, self.free] - self.center) / self.scale
            bends = (scaled @ self.curves).reshape(len(states), len(self.constants), -1)
            misses = self.constants + np.einsum("nli,ni->nl", self.slopes + bends / 2, scaled)
            slopes = self.slopes + bends
            square = slopes.transpose(0, 2, 1) @ slopes + 1e-4 * np.eye(scaled.shape[1])
            moves = np.linalg.solve(square, slopes.transpose(0, 2, 1) @ misses[..., None])[..., 0]
            states[:, self.free] -= moves * self.scale
        states[:, self.is_whole] = np.floor(states[:, self.is_whole] + uniforms)
        return np.clip(states, self.low, self.high, out=states)
