"""Which simulated steps go where the logs say nothing. A smooth model would carry on regardless."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg
from scipy.spatial import KDTree

from pe_cli.models.history.conditionals import Category, Expectation
from pe_cli.models.history.rollouts import Stretch

if TYPE_CHECKING:
    from pe_cli.models.history.world import World

# A discrete action is untried if its propensity is below this share, and this many rows.
UNTRIED_SHARE = 0.01
UNTRIED_ROWS = 30
# A continuous one is, if it is this many standard deviations from the logging policy's mean.
UNUSUAL = 6.0
# Past this leverage, a linear fit to the logs knows a step far less well than one row would show.
MOST_LEVERAGE = 10.0
LEVERAGE_RIDGE = 0.1
# Leverages are first estimated along a few random axes, and only suspect ones are found exactly.
# Fewer than one in 100,000 of those past MOST_LEVERAGE then slips through.
SKETCH_AXES = 16
SUSPECT_LEVERAGE = MOST_LEVERAGE / 10
# An observation is new if it is FAR times as far from all logged ones as this quantile of held-out
# ones is, and at least LEAST_REACH standard deviations. In more dimensions, distances say little.
USUAL_QUANTILE = 0.999
FAR = 1.5
LEAST_REACH = 0.3
MOST_DIMENSIONS = 8
CHECKED_ROWS = 5000
# Leverages and distances are costly, and change slowly.
CHECK_EVERY = 2

# From coded situations and actions to their features.
Pairs = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Overlap:
    def __init__(self, world: "World") -> None:
        steps, encoder, sample = world.steps, world.encoder, world.sample
        fold, states = sample.folds[0], encoder(world.logged)
        self.logger = Category(states, steps.actions[:, 0], fold) if steps.is_discrete else None
        self.dials = []  # for each continuous action, its mean and how far from that it was tried
        for taken in () if steps.is_discrete else steps.actions.T:
            mean = Expectation(states, taken, fold)
            spread = (taken - mean(states))[fold.held].std() + 1e-6 * np.abs(taken).max()
            self.dials.append((mean, UNUSUAL * spread))
        self.least_propensity = min(UNTRIED_ROWS / sample.n, UNTRIED_SHARE)
        # An empty cell is no reason for doubt, since the simulators borrow from its neighbours.
        size = len(world.gram) - world.bases.cell_count
        gram = sample.source.n * world.gram[:size, :size] + LEVERAGE_RIDGE * np.eye(size)
        self.whitener = linalg.inv(linalg.cholesky(gram)).astype(np.float32)
        axes = np.random.default_rng(0).standard_normal((size, SKETCH_AXES), np.float32)
        self.sketch = self.whitener @ axes / SKETCH_AXES**0.5

        # Only real-valued columns that move can stray into a gap.
        is_real = (steps.here[:, : len(world.columns)] % 1 != 0).any(axis=0)
        self.axes, self.tree = np.intersect1d(encoder.changing, np.flatnonzero(is_real)), None
        if 0 < len(self.axes) <= MOST_DIMENSIONS:
            points = encoder.states.numbers(steps.here)[:, self.axes]
            held = points[fold.held][:: 1 + fold.held.sum() // CHECKED_ROWS]
            usual = np.quantile(KDTree(points[fold.training]).query(held)[0], USUAL_QUANTILE)
            self.tree, self.reach = KDTree(points), max(FAR * usual, LEAST_REACH)

    def is_beyond(self, stretch: Stretch, pairs: Pairs) -> np.ndarray:
        steps, _, states, actions, _ = stretch
        is_beyond = np.zeros(len(steps), bool)
        if self.logger:
            chances = self.logger.chances(states) * (actions == self.logger.levels)
            is_beyond |= chances.sum(axis=1) < self.least_propensity
        for taken, (mean, reach) in zip(actions.T, self.dials, strict=False):
            is_beyond |= np.abs(taken - mean(states)) > reach
        rows = np.flatnonzero((steps % CHECK_EVERY == 0) & ~is_beyond)
        features = pairs(states[rows], actions[rows])[:, : len(self.whitener)]
        is_suspect = np.square(features @ self.sketch).sum(axis=1) > SUSPECT_LEVERAGE
        leverages = np.square(features[is_suspect] @ self.whitener).sum(axis=1)
        is_beyond[rows[is_suspect]] = leverages > MOST_LEVERAGE
        if self.tree:
            distances = self.tree.query(states[rows][:, self.axes], eps=0.2)[0]
            is_beyond[rows] |= distances > self.reach
        return is_beyond
