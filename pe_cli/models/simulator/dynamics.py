"""One step of a learned simulator: its means, and the noise around them."""

import numpy as np

from pe_cli.models.crossfit import cross_fit
from pe_cli.models.simulator.correction import Correction, corrections
from pe_cli.models.simulator.regression import SmoothFit, SmoothRegression
from pe_cli.models.simulator.steps import Steps
from pe_cli.models.support import Cells, Pool
from pe_cli.system.progress import report
from pe_cli.system.threads import thread_map
from pe_kernels.points import nearest_among

LENGTHS = (1.5, 4.0)
# A step's noise is the residual of the nearest of this many logged rows, drawn from the same cell.
NEIGHBOURS = 12


class Dynamics:
    def __init__(
        self, steps: Steps, cells: Cells, smooth: SmoothFit, corrections: list[Correction]
    ) -> None:
        self.smooth, self.corrections, self.cells = smooth, corrections, cells
        self.fold, self.remembers = smooth.fold, steps.remembers
        fitted, held, used = smooth.fitted.copy(), self.fold.held, self.fold.training
        for correction in corrections:
            fitted[:, correction.columns] = correction.fitted
        self.predicted, self.rewards = steps.carried + fitted[:, :-1], fitted[:, -1]
        rows, errors = steps.mask, steps.targets - fitted
        spread = steps.targets[held].var(axis=0)
        self.unexplained = errors[held].var(axis=0) / np.where(spread > 0, spread, np.inf)
        # Training residuals are a little too small, so they are scaled to the held-out ones.
        sizes = [np.median(np.abs(errors[own]), axis=0) + 1e-300 for own in (held, used)]
        errors[used] *= np.clip(sizes[0] / sizes[1], 1, 1.2)
        self.noise = errors[rows, :-1]
        self.points = cells.kernel.points(self.predicted[rows])
        self.pool = Pool(cells.locate_points(self.points)[0], cells.count)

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
        points, nearest = self.cells.kernel.points(heading), np.empty(len(heading), np.int64)
        rows = self.pool.draw(self.cells.locate_points(points)[0][:, None], fractions)
        nearest_among(points, self.points, rows, nearest)
        return self.noise[nearest]


def dynamics_by_fold(steps: Steps, cells: Cells) -> list[Dynamics]:
    """One for each fold that is left out, with kernels of two lengths in turn."""
    fits: list[SmoothFit] = []
    for number, length in enumerate(LENGTHS):
        report("fitting a simulator's kernels")
        fits += cross_fit(SmoothRegression(steps, length), steps.folds[number :: len(LENGTHS)]).fits
    parts = zip(fits, corrections(steps, cells.kernel, fits), strict=True)
    return list(thread_map(lambda each: Dynamics(steps, cells, *each), parts))
