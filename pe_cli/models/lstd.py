"""LSTD on a sample held in memory, for state values and for action values (LSTDQ).

With features φ_t, discounted next features φ'_t, importance ratios q_t and traces z_t,

    A = mean q z (φ − φ')ᵀ,    b = mean q z r,    C = mean q φ φᵀ,

the weights are θ = A⁻¹ b, or with h steps to go θ_h = C⁻¹ (b + (C − A) θ_{h−1}). A ridge is added
to the diagonals of A and C. The sums are kept by fold, so each ridge and fold costs only a solve.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
from scipy import linalg

from pe_cli.data.transitions import Transitions
from pe_cli.features.actions import ActionCoding
from pe_cli.features.base import FeatureMap
from pe_cli.features.kernel import Kernel
from pe_cli.linalg.recurrence import decayed_sums, iterates
from pe_cli.models.crossfit import Fold, cross_fit
from pe_cli.models.design_matrix import DesignMatrix
from pe_cli.models.question import Question
from pe_cli.models.sample import Sample, Taken
from pe_cli.objective.exact import DenseExact
from pe_cli.system.once import cached_property
from pe_cli.system.threads import thread_map

# On a kernel, all actions share one block of weights. This many more features tell them apart, and
# are scaled by ACTION_WEIGHT, so that the ridge pulls the actions' values together.
ACTION_FEATURES = 300
ACTION_WEIGHT = 0.3
# Under a horizon, the influence function treats the steps in at most this many groups.
STEP_GROUPS = 64


def step_groups(steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The first step of each group, and its middle one."""
    cuts = np.unique(np.linspace(0, steps, STEP_GROUPS + 1).astype(int))
    return cuts[:-1], (cuts[:-1] + cuts[1:] - 1) // 2


@dataclass(frozen=True)
class Moments:
    """The sums behind A, b and C, each with the folds as its first axis. C may be empty."""

    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    rows: np.ndarray

    @cached_property
    def totals(self) -> list[np.ndarray]:
        return [each.sum(axis=0) for each in (self.a, self.b, self.c, self.rows)]

    def means(self, without: int | None, ridge: float) -> list[np.ndarray]:
        """A, b and C without one fold. The ridge spares the first feature, a constant."""
        parts = (self.a, self.b, self.c, self.rows)
        *sums, rows = (
            total - (0 if without is None else each[without])
            for total, each in zip(self.totals, parts, strict=True)
        )
        a, b, c = (np.divide(each, max(rows, 1), out=each) for each in sums)
        for matrix in (a, c) if c.size else (a,):
            matrix.flat[len(b) + 1 :: len(b) + 1] += ridge
            matrix[0, 0] += 1e-12 * bool(ridge)
        return [a, b, c]


class Basis:
    """One feature map on a sample. With `taken`, the logged actions, it is for action values."""

    def __init__(
        self, sample: Sample, feature_map: FeatureMap | None, taken: Taken | None = None
    ) -> None:
        """With no map, the sample's states are the features."""
        self.sample, self._map, self.taken = sample, feature_map, taken
        # The last policy's sums. With a shared block, C and that block of A serve the next policy.
        self.reusable: Moments | None = None

    @property
    def feature_map(self) -> FeatureMap:
        assert self._map
        return self._map

    @cached_property
    def states(self) -> np.ndarray:
        """Single precision halves a kernel's work, and the ridge hides its errors."""
        if not self._map:
            return self.sample.points
        if isinstance(self.feature_map, Kernel):
            return self.feature_map.encoded(self.sample.points, np.float32)
        encoded, used = self.feature_map(self.sample.points), np.zeros(self.feature_map.width, bool)
        encoded.mark_used(used)
        return encoded.csr()[:, np.flatnonzero(used)].toarray()

    @property
    def has_shared_block(self) -> bool:
        return bool(self.taken) and isinstance(self.feature_map, Kernel)

    @cached_property
    def coding(self) -> ActionCoding | None:
        if not self.taken:
            return None
        if self.has_shared_block:
            width = self.feature_map.width
            return ActionCoding.shared(*self.taken, width, ACTION_FEATURES, ACTION_WEIGHT)
        return ActionCoding.separate(*self.taken, self.states.shape[1])

    @cached_property
    def phi(self) -> DesignMatrix:
        """The features of each row's state and logged action."""
        phi = self.at(np.arange(self.sample.n), self.taken.choices if self.taken else None)
        return replace(phi, states=self.states[: self.sample.n])

    def at(self, places: np.ndarray, choices: np.ndarray | None) -> DesignMatrix:
        """The features of the states at `places`, averaged over `choices`, which has a row for
        each of the sample's states."""
        if not self.coding or choices is None:
            width = np.array([self.states.shape[1]])
            return DesignMatrix(self.states, places, np.ones((len(places), 1)), width)
        numbers = self.coding.numbers(choices[places])
        if self.has_shared_block and self.coding.is_discrete:
            numbers[:, 0] = 1  # an action that the logs do not know is taken to be an average one
        return DesignMatrix(self.states, places, numbers, self.coding.leads)


