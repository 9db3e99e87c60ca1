"""Networks that mend a smooth fit where the logs are sharper: at a goal, a wall or a contact."""

import math

import numpy as np

from pe_cli.features.kernel import Kernel
from pe_cli.models.layers import growth
from pe_cli.models.simulator.network import Network
from pe_cli.models.simulator.regression import SmoothFit
from pe_cli.models.simulator.steps import Steps
from pe_cli.system.progress import report
from pe_cli.system.spreading import spread

UPDATES = 800
# A network for more than FEW_COLUMNS targets needs this many updates.
WIDE_UPDATES = 3600
FEW_COLUMNS = 6
# A target needs no network if the smooth fit misses less than this share of its variance.
NEGLIGIBLE = 1e-4
# Networks are used if the first one removes this share of some target's held-out squared error.
LEAST_GAIN = 0.3
# Beside noise even a large bias is a small share, so a gain of this many standard errors also does.
LEAST_SCORE = 3.0
# The most actions, and the most targets. The optimiser's cost is cubic in a layer's width.
MOST_COLUMNS = 128


class Correction:
    """A network for some columns of the targets, stacked on the smooth fit.

    `shares` is the network's weight in each column, by least squares on the held-out fold.
    """

    def __init__(
        self, steps: Steps, kernel: Kernel, smooth: SmoothFit, columns: np.ndarray
    ) -> None:
        self.kernel, self.coding, self.columns = kernel, smooth.coding, columns
        # Many rewards depend on where a step lands, and are simple only when that is known.
        self.is_reward = bool(columns[0] == steps.here.shape[1])
        self.is_logged = steps.taken.choices.any(axis=0)
        inputs = self._inputs(steps.here, steps.taken.choices, steps.there)
        targets, fitted = steps.targets[:, columns], smooth.fitted[:, columns]
        used, held = smooth.fold.training, np.flatnonzero(smooth.fold.held)
        updates = WIDE_UPDATES if len(columns) > FEW_COLUMNS else UPDATES
        updates = round(updates * growth(used.sum()))
        self.network = Network(inputs, targets, used, held, updates, smooth.fold.number or 0)
        moves, errors = self.network(inputs) - fitted, (targets - fitted)[held]
        sizes = np.square(moves[held]).sum(axis=0) + 1e-300
        agreement = moves[held] * errors
        self.shares = np.clip(agreement.sum(axis=0) / sizes, 0, 1)
        self.fitted = fitted + self.shares * moves
        scores = agreement.sum(axis=0) / (np.linalg.norm(agreement, axis=0) + 1e-300)
        left = np.square(errors - self.shares * moves[held]).sum(axis=0)
        is_far_better = left < (1 - LEAST_GAIN) * np.square(errors).sum(axis=0)
        self.helps = bool((is_far_better | (scores >= LEAST_SCORE)).any())

    def mend(
        self, means: np.ndarray, states: np.ndarray, actions: np.ndarray, after: np.ndarray
    ) -> None:
        """Corrects the smooth fit's `means` in place. Only a reward's network reads `after`."""
        own = self.network(self._inputs(states, actions, after))
        means[:, self.columns] += self.shares * (own - means[:, self.columns])

    def _inputs(self, states: np.ndarray, actions: np.ndarray, after: np.ndarray) -> np.ndarray:
        if self.coding.is_discrete:
            numbers = actions[:, self.is_logged]
        else:
            numbers = (actions - self.coding.center) * self.coding.gain
        unit = math.sqrt(self.kernel.metric.shape[1])
        seen = (states, after) if self.is_reward else (states,)
        return np.hstack([numbers, *(unit * self.kernel.points(each) for each in seen)])


def corrections(steps: Steps, kernel: Kernel, fits: list[SmoothFit]) -> list[list[Correction]]:
    """The corrections of each fit. Networks are costly, so the first fit tries them for all."""
    if steps.taken.choices.any(axis=0).sum() >= MOST_COLUMNS:
        return [[] for _ in fits]
    targets = steps.targets
    misses = [np.square(targets - fit.fitted)[fit.fold.held].mean(axis=0) for fit in fits]
    spreads = targets[steps.mask].var(axis=0)
    rough = np.flatnonzero((np.median(misses, axis=0) > NEGLIGIBLE * spreads) & (spreads > 0))
    groups = np.split(rough, [np.searchsorted(rough, steps.here.shape[1])])

    def train(job: tuple[SmoothFit, np.ndarray]) -> Correction:
        return Correction(steps, kernel, *job)

    report("training a simulator's networks")
    tried = spread(train, [(fits[0], own[:MOST_COLUMNS]) for own in groups if len(own)])
    firsts = [each for each in tried if each.helps]
    others = iter(spread(train, [(fit, each.columns) for fit in fits[1:] for each in firsts]))
    return [firsts, *([next(others) for _ in firsts] for _ in fits[1:])]
