"""One step of a learned simulator: its means, and the noise around them."""

from functools import partial

import numpy as np

from pe_cli.estimators.behavior import Behavior, Pool
from pe_cli.estimators.simulator.correction import Correction, corrections
from pe_cli.estimators.simulator.regression import Regression, SmoothFit
from pe_cli.estimators.simulator.steps import Steps
from pe_cli.estimators.study import Study
from pe_cli.system.threads import thread_map
from pe_kernels.points import nearest_among

LENGTHS = (1.5, 4.0)
# A step's noise is the error of the nearest of this many logged rows from the same cell.
NEIGHBOURS = 12


class Dynamics:
    def __init__(
        self, steps: Steps, behavior: Behavior, smooth: SmoothFit, corrections: list[Correction]
    ) -> None:
        self.smooth, self.corrections, self.behavior = smooth, corrections, behavior
        self.fold, self.remembers = smooth.fold, steps.remembers
        fitted, held, used = smooth.fitted.copy(), steps.folds[self.fold], steps.outside(self.fold)
        for correction in corrections:
            fitted[:, correction.columns] = correction.fitted
        self.predicted = steps.carried + fitted[:, :-1]
        rows, errors = np.concatenate(steps.folds), steps.targets - fitted
        spread = steps.targets[held].var(axis=0)
        self.unexplained = errors[held].var(axis=0) / np.where(spread > 0, spread, np.inf)
        # The errors of the rows that were fitted are a little too small.
        sizes = [np.median(np.abs(errors[own]), axis=0) + 1e-300 for own in (held, used)]
        errors[used] *= np.clip(sizes[0] / sizes[1], 1, 1.2)
        self.noise = errors[rows, :-1]
        self.points = behavior.kernel.points(self.predicted[rows])
        self.pool = Pool(behavior.locate_points(self.points)[0], len(behavior.centers))

    def step(
        self, states: np.ndarray, actions: np.ndarray, fractions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean next states, those that are drawn, and the mean rewards. `actions` are choices,
        and `fractions` has `NEIGHBOURS` random numbers a row."""
        means = self.smooth(states, actions)
        for correction in self.corrections:
            if not correction.is_reward:
                correction.mend(means, states, actions, states)
        heading = states * self.remembers + means[:, :-1]
        after = heading + self._noise_near(heading, fractions)
        for correction in self.corrections:
            if correction.is_reward:
                correction.mend(means, states, actions, after)
        return heading, after, means[:, -1]

    def _noise_near(self, heading: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        points, nearest = self.behavior.kernel.points(heading), np.empty(len(heading), np.int64)
        rows = self.pool.draw(self.behavior.locate_points(points)[0][:, None], fractions)
        nearest_among(points, self.points, rows, nearest)
        return self.noise[nearest]


def dynamics_by_fold(study: Study, behavior: Behavior, steps: Steps) -> list[Dynamics]:
    """One for each fold that is left out, with kernels of two lengths in turn."""
    fits: list[SmoothFit] = []
    for number, length in enumerate(LENGTHS):
        regression = Regression(study, steps, length)
        folds = range(number, len(steps.folds), len(LENGTHS))
        fits += thread_map(partial(SmoothFit, regression), folds)
        del regression  # so that the next can have its memory
    parts = zip(fits, corrections(steps, behavior.kernel, fits), strict=True)
    return list(thread_map(lambda each: Dynamics(steps, behavior, *each), parts))
