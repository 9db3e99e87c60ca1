"""Continuous states: LSPI on kernel features, for several ridges and degrees of caution.

A cautious policy adds a bonus, in proportion to how often the logs took each action there, to the
action values. A learned simulator then picks among the candidates.
"""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from pe_cli.control.judge import simulated_score, steady_discount, visited, world_of
from pe_cli.control.search import ROUNDS, ActionValues, Found, Record, Search, Tutor, fingerprint
from pe_cli.control.verdict import target_on
from pe_cli.estimators.assessment import Assessor
from pe_cli.features.kernel import Kernel
from pe_cli.models.kernels import fit_kernel
from pe_cli.models.lstd import ACTION_WEIGHT, ActionMoments
from pe_cli.models.nuisances import Nuisances
from pe_cli.models.propensity import Clone
from pe_cli.policies.acting import Acting
from pe_cli.policies.learned import LearnedPolicy
from pe_cli.policies.linear import LinearPolicy

# Each action has its own weights, so more actions leave fewer centres.
MOST_UNKNOWNS = 1000
LEAST_CENTERS = 20
MOST_CENTERS = 250
LENGTHS = (3.0, 1.0)
RIDGES = (1e-4, 1e-6)
# In units of the usual spread of a state's action values.
CAUTIONS = (4.0, 0.0)
MOST_ITERATIONS = 12
# Iteration stops once no more than this share of the actions change.
SETTLED = 0.002
# Candidates share their random numbers, so few rollouts are needed to compare them.
TARGET_STEPS = 8000
# A later candidate must be better by this share of the gain that has been made so far.
LEAST_LEAD = 0.002


class Lspi:
    """Least-squares policy iteration on one kernel. Its weights have a column for each action that
    the logs took."""

    def __init__(self, models: Nuisances, kernel: Kernel) -> None:
        self.sample, self.kernel = models.sample, kernel
        self.is_logged = models.taken.choices[:, :-1].sum(axis=0) > 0
        taken, count = models.taken.choices[:, :-1][:, self.is_logged], int(self.is_logged.sum())
        self.states = kernel.encoded(self.sample.points, np.float64)
        self.moments = ActionMoments(self.states, self.sample.data, taken, steady_discount(models))
        space, names = models.logs.schema.observations, models.action_set.names
        assert space
        self.barriers = np.where(space.allowed(self.sample.points, names), 0, -np.inf)
        self.clone = Clone(self.sample, kernel, taken, self.states).weights
        # The ridge pulls the actions' weights together far harder than it shrinks their mean.
        shared = np.ones((count, count)) + ACTION_WEIGHT**2 * (np.eye(count) - 1 / count)
        own = np.diag(np.append(1e-6, np.ones(kernel.width - 1)))
        self.penalty = self.sample.n * np.kron(np.linalg.inv(shared), own)

    def for_all_actions(self, weights: np.ndarray, constant: float) -> np.ndarray:
        """Adds a column for each action that was never logged, which scores that constant."""
        table = np.outer(np.eye(1, self.kernel.width), np.full(len(self.is_logged), constant))
        table[:, self.is_logged] = weights
        return table

    def solve(self, onward: np.ndarray, ridge: float) -> np.ndarray:
        """The weights of the action values, as (features, actions)."""
        weights = np.linalg.solve(self.moments.c + ridge * self.penalty - onward, self.moments.b)
        return weights.reshape(-1, self.kernel.width).T

    def evaluate(self, chances: np.ndarray, ridge: float) -> np.ndarray:
        """The action values of a policy with these probabilities at the sample's states."""
        onward = self.moments.onward(chances[self.sample.data.successors][:, self.is_logged])
        return self.for_all_actions(self.solve(onward, ridge), 0)

    def iterate(self, ridge: float, caution: float) -> tuple[np.ndarray, list[float]]:
        """Weights for the policy to be greedy for, and the share of actions that each step changed.

        Policies may take turns for ever. Then the mean of their weights is kept.
        """
        successors, certain = self.sample.data.successors, np.eye(self.clone.shape[1])
        barriers = self.barriers[:, self.is_logged]
        actions = (self.states @ self.clone + barriers).argmax(axis=1)[successors]
        onward, bonus = self.moments.onward(certain[actions]), None
        met, path, changes = [fingerprint(actions)], [], []
        while True:
            values = self.solve(onward, ridge)
            if bonus is None:
                spread = (self.states @ values).std(axis=1).mean()
                bonus = caution * spread * self.clone
            path.append(values + bonus)
            greedy = (self.states @ path[-1] + barriers).argmax(axis=1)[successors]
            changes.append(float(np.mean(greedy != actions)))
            if changes[-1] <= SETTLED:
                return path[-1], changes
            if (mark := fingerprint(greedy)) in met or len(path) == MOST_ITERATIONS:
                first = met.index(mark) if mark in met else len(path) // 2
                return np.mean(path[first:], axis=0), changes
            onward += self.moments.onward(certain[greedy] - certain[actions])
            met, actions = [*met, mark], greedy


