"""Where the logs went and what they did there, to tell what they never show."""

from functools import cached_property

import numpy as np

from pe_cli.estimators.study import Study
from pe_cli.estimators.surface import Surface
from pe_kernels.points import nearest_centers

CENTERS, ROWS_PER_CELL = 150, 100
# A state is new if it is this many times further from every centre than nearly all logged states.
FAR, USUAL_SHARE = 1.5, 0.999
# A continuous action is new if it is this many standard deviations from what was done there.
UNUSUAL = 6.0
# No guess at an action's probability is less than this times its share of all rows.
LEAST_CHANCE = 0.2


class Pool:
    """Draws a logged row from the same cell."""

    def __init__(self, cells: np.ndarray, count: int) -> None:
        self.order, self.sizes = (
            np.argsort(cells, kind="stable"),
            np.bincount(cells, minlength=count),
        )
        self.firsts = np.where(self.sizes > 0, self.sizes.cumsum() - self.sizes, 0)
        self.sizes[self.sizes == 0] = len(cells)

    def draw(self, cells: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        return self.order[self.firsts[cells] + (fractions * self.sizes[cells]).astype(np.int64)]


class Behavior:
    def __init__(self, study: Study) -> None:
        self.study, data = study, study.sample.data
        states, self.actions = study.states[: data.n], study.actions
        self.kernel = study.kernel(CENTERS, 1.0)
        self.centers = self.kernel.centers[: max(1, data.n // ROWS_PER_CELL)]
        self._by_axis = np.ascontiguousarray(self.centers.T)
        self.cells, distances = self.locate(states)
        self.reach = FAR * np.quantile(distances, USUAL_SHARE) + 1e-9
        self.pool, count = Pool(self.cells, len(self.centers)), len(self.centers)
        self.is_followed = np.bincount(self.cells, data.ratios, count) > 0
        if self.actions:
            self.features = study.features(self.kernel)[: data.n].astype(np.float64)
            self.square = self.features.T @ self.features + 1e-7 * data.n * np.eye(
                self.kernel.width
            )
            self.mean_action, residuals = self.regress(study.taken)
            terms = study.taken if self.actions.count else residuals**2
            means = (
                np.array([np.bincount(self.cells, column, count) for column in terms.T]).T
                / self.pool.sizes[:, None]
            )
            # Of discrete actions, their shares. Of continuous ones, their spreads.
            self.by_cell = (
                means
                if self.actions.count
                else np.sqrt(means + 0.25 * terms.mean(axis=0)) + 1e-6 * study.taken.std(axis=0)
            )

    def regress(self, choices: np.ndarray) -> tuple[Surface, np.ndarray]:
        """Their mean as a function of the state, and what that leaves of each row."""
        weights = np.linalg.solve(self.square, self.features.T @ choices)
        return Surface(self.kernel, weights), choices - self.features @ weights

    @cached_property
    def chances(self) -> np.ndarray:
        """A smooth guess at the probability that the logging policy gave each discrete action
        that it took."""
        states, taken = self.study.states[: self.study.sample.n], self.study.taken
        guesses = (self.mean_action(states) * taken).sum(axis=1)
        return np.clip(guesses, LEAST_CHANCE * (taken @ taken.mean(axis=0)), 1)

    def locate(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each state's cell, and its distance from that cell's centre."""
        return self.locate_points(self.kernel.points(states))

    def locate_points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cells, squares = np.empty(len(points), np.int64), np.empty(len(points))
        nearest_centers(points, self._by_axis, np.empty(len(self.centers)), cells, squares)
        return cells, np.sqrt(squares)

    def novelty(self, states: np.ndarray, choices: np.ndarray | None) -> np.ndarray:
        """The chance that the logs say nothing of a state, or of what is chosen there."""
        cells, distances = self.locate(states)
        is_new = (distances > self.reach) | ~self.is_followed[cells]
        if choices is None or not self.actions:
            return 1.0 * is_new
        if self.actions.count:
            return np.maximum(is_new, (choices * (self.by_cell[cells] == 0)).sum(axis=1))
        draws = choices.reshape(len(choices), -1, self.actions.width)
        offsets = np.abs(draws - self.mean_action(states)[:, None])
        return np.maximum(
            is_new, (offsets > UNUSUAL * self.by_cell[cells, None]).any(axis=2).mean(axis=1)
        )
