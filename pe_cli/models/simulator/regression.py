"""The smooth part of a simulator: kernel ridge regression of the next state and the reward."""

from dataclasses import dataclass

import numpy as np

from pe_cli.features.actions import ActionCoding
from pe_cli.models.crossfit import Fold
from pe_cli.models.design_matrix import in_blocks
from pe_cli.models.kernels import KernelPredictor, fit_kernel
from pe_cli.models.ridge import RidgeRegression
from pe_cli.models.simulator.steps import Steps
from pe_cli.system.threads import thread_each

CENTERS = 450
ACTION_FEATURES = 350
RIDGES = (10.0 ** -np.arange(1.5, 12, 1.5)).tolist()
# A rare event, such as hitting a wall, would ripple through a smooth fit. So rows whose errors are
# FAR_OFF times the usual are left out of it, up to this share. They stay in the noise.
MOST_TRIMMED = 0.02
FAR_OFF = 30.0
# The linear terms are few and sure. Scaling them up by this keeps the ridge off them.
LINEAR_BOOST = 30.0
# Of more rows than USUAL_ROWS it takes their geometric mean with that, up to MOST_ROWS. So few
# weights gain little from the rest, which the networks learn from.
USUAL_ROWS = 40_000
MOST_ROWS = 100_000


@dataclass(frozen=True)
class SmoothFit:
    fold: Fold
    fitted: np.ndarray  # its predictions of the sample's targets
    coding: ActionCoding
    predictor: KernelPredictor

    def __call__(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The means of the targets. `actions` are choices."""
        numbers = self.coding.numbers(actions)
        return np.einsum("nj,njo->no", numbers, self.predictor(states).reshape(*numbers.shape, -1))


class SmoothRegression:
    """A `Learner` of `SmoothFit`s, on a kernel of one length."""

    def __init__(self, steps: Steps, length: float) -> None:
        sample, self.kernel = steps.sample, fit_kernel(steps.sample, CENTERS, length)
        self.coding = ActionCoding.shared(*steps.taken, self.kernel.width, ACTION_FEATURES, 1.0)
        self.boosts = np.ones(self.coding.width)
        self.boosts[: self.kernel.bumps.start] = LINEAR_BOOST
        self.boosts[np.cumsum(self.coding.leads)[:-1]] = LINEAR_BOOST
        count = min(sample.n, round((USUAL_ROWS * sample.n) ** 0.5), MOST_ROWS)
        self.rows = np.sort(np.random.default_rng(sample.seed).permutation(sample.n)[:count])
        self.steps, features = steps, np.empty((count, self.coding.width))
        numbers = self.coding.numbers(steps.taken.choices[self.rows])

        def encode(rows: np.ndarray) -> None:
            states = self.kernel.encoded(sample.points[self.rows[rows]], np.float64)
            features[rows] = self.coding.dense(states, numbers[rows]) * self.boosts

        thread_each(encode, in_blocks(np.arange(count)))
        folds = [each.at(self.rows) for each in steps.folds]
        self.ridge = RidgeRegression(features, steps.targets[self.rows], folds, RIDGES)

    def fit(self, whole: Fold) -> SmoothFit:
        fold, steps = whole.at(self.rows), self.steps
        features, targets, weights = self.ridge.features, self.ridge.targets, self.ridge.fit(fold)
        errors = np.abs(targets - features @ weights)
        usual = np.quantile(errors[fold.training], 0.9, axis=0) + 1e-9 * targets.std(axis=0)
        excess = (errors / (usual + 1e-300))[:, :-1].max(axis=1)
        is_rare = excess > max(FAR_OFF, np.quantile(excess[fold.training], 1 - MOST_TRIMMED))
        if (is_rare & fold.training).any():  # the reward, in the last column, keeps all rows
            weights[:, :-1] = self.ridge.fit(fold.within(~is_rare))[:, :-1]
        table = self.coding.by_block(weights * self.boosts[:, None])
        predictor = KernelPredictor(self.kernel, table.reshape(self.kernel.width, -1))
        fit = SmoothFit(whole, np.empty(steps.targets.shape), self.coding, predictor)
        fit.fitted[self.rows] = features @ weights
        for rows in in_blocks(np.setdiff1d(np.arange(len(steps.targets)), self.rows)):
            if len(rows):
                fit.fitted[rows] = fit(steps.here[rows], steps.taken.choices[rows])
        return fit