class Equations:
    """LSTD's equations for the policy that made `choices`, or that has these importance `ratios`.
    With neither, they are for the logging policy."""

    def __init__(
        self,
        basis: Basis,
        question: Question,
        choices: np.ndarray | None = None,
        ratios: np.ndarray | None = None,
        lam: float = 0.0,
        reg: float | None = None,
    ) -> None:
        """With `reg`, θ is the least-norm solution under that penalty, and the ridge must be 0."""
        self.basis, self.sample, self.question = basis, basis.sample, question
        self.choices, self.ratios, self.lam, self.reg = choices, ratios, lam, reg
        data, self.phi = self.sample.data, basis.phi
        self.onward = basis.at(data.successors, choices).scaled(question.gamma * ~data.terminals)
        self.is_last, traces = self.sample.at_limit(question), self._traces()
        self.moments = self._moments(traces, ~self.is_last, basis.reusable)
        if basis.has_shared_block:
            basis.reusable = self.moments
        has_last = question.reaches_limit and self.is_last.any()
        self.last_moments = self._moments(traces, self.is_last, None) if has_last else None
        self._paths: dict[tuple[int | None, float], np.ndarray] = {}

    def path(self, ridge: float, without: int | None = None) -> np.ndarray:
        """θ_h for h = 0 to the horizon. With no horizon, two copies of the fixed point."""
        if (without, ridge) not in self._paths:
            solve = self._finite_path if self.question.horizon else self._fixed_point
            self._paths[without, ridge] = solve(ridge, without)
        return self._paths[without, ridge]

    def influence(
        self, ridge: float, query: np.ndarray, td_errors: np.ndarray, steps: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The delta method for the value `query` · θ, with `steps` to go under a horizon.

        It returns each row's weight w_t = q_t z_tᵀ A⁻ᵀ query / n, which is how much its reward
        counts in that value, and its effect w_t δ_t, where δ_t is its TD error. Under a horizon
        each step has its own weights and errors, which are summed, and `td_errors` is not used.
        """
        a, _, c = self.moments.means(None, ridge)
        traces, rewards = self._traces(), self.sample.data.rewards
        if not self.question.horizon:
            weights = traces.times(np.linalg.solve(a.T, query)) / self.sample.n
            return weights, weights * td_errors
        steps, path = steps or self.question.horizon, self.path(ridge)
        weights, effects = np.zeros((2, self.sample.n))
        if ordinary := steps - bool(self.last_moments):
            inverse, back = np.linalg.inv(c), (c - a).T
            adjoints = list(iterates(lambda y: inverse @ (back @ y), inverse @ query, ordinary))
            firsts, middles = step_groups(ordinary)
            by_group = traces.times(np.add.reduceat(adjoints, firsts).T) / (~self.is_last).sum()
            by_group[self.is_last] = 0
            errors = rewards[:, None] + self.onward.times(path[steps - middles - 1].T)
            errors -= self.phi.times(path[steps - middles].T)
            weights, effects = by_group.sum(axis=1), (by_group * errors).sum(axis=1)
            query = back @ adjoints[-1]
        if self.last_moments:
            adjoint = np.linalg.solve(self.last_moments.means(None, ridge)[2], query)
            last = self.is_last * traces.times(adjoint) / self.is_last.sum()
            errors = rewards - self.phi.times(path[1])
            weights, effects = weights + last, effects + last * errors
        return weights, effects

    def _traces(self) -> DesignMatrix:
        """q_t z_t. They are as large as the features, so they are not kept."""
        data, traces = self.sample.data, self.phi
        ratios = np.ones(data.n) if self.ratios is None else self.ratios
        if self.lam:
            decays = np.append(0, self.question.gamma * self.lam * (ratios * ~data.ends)[:-1])
            traces = DesignMatrix.of(decayed_sums(decays, traces.whole()))
        return traces.scaled(ratios)

    def _moments(self, traces: DesignMatrix, mask: np.ndarray, known: Moments | None) -> Moments:
        blocks = slice(1 if known else 0, None)
        phi, onward = self.phi.blocks(blocks), self.onward.blocks(blocks)
        rewards = self.sample.data.rewards.astype(phi.states.dtype)
        rows = [np.flatnonzero(fold.held & mask) for fold in self.sample.folds]

        def sums(left: DesignMatrix, factors: list) -> list[np.ndarray]:
            by_fold = thread_map(partial(left.cross_products, factors), rows)
            return [np.array(each) for each in zip(*by_fold, strict=True)]

        a, b = sums(traces, [lambda rows: phi[rows] - onward[rows], rewards.__getitem__])
        if known:
            return replace(known, a=np.concatenate([known.a[..., : self.phi.leads[0]], a], axis=2))
        c = np.zeros((len(rows), 0))
        if self.question.horizon or self.reg is not None:
            (c,) = sums(traces if self.question.horizon else self.phi, [self.phi.__getitem__])
        return Moments(a, b, c, np.array([len(each) for each in rows]))

    def _fixed_point(self, ridge: float, without: int | None) -> np.ndarray:
        a, b, c = self.moments.means(without, ridge)
        theta = np.zeros(len(b))
        if self.reg is None:
            theta = np.linalg.solve(a, b)
        elif (seen := c.diagonal() > 1e-12 * c.diagonal().max()).any():
            kept = np.ix_(seen, seen)
            theta[seen] = DenseExact(a[kept], b[seen], c[kept], self.reg).theta
        return np.array([theta, theta])

    def _finite_path(self, ridge: float, without: int | None) -> np.ndarray:
        invert = np.linalg.inv if ridge else partial(np.linalg.pinv, rcond=1e-11, hermitian=True)
        a, b, c = self.moments.means(without, ridge)
        inverse = invert(c)
        onward = (inverse @ (c - a)).astype(np.float32)
        first = immediate = (inverse @ b).astype(np.float32)
        if self.last_moments:
            _, b, c = self.last_moments.means(without, ridge)
            first = (invert(c) @ b).astype(np.float32)
        path = iterates(lambda theta: immediate + onward @ theta, first, self.question.horizon or 0)
        return np.array([0 * first, *path])


@dataclass(frozen=True)
class Lstd:
    """A `Learner` of θ's path, for several ridges at once."""

    equations: Equations
    ridges: Sequence[float]

    def fit(self, fold: Fold) -> list[np.ndarray]:
        return list(thread_map(partial(self.equations.path, without=fold.number), self.ridges))

    def out_of_fold(
        self, features: DesignMatrix, to_go: int | np.ndarray, folds: Sequence[Fold]
    ) -> np.ndarray:
        """(ridges, rows) values of `features`. `to_go` indexes the path, for all rows or each."""

        def predict(paths: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
            if isinstance(to_go, int):
                return features.times(np.array([path[to_go] for path in paths]).T, rows)
            phi = features[rows]
            return np.array([np.einsum("ij,ij->i", phi, path[to_go[rows]]) for path in paths]).T

        return cross_fit(self, folds).out_of_fold(predict).T


class ActionMoments:
    """LSTDQ's sums for policy iteration, where each action has weights of its own.

    A row touches only its own action's block, and only `onward` depends on the policy. So each
    iteration costs a small part of `Equations`' sums. A is `c` less `onward`.
    """

    def __init__(
        self, states: np.ndarray, data: Transitions, taken: np.ndarray, gamma: float
    ) -> None:
        """`states` has the features of the data's states, and `taken` a column for each action."""
        self.states, self.successors, self.phi = states, data.successors, DesignMatrix.of(states)
        self.following = replace(self.phi, places=data.successors, numbers=np.ones((data.n, 1)))
        self.discounts = gamma * ~data.terminals
        self.rows = [np.flatnonzero(column) for column in taken.T]
        factors = self.phi.__getitem__, data.rewards.__getitem__
        squares, sums = zip(*(self.phi.cross_products(factors, r) for r in self.rows), strict=True)
        self.c, self.b = linalg.block_diag(*squares), np.concatenate(sums)

    def onward(self, chances: np.ndarray) -> np.ndarray:
        """Σ γ φ(s, a) φ(s', π)ᵀ, from π at each row's next state. Its zeros cost nothing."""
        weights = self.discounts * chances.T
        columns = [self.following.scaled(each) for each in weights]

        def block(pair: tuple[int, ...]) -> np.ndarray:
            rows = self.rows[pair[0]][weights[pair[1], self.rows[pair[0]]] != 0]
            return self.phi.cross_products([columns[pair[1]].__getitem__], rows)[0]

        count = len(self.rows)
        blocks = list(thread_map(block, product(range(count), repeat=2)))
        return np.block([blocks[start : start + count] for start in range(0, count**2, count)])
