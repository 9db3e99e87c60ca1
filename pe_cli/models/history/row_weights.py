"""How much each logged row counts for a policy, when its residual corrects a simulator."""

import numpy as np

from pe_cli.data.policy import Actor, started
from pe_cli.models.history.batches import Batch
from pe_cli.models.history.occupancy import Occupancy
from pe_cli.models.history.world import Surprises
from pe_cli.models.layers import USUAL_ROWS

# This share of USUAL_ROWS is near the policy's action. It falls as a kernel's best width does.
NEAR_SHARE = 0.2
# The kernel's height. It is large, so that the ridge leaves the kernel balanced.
KERNEL_HEIGHT = 3.0


class RowWeights:
    """The policy's discounted visits over the number of such rows, as φᵀβ. They balance the
    features φ, as far as `ridge` rows allow."""

    def __init__(self, occupancy: Occupancy, ridge: float) -> None:
        world = occupancy.world
        self.gram = world.sample.source.n * world.gram + ridge * np.eye(len(world.gram))
        self.representer = np.linalg.solve(self.gram, occupancy.mean_pair)
        self.unbalanced = ridge * float(self.representer @ self.representer)

    def __call__(self, batch: Batch, surprises: Surprises) -> np.ndarray:
        return surprises.pairs @ self.representer.astype(np.float32)


class LocalWeights(RowWeights):
    """For one step with continuous actions, they also balance a kernel of the distance from the
    policy's action (Kallus and Zhou, 2018). Smooth features would miss a reward's sharp edge that
    the policy keeps beside, as a bid does just above the floor."""

    def __init__(self, occupancy: Occupancy, ridge: float, actor: Actor) -> None:
        super().__init__(occupancy, ridge)
        self.world, self.actor, rows = occupancy.world, actor, occupancy.world.sample.source.n
        batch, surprises = next(self.world.surprises())
        chosen, again = self._chosen(batch, 0), self._chosen(batch, 1)
        logged = self._logged(batch)
        squares = np.square(chosen - logged).sum(axis=1)
        share = min(NEAR_SHARE * (USUAL_ROWS / rows) ** 0.2, 1)
        self.reach = float(np.quantile(squares, share)) + 1e-12
        kernel = self._kernel(chosen, logged)

        # One more feature, by block elimination: only the part that φ leaves of it is new.
        slopes = np.linalg.solve(self.gram, kernel @ surprises.pairs * (rows / len(kernel)))
        new = kernel - surprises.pairs @ slopes.astype(np.float32)
        wanted = self._kernel(chosen, again).mean() - occupancy.mean_pair @ slopes
        self.own = wanted / (rows * np.square(new).mean() + ridge * (1 + slopes @ slopes))
        self.representer -= self.own * slopes
        self.unbalanced = ridge * float(self.representer @ self.representer + self.own**2)

    def __call__(self, batch: Batch, surprises: Surprises) -> np.ndarray:
        kernel = self._kernel(self._chosen(batch, 0), self._logged(batch))
        return super().__call__(batch, surprises) + self.own * kernel

    def _kernel(self, chosen: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Epanechnikov's."""
        return KERNEL_HEIGHT * np.maximum(
            1 - np.square(chosen - others).sum(axis=1) / self.reach, 0
        )

    def _logged(self, batch: Batch) -> np.ndarray:
        return self.world.encoder.actions.numbers(np.asarray(batch.sample.data.actions))

    def _chosen(self, batch: Batch, draw: int) -> np.ndarray:
        count, coding = batch.sample.n, self.world.encoder.actions
        rng = np.random.default_rng([batch.sample.seed, 8, draw])
        choose = started(self.actor, count)
        choices = choose(batch.sample.points[:count].copy(), np.arange(count), rng)
        return coding.numbers(choices[:, : len(coding.center)])
