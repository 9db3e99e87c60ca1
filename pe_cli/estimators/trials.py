"""Cross-validated fits of one set of features. Moments are summed by fold, so that every ridge and
every fold costs only a solve."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import product

import numpy as np

from pe_cli.estimators.design_matrix import DesignMatrix, in_blocks
from pe_cli.estimators.question import Question
from pe_cli.estimators.sample import Sample
from pe_cli.features.actions import ActionCoding
from pe_cli.features.base import FeatureMap
from pe_cli.linalg.recurrence import decayed_sums
from pe_cli.objective.exact import DenseExact
from pe_cli.system.threads import thread_each, thread_map

RIDGES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7)
# With a horizon, the adjoint is summed over about this many of the steps.
ADJOINT_STEPS = 64
# With more rows than this, one fold tells much about a trial.
LEAST_SCREENED_ROWS = 4000


class Family:
    """Row t has the features `phi[t]`, and `onward[t]` for what follows it, already discounted."""

    def __init__(
        self,
        sample: Sample,
        question: Question,
        feature_map: FeatureMap,
        coding: ActionCoding | None,
        phi: DesignMatrix,
        onward: DesignMatrix,
        shared: "SharedSums | None" = None,
    ) -> None:
        self.sample, self.question = sample, question
        self.feature_map, self.coding = feature_map, coding
        self.phi, self.onward, self.shared = phi, onward, shared or SharedSums()
        self.ratios = sample.data.ratios

    def traces(self, lam: float) -> DesignMatrix:
        """Each times its row's ratio."""
        data, traces = self.sample.data, self.phi
        ratios = np.ones(data.n) if self.ratios is None else self.ratios
        if lam:
            decays = np.append(0, self.question.gamma * lam * (ratios * ~data.ends)[:-1])
            traces = DesignMatrix.of(decayed_sums(decays, traces.whole()))
        return traces.scaled(ratios)

    def moments(self, lam: float, traces: DesignMatrix, needs_c: bool) -> "Moments":
        folds, width = self.sample.folds, self.phi.width
        rewards, shared = self.sample.data.rewards.astype(self.phi.states.dtype), self.shared
        key = lam, needs_c, self.onward.numbers[:, 0].astype(rewards.dtype).tobytes()
        is_known = key == shared.key
        a, b = np.zeros((len(folds), width, width)), np.zeros((len(folds), width))
        c = np.zeros(a.shape if needs_c else (len(folds), 0))
        lead = self.phi.leads[0]
        parts = [(slice(lead, None), slice(1, None))] if lead < width else []
        parts += [] if is_known else [(slice(lead), slice(1))]

        def add(fold: int) -> None:
            for rows in in_blocks(folds[fold]):
                left = traces[rows].T
                for columns, blocks in parts:
                    differences = self.phi.blocks(blocks)[rows]
                    differences -= self.onward.blocks(blocks)[rows]
                    a[fold, :, columns] += left @ differences
                b[fold] += left @ rewards[rows]
                if needs_c and not is_known:
                    phi = self.phi[rows]
                    c[fold] += (left if self.question.horizon else phi.T) @ phi

        thread_each(add, range(len(folds)))
        if is_known:
            a[..., :lead], c = shared.a, shared.c
        shared.key, shared.a, shared.c = key, a[..., :lead], c
        return Moments(a, b, c, np.array([len(rows) for rows in folds]))

    def trials(
        self,
        lams: Sequence[float],
        ridges: Sequence[float] = RIDGES,
        reg: float = 0.0,
        screen: "Callable[[list[Trial]], list[Trial]] | None" = None,
    ) -> list["Trial"]:
        """A ridge of 0 stands for the least-norm solution, under the penalty `reg`.

        After the first fold, only the trials that `screen` keeps go on.
        """
        trials = []
        for lam, traces in zip(lams, thread_map(self.traces, lams), strict=True):
            moments = self.moments(
                lam, traces, needs_c=bool(self.question.horizon) or not all(ridges)
            )
            trials += [Trial(self, moments, lam, ridge, reg) for ridge in ridges]
        self._validate(trials, range(1))
        is_large = self.sample.n > LEAST_SCREENED_ROWS
        trials = screen(trials) if screen and is_large else trials
        # Iterating to a horizon is slow, so one fold has to do.
        if not (self.question.horizon and is_large):
            self._validate(trials, range(1, len(self.sample.folds)))
        return trials

    def _validate(self, trials: list["Trial"], folds: range) -> None:
        jobs = list(product(trials, folds))
        paths = thread_map(lambda job: job[0].fit(job[1]), jobs)
        for (trial, fold), path in zip(jobs, paths, strict=True):
            trial.paths[fold] = path.astype(self.phi.states.dtype)
        thread_each(partial(self._predict, trials), folds)

    def _predict(self, trials: list["Trial"], fold: int) -> None:
        rows = self.sample.folds[fold]
        last, before = (
            np.array([trial.paths[fold][step] for trial in trials]).T for step in (-1, -2)
        )
        for trial, here, there in zip(
            trials, self.phi.times(last, rows).T, self.onward.times(before, rows).T, strict=True
        ):
            trial.held[rows], trial.held_onward[rows] = here, there


