"""The next state and the reward, by kernel ridge regression."""

import numpy as np

from pe_cli.estimators.behavior import Behavior, Pool
from pe_cli.estimators.simulator.manifold import Manifold
from pe_cli.estimators.study import Study
from pe_cli.features.actions import ActionCoding
from pe_cli.system.threads import thread_map

CENTERS, ACTION_FEATURES = 450, 350
RIDGES = 10.0 ** -np.arange(1.5, 12, 1.5)
# A rare event, such as hitting a wall, would ripple through a smooth fit. So up to this share of
# the rows are left out of it, if their errors are this many times the usual. They stay as noise.
MOST_TRIMMED, FAR_OFF = 0.02, 30.0
LINEAR_BOOST = 30.0
# A step's noise is the error of the nearest of this many logged rows from the same cell.
NEIGHBOURS = 12


class Regression:
    """The features and targets that one or more `Dynamics` are fitted to."""

    def __init__(self, study: Study, manifold: Manifold, length: float) -> None:
        data = study.sample.data
        self.kernel = study.kernel(CENTERS, length)
        self.coding = ActionCoding.shared(
            study.action_set, study.taken, self.kernel.width, ACTION_FEATURES, 1.0
        )
        self.features = self.coding.dense(
            self.kernel(study.states[: data.n]).algebra(), self.coding.numbers(study.taken)
        )
        # The linear terms are few and sure, so the ridge should hardly touch them.
        self.boosts = np.ones(self.coding.width)
        self.boosts[np.cumsum(self.coding.leads)[:-1]] = self.boosts[: self.kernel.bumps.start] = (
            LINEAR_BOOST
        )
        self.features *= self.boosts
        here, there = (
            manifold.tamed(study.states[rows]) for rows in (slice(data.n), data.successors)
        )
        goes_on = ~data.terminals
        # Most readings change little, so their change is what is predicted.
        self.remembers = (there - here)[goes_on].var(axis=0) <= there[goes_on].var(axis=0)
        self.carried = here * self.remembers
        self.targets = np.column_stack([there - self.carried, data.rewards])
        self.folds = [rows[goes_on[rows]] for rows in study.sample.folds]
        self.squares = list(thread_map(self.square, self.folds))

    def square(self, rows: np.ndarray) -> np.ndarray:
        own = self.features[rows]
        return own.T @ own


class Dynamics:
    """Fitted to all folds but one. That one picks the ridges, and its errors are the noise."""

    def __init__(self, regression: Regression, fold: int, behavior: Behavior) -> None:
        self.kernel, self.coding, self.remembers = (
            regression.kernel,
            regression.coding,
            regression.remembers,
        )
        self.fold = fold
        features, targets, held = regression.features, regression.targets, regression.folds[fold]
        used = np.zeros(len(targets), bool)
        used[np.concatenate(regression.folds)], used[held] = True, False
        square = sum(regression.squares) - regression.squares[fold]
        weights = _ridge_fit(square, features, targets, used, held)
        errors = np.abs(targets - features @ weights)
        excess = (
            errors / (np.quantile(errors[used], 0.9, axis=0) + 1e-9 * targets.std(axis=0) + 1e-300)
        )[:, :-1].max(axis=1)
        is_rare = excess > max(FAR_OFF, np.quantile(excess[used], 1 - MOST_TRIMMED))
        if (is_rare & used).any():
            square = square - regression.square(np.flatnonzero(is_rare & used))
            weights[:, :-1] = _ridge_fit(
                square, features, targets, used & ~is_rare, held[~is_rare[held]]
            )[:, :-1]

        fitted = features @ weights
        self.predicted = regression.carried + fitted[:, :-1]
        rows, errors = np.concatenate(regression.folds), targets - fitted
        spread = targets[held].var(axis=0)
        self.unexplained = errors[held].var(axis=0) / np.where(spread > 0, spread, np.inf)
        # The errors of the rows that were fitted are a little too small.
        sizes = [np.median(np.abs(errors[own]), axis=0) + 1e-300 for own in (held, used)]
        errors[used] *= np.clip(sizes[0] / sizes[1], 1, 1.2)
        self.noise, self.behavior = errors[rows, :-1], behavior
        self.points = behavior.kernel.points(self.predicted[rows])
        self.pool = Pool(behavior.locate(self.predicted[rows])[0], len(behavior.centers))
        weights *= regression.boosts[:, None]
        self.table = self.kernel.fold(self.coding.by_block(weights).reshape(self.kernel.width, -1))

    def noise_near(self, heading: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        """`fractions` has `NEIGHBOURS` random numbers a row."""
        rows = self.pool.draw(self.behavior.locate(heading)[0][:, None], fractions)
        offsets = self.points[rows] - self.behavior.kernel.points(heading)[:, None]
        return self.noise[
            rows[np.arange(len(rows)), np.einsum("nki,nki->nk", offsets, offsets).argmin(axis=1)]
        ]

    def predict(self, states: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean next states and rewards. `actions` are choices."""
        numbers = self.coding.numbers(actions)
        blocks = (self.kernel.unwhitened(states) @ self.table).reshape(*numbers.shape, -1)
        means = np.einsum("nj,njo->no", numbers, blocks)
        return states * self.remembers + means[:, :-1], means[:, -1]


def _ridge_fit(
    square: np.ndarray,
    features: np.ndarray,
    targets: np.ndarray,
    used: np.ndarray,
    held: np.ndarray,
) -> np.ndarray:
    """Each target gets the ridge that suits it."""
    means = targets[used].mean(axis=0)
    centred = targets - means
    sizes, directions = np.linalg.eigh(square / used.sum())
    along = directions.T @ (features.T @ (centred * used[:, None])) / used.sum()
    fits = np.array(
        [directions @ (along / (np.maximum(sizes, 0)[:, None] + ridge)) for ridge in RIDGES]
    )
    guesses = (features[held] @ np.hstack(list(fits))).reshape(len(held), len(RIDGES), -1)
    best = np.square(guesses - centred[held][:, None]).sum(axis=0).argmin(axis=0)
    weights = fits[best, :, np.arange(len(best))].T
    weights[0] += means / LINEAR_BOOST
    return weights
