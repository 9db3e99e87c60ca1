"""Cross-validated fits of one set of features. Moments are summed by fold, so that every ridge and
every fold costs only a solve."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from pe_cli.estimators.question import Question
from pe_cli.estimators.sample import Sample
from pe_cli.features.actions import ActionCoding
from pe_cli.features.base import FeatureMap
from pe_cli.linalg.recurrence import decayed_sums
from pe_cli.objective.exact import DenseExact
from pe_cli.system.threads import thread_map

RIDGES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7)
# With a horizon, the adjoint is summed over about this many of the steps.
ADJOINT_STEPS = 64


class Family:
    """Row t has the features `phi[t]`, and `onward[t]` for what follows it, already discounted."""

    def __init__(
        self,
        sample: Sample,
        question: Question,
        feature_map: FeatureMap,
        coding: ActionCoding | None,
        phi: np.ndarray,
        onward: np.ndarray,
    ) -> None:
        self.sample, self.question, self.feature_map, self.coding = (
            sample,
            question,
            feature_map,
            coding,
        )
        self.phi, self.onward = phi, onward
        self.ratios = sample.data.ratios

    def traces(self, lam: float) -> np.ndarray:
        """Each times its row's ratio."""
        data, traces = self.sample.data, self.phi
        ratios = np.ones(data.n) if self.ratios is None else self.ratios
        if lam:
            decays = np.append(0, self.question.gamma * lam * (ratios * ~data.ends)[:-1])
            traces = decayed_sums(decays, traces)
        return traces if self.ratios is None else traces * ratios[:, None].astype(traces.dtype)

    def trials(
        self, lams: Sequence[float], ridges: Sequence[float] = RIDGES, reg: float = 0.0
    ) -> list["Trial"]:
        """A ridge of 0 stands for the least-norm solution, under the penalty `reg`."""
        needs_c = bool(self.question.horizon) or not all(ridges)
        rewards, all_folds = self.sample.data.rewards.astype(self.phi.dtype), self.sample.folds
        differences = list(thread_map(lambda rows: self.phi[rows] - self.onward[rows], all_folds))
        trials = []
        for lam, traces in zip(lams, thread_map(self.traces, lams), strict=True):

            def sums(fold: int, traces: np.ndarray = traces) -> list[np.ndarray]:
                left = traces[rows := all_folds[fold]].T
                c = np.zeros(0)
                if needs_c:
                    phi = self.phi[rows]
                    c = (left if self.question.horizon else phi.T) @ phi
                found = left @ differences[fold], left @ rewards[rows], c
                return [each.astype(np.float64) for each in found]

            a, b, c = map(np.array, zip(*thread_map(sums, range(len(all_folds))), strict=True))
            moments = Moments(a, b, c, np.array([len(rows) for rows in self.sample.folds]))
            trials += [Trial(self, moments, lam, ridge, reg) for ridge in ridges]
        # Iterating to a horizon is slow, so one fold has to do.
        folds = range(
            1 if self.question.horizon and self.sample.n > 4000 else len(self.sample.folds)
        )
        jobs = list(product(trials, folds))
        for (trial, fold), path in zip(
            jobs, thread_map(lambda job: job[0].fit(job[1]), jobs), strict=True
        ):
            trial.paths[fold] = path.astype(self.phi.dtype)
        for fold in folds:
            self._validate(trials, fold)
        return trials

    def _validate(self, trials: list["Trial"], fold: int) -> None:
        rows = self.sample.folds[fold]
        last, before = (
            np.array([trial.paths[fold][step] for trial in trials]).T for step in (-1, -2)
        )
        for trial, here, there in zip(
            trials, (self.phi[rows] @ last).T, (self.onward[rows] @ before).T, strict=True
        ):
            trial.held[rows], trial.held_onward[rows] = here, there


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

    def sensitivity(
        self, query: np.ndarray, steps: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For the value of the features `query`: how much each row's reward counts towards it, and
        how much each row's noise has moved it."""
        family, (a, _, c) = self.family, self.moments.means(None, self.ridge)
        traces, n = family.traces(self.lam), family.sample.n
        if not family.question.horizon:
            weights = traces @ np.linalg.solve(a.T, query).astype(traces.dtype) / n
            return weights, weights * self.td_errors
        steps, inverse = steps or family.question.horizon, np.linalg.inv(c)
        back, adjoints = (c - a).T, [inverse @ query]
        for _ in range(steps - 1):
            adjoints.append(np.clip(inverse @ (back @ adjoints[-1]), -1e15, 1e15))
        cuts = np.unique(np.linspace(0, steps, ADJOINT_STEPS + 1).astype(int))
        weights = traces @ np.add.reduceat(adjoints, cuts[:-1]).T.astype(traces.dtype) / n
        to_go = steps - (cuts[:-1] + cuts[1:] - 1) // 2
        errors = (
            family.sample.data.rewards[:, None]
            + family.onward @ self.path[to_go - 1].T
            - family.phi @ self.path[to_go].T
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
