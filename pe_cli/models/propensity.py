"""Behaviour cloning: a policy's mean choice as a smooth function of the state."""

import numpy as np

from pe_cli.features.kernel import Kernel
from pe_cli.models.crossfit import cross_fit
from pe_cli.models.kernels import KernelPredictor
from pe_cli.models.ridge import RidgeRegression
from pe_cli.models.sample import Sample

RIDGES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7)


class Clone:
    """Ridge regression of each row's `choices` on a kernel. It averages the folds' fits."""

    def __init__(
        self,
        sample: Sample,
        kernel: Kernel,
        choices: np.ndarray,
        features: np.ndarray | None = None,
    ) -> None:
        """`features` are the kernel's at the sample's states, if they are at hand."""
        features = (kernel(sample.points).algebra() if features is None else features)[: sample.n]
        self.choices, used = choices, np.union1d([0], np.flatnonzero(choices.any(axis=0)))
        learner = RidgeRegression(features, choices[:, used], sample.folds, RIDGES)
        crossed = cross_fit(learner, sample.folds)
        self.weights = np.zeros((kernel.width, choices.shape[1]))
        self.weights[:, used] = np.mean(crossed.fits, axis=0)
        self.mean_choice = KernelPredictor(kernel, self.weights)
        self.held_out = np.zeros(choices.shape)
        self.held_out[:, used] = crossed.out_of_fold(lambda weights, rows: features[rows] @ weights)

    @property
    def residuals(self) -> np.ndarray:
        return self.choices - self.held_out