@dataclass
class SharedSums:
    """What one policy's family can pass to the next: C, and the columns of A for the first block,
    which all actions share."""

    key: object = None
    a: np.ndarray | None = None
    c: np.ndarray = field(default_factory=lambda: np.zeros(0))


@dataclass(frozen=True)
class Moments:
    """Sums over each fold."""

    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    rows: np.ndarray

    @cached_property
    def totals(self) -> list[np.ndarray]:
        return [each.sum(axis=0) for each in (self.a, self.b, self.c, self.rows)]

    def means(self, without: int | None, ridge: float) -> list[np.ndarray]:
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


class Trial:
    """One model. `held` and `held_onward` have its values of rows that it was not fitted to."""

    def __init__(
        self, family: Family, moments: Moments, lam: float, ridge: float, reg: float
    ) -> None:
        self.family, self.moments, self.lam, self.ridge, self.reg = family, moments, lam, ridge, reg
        self.held, self.held_onward = np.full((2, family.sample.n), np.nan)
        self.paths: dict[int, np.ndarray] = {}  # by the fold that was left out
        # By whichever measure is in use: held-out predictions and their targets, and the RMS error.
        self.validation: np.ndarray | None = None
        self.error = np.inf

    def fit(self, without: int | None) -> np.ndarray:
        """θ for each number of steps to go, from 0. With no horizon, the fixed point twice."""
        a, b, c = self.moments.means(without, self.ridge)
        if horizon := self.family.question.horizon:
            inverse = np.linalg.inv(c) if self.ridge else np.linalg.pinv(c, 1e-11, hermitian=True)
            onward, first = (inverse @ (c - a)).astype(np.float32), inverse @ b
            path = np.zeros((horizon + 1, len(b)), np.float32)
            for step in range(horizon):
                path[step + 1] = np.clip(first + onward @ path[step], -1e15, 1e15)
            return path
        theta = np.zeros(len(b))
        if self.ridge:
            theta = np.linalg.solve(a, b)
        elif (seen := c.diagonal() > 1e-12 * c.diagonal().max()).any():
            kept = np.ix_(seen, seen)
            theta[seen] = DenseExact(a[kept], b[seen], c[kept], self.reg).theta
        return np.array([theta, theta])

    @cached_property
    def path(self) -> np.ndarray:
        return self.fit(None)

    @property
    def td_errors(self) -> np.ndarray:
        return self.family.sample.data.rewards + self.held_onward - self.held

    def out_of_fold(self, features: DesignMatrix) -> np.ndarray:
        """Values of one row of features for each of the sample's, by a fit that left that row out
        where there is one."""
        values = np.empty(self.family.sample.n)
        for fold, rows in enumerate(self.family.sample.folds):
            values[rows] = features.times(self.paths.get(fold, self.path)[-1], rows)
        return values

    def sensitivity(
        self, query: np.ndarray, steps: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For the value of the features `query`: how much each row's reward counts towards it, and
        how much each row's noise has moved it."""
        family, (a, _, c) = self.family, self.moments.means(None, self.ridge)
        traces, n = family.traces(self.lam), family.sample.n
        if not family.question.horizon:
            weights = traces.times(np.linalg.solve(a.T, query)) / n
            return weights, weights * self.td_errors
        steps, inverse = steps or family.question.horizon, np.linalg.inv(c)
        back, adjoints = (c - a).T, [inverse @ query]
        for _ in range(steps - 1):
            adjoints.append(np.clip(inverse @ (back @ adjoints[-1]), -1e15, 1e15))
        cuts = np.unique(np.linspace(0, steps, ADJOINT_STEPS + 1).astype(int))
        weights = traces.times(np.add.reduceat(adjoints, cuts[:-1]).T) / n
        to_go = steps - (cuts[:-1] + cuts[1:] - 1) // 2
        errors = (
            family.sample.data.rewards[:, None]
            + family.onward.times(self.path[to_go - 1].T)
            - family.phi.times(self.path[to_go].T)
        )
        return weights.sum(axis=1), (weights * errors).sum(axis=1)

    def __str__(self) -> str:
        return f"{self.family.feature_map.spec}, λ = {self.lam:g}, ridge {self.ridge:g}"

    def record(self) -> dict[str, object]:
        return {
            "features": self.family.feature_map.spec,
            "lambda": self.lam,
            "ridge": self.ridge,
            "error": self.error,
        }
