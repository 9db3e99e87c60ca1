"""The next state and the reward, by kernel ridge regression."""

import numpy as np
from scipy import linalg

from pe_cli.estimators.behavior import Behavior, Pool
from pe_cli.estimators.design_matrix import in_blocks
from pe_cli.estimators.simulator.manifold import Manifold
from pe_cli.estimators.study import Study
from pe_cli.estimators.surface import Surface
from pe_cli.features.actions import ActionCoding
from pe_cli.system.threads import thread_each, thread_map
from pe_kernels.points import nearest_among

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
        # The linear terms are few and sure, so the ridge should hardly touch them.
        self.boosts = np.ones(self.coding.width)
        self.boosts[np.cumsum(self.coding.leads)[:-1]] = self.boosts[: self.kernel.bumps.start] = (
            LINEAR_BOOST
        )
        self.features = np.empty((data.n, self.coding.width))
        numbers = self.coding.numbers(study.taken)

        def encode(rows: np.ndarray) -> None:
            states = self.kernel.encoded(study.states[rows], np.float64)
            self.features[rows] = self.coding.dense(states, numbers[rows]) * self.boosts

        thread_each(encode, in_blocks(np.arange(data.n)))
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
        total = np.zeros((self.coding.width,) * 2)
        for own in map(self.features.__getitem__, in_blocks(rows)):
            total += own.T @ own
        return total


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
        self.pool = Pool(behavior.locate_points(self.points)[0], len(behavior.centers))
        weights *= regression.boosts[:, None]
        table = self.coding.by_block(weights).reshape(self.kernel.width, -1)
        self.surface = Surface(self.kernel, table)

    def noise_near(self, heading: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        """`fractions` has `NEIGHBOURS` random numbers a row."""
        points, nearest = self.behavior.kernel.points(heading), np.empty(len(heading), np.int64)
        rows = self.pool.draw(self.behavior.locate_points(points)[0][:, None], fractions)
        nearest_among(points, self.points, rows, nearest)
        return self.noise[nearest]

    def predict(self, states: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean next states and rewards. `actions` are choices."""
        numbers = self.coding.numbers(actions)
        blocks = self.surface(states).reshape(*numbers.shape, -1)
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
    square, products = square / used.sum(), features.T @ (centred * used[:, None]) / used.sum()
    solutions = []
    for ridge in RIDGES:
        try:
            lower = np.linalg.cholesky(square + ridge * np.eye(len(square)))
        except np.linalg.LinAlgError:
            break  # rounding outweighs this ridge, and the smaller ones
        solutions.append(linalg.cho_solve((lower.T, False), products, check_finite=False))
    fits, stacked = np.array(solutions), np.hstack(solutions)
    guesses = np.concatenate([features[rows] @ stacked for rows in in_blocks(held)])
    guesses = guesses.reshape(len(held), len(fits), -1)
    best = np.square(guesses - centred[held][:, None]).sum(axis=0).argmin(axis=0)
    weights = fits[best, :, np.arange(len(best))].T
    weights[0] += means / LINEAR_BOOST
    return weights