def improve_smooth(models: Nuisances, search: Search) -> Found:
    sample, taken = models.sample, models.taken.choices[:, :-1]
    count = int(taken.any(axis=0).sum())
    centers = int(np.clip(MOST_UNKNOWNS // count, LEAST_CENTERS, MOST_CENTERS))
    has_trend = count * sample.points.shape[1] ** 2 <= 4 * MOST_UNKNOWNS
    bases = [Lspi(models, fit_kernel(sample, centers, each, None, has_trend)) for each in LENGTHS]
    assessor, clone = Assessor(models), bases[0]
    world = world_of(models) if models.histories and models.histories.can_simulate else None

    def policy(basis: Lspi, weights: np.ndarray, is_greedy: bool) -> LinearPolicy:
        counts = None if is_greedy else taken.sum(axis=0)
        return LinearPolicy.of(models.logs.schema, models.action_set, basis.kernel, weights, counts)

    def score(policy: LearnedPolicy) -> float:
        if world:
            return simulated_score(models, world, Acting(policy), TARGET_STEPS)
        low = assessor.assess(target_on(Acting(policy), models)).interval().low
        return float(np.clip(low, -1e300, 1e300))

    def trial(basis: Lspi, is_greedy: bool, fit: Callable[[], tuple]) -> Record:
        weights, changes = fit()
        weights = basis.for_all_actions(weights, -1e30)
        found = score(policy(basis, weights, is_greedy))
        return {"weights": weights, "changes": changes, "score": found}

    def lessons(pupil: LearnedPolicy) -> tuple[np.ndarray, np.ndarray]:
        states = visited(world, Acting(pupil)) if world else sample.points[: sample.n]
        scores = found.scores(states)
        return states, np.maximum(scores, scores[:, basis.is_logged].min(axis=1, keepdims=True))

    # From the most cautious to the boldest. Without a simulator, nothing could vouch for the last.
    candidates: dict[str, tuple[Lspi, bool, Callable[[], tuple]]] = {
        "the logging policy": (clone, False, lambda: (clone.clone, [0])),
        "the logging policy's likeliest action": (clone, True, lambda: (clone.clone, [0])),
    }
    for caution, basis, ridge in product(CAUTIONS if world else CAUTIONS[:1], bases, RIDGES):
        name = f"LSPI with length {basis.kernel.length:g}; ridge {ridge:g}; caution {caution:g}"
        candidates[name] = basis, True, partial(basis.iterate, ridge, caution)
    for name, each in candidates.items():
        search.tried(name, partial(trial, *each))
    best = search.best_of(list(candidates), LEAST_LEAD)
    basis, is_greedy, _ = candidates[best]
    found = policy(basis, search[best]["weights"], is_greedy)
    weights = basis.evaluate(found.outputs(sample.points), RIDGES[0])
    values = ActionValues(basis.kernel, weights, np.broadcast_to(basis.is_logged, weights.shape))
    by = "in a learned simulator" if world else "by the lower bound of their values"
    reason = f"it did best of {len(candidates)} candidates {by}"
    own = None if models.asked.horizon else values
    return Found(best, found, reason, own, tutor=Tutor(lessons, score, ROUNDS if world else 1))
