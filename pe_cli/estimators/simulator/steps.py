"""The logged steps, as a simulator learns them."""

import numpy as np

from pe_cli.estimators.simulator.manifold import Manifold
from pe_cli.estimators.study import Study


class Steps:
    def __init__(self, study: Study, manifold: Manifold, are_last: bool) -> None:
        """Either the steps that go on, or those that end an episode and so lead nowhere."""
        data, self.taken = study.sample.data, study.taken
        self.here = manifold.tamed(study.states[: data.n])
        self.there = self.here if are_last else manifold.tamed(study.states[data.successors])
        is_own = data.terminals == are_last
        # Most readings change little, so their change is what is predicted.
        changes = (self.there - self.here)[is_own]
        self.remembers = changes.var(axis=0) <= self.there[is_own].var(axis=0)
        self.carried = self.here * self.remembers
        self.targets = np.column_stack([self.there - self.carried, data.rewards])
        self.folds = [rows[is_own[rows]] for rows in study.sample.folds]

    def outside(self, fold: int) -> np.ndarray:
        """Marks the rows of all other folds."""
        used = np.zeros(len(self.targets), bool)
        used[np.concatenate(self.folds)], used[self.folds[fold]] = True, False
        return used
