"""A fitted function of the state, for values that are needed at every step of a rollout."""

import numpy as np

from pe_cli.features.kernel import Kernel
from pe_kernels.points import add_bumps

# Centres are padded to a multiple of this, with no weight, so that vector loops leave no remainder.
PADDING = 32


class Surface:
    """`kernel(states) @ weights`, compiled, and with the whitening folded into the weights."""

    def __init__(self, kernel: Kernel, weights: np.ndarray) -> None:
        self.kernel, self.weights = kernel, weights
        padding = (0, 0), (0, -len(kernel.centers) % PADDING)
        self.centers, self.heights = (
            np.ascontiguousarray(np.pad(each.T, padding))
            for each in (kernel.centers, kernel.fold(weights)[kernel.bumps])
        )
        # Outputs that tell actions apart weigh only the first features, and skip the rest.
        lasts = ((self.heights != 0) * np.arange(1, self.heights.shape[1] + 1)).max(axis=1)
        self.counts = lasts + -lasts % PADDING
        curved = np.flatnonzero(weights[kernel.bumps.stop :].any(axis=0))
        self.curves = weights[kernel.bumps.stop :, : curved.max(initial=-1) + 1].copy()

    def __call__(self, states: np.ndarray) -> np.ndarray:
        kernel, weights, bumps = self.kernel, self.weights, self.kernel.bumps
        points, (first, second) = kernel.points(states), kernel.pairs
        values = points[:, : bumps.start - 1] @ weights[1 : bumps.start] + weights[0]
        values[:, : self.curves.shape[1]] += (points[:, first] * points[:, second]) @ self.curves
        work = np.empty(self.centers.shape[1])
        add_bumps(points, self.centers, kernel.length, self.heights, self.counts, work, values)
        return values
