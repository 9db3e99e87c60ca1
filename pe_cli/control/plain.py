"""Greedy LSPI on fixed features, as Lagoudakis and Parr give it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pe_cli.control.plan import Plan
from pe_cli.control.search import MOST_ITERATIONS, ActionValues, Found, Record, Search, fingerprint
from pe_cli.data import combine
from pe_cli.data.episodes import Episodes
from pe_cli.data.policy import Policy, with_choices
from pe_cli.data.transitions import Transitions
from pe_cli.estimators.choice import Design
from pe_cli.estimators.setup import Setup
from pe_cli.features.actions import ActionCoding
from pe_cli.features.base import FeatureMap
from pe_cli.models.lstd import ActionMoments
from pe_cli.models.nuisances import Nuisances
from pe_cli.objective.exact import DenseExact
from pe_cli.policies.learned import first_best
from pe_cli.policies.linear import LinearPolicy
from pe_cli.solvers.driver import Driver
from pe_cli.solvers.settings import SolverSettings
from pe_cli.solvers.status import Status
from pe_cli.system.errors import InputError
from pe_cli.system.shortage import Shortages

MOST_DENSE = 1000

# A `Solve` evaluates the policy that is greedy for some weights. It gives θ, a mask of θ's visited
# entries, and the reason for any failure.
Solution = tuple[np.ndarray, np.ndarray, str | None]
Solve = Callable[[np.ndarray], Solution]


@dataclass
class Greedy(Policy):
    """It chooses among rows whose states are already features."""

    weights: np.ndarray
    name: str = "greedy"

    def choose(
        self, states: np.ndarray, rng: np.random.Generator, once: bool = False
    ) -> np.ndarray:
        return self._choices(states @ self.weights)

    def in_chunk(self, chunk: Transitions, rng: np.random.Generator) -> np.ndarray:
        return self._choices(chunk.states @ self.weights)

    def _choices(self, scores: np.ndarray) -> np.ndarray:
        return np.eye(scores.shape[1] + 1)[first_best(scores)]


def plain_plan(setup: Setup, settings: SolverSettings, stored_map: FeatureMap | None) -> Plan:
    """Features that cannot be built are refused here, before anything is written."""
    if not setup.models.action_set.count:
        raise InputError(f"The actions of {setup.stored.name} are continuous. Drop `plain`.")
    if not (setup.settings.features or stored_map) and setup.stored.header.observations:
        setup = replace(setup, settings=replace(setup.settings, features="classic"))
    setup.design(False, stored_map)

    def find(models: Nuisances, search: Search) -> Found:
        own = replace(setup, training=models.episodes)
        return plain_lspi(own, own.design(False, stored_map), settings, search)

    return Plan("lspi", find, folds=0)


def plain_lspi(setup: Setup, design: Design, settings: SolverSettings, search: Search) -> Found:
    """It starts from zero weights, and so from always taking the first action."""
    feature_map, actions = design.feature_map, setup.models.action_set
    features = feature_map.encode(setup.training) if feature_map else setup.training
    weights = np.zeros((features.header.width, actions.count))
    coding = ActionCoding.separate(actions, np.empty(0), len(weights))
    solve: Solve = partial(
        _by_a_solver, setup, replace(design, feature_map=None, coding=coding), settings, features
    )
    is_small = features.is_small and features.survey.form.is_dense and weights.size <= MOST_DENSE
    if is_small and settings.is_direct and not design.lam:
        data = combine.join(list(features.chunks()))
        taken = actions.as_choices(np.asarray(data.actions))[:, :-1]
        moments = ActionMoments(data.states.algebra(), data, taken, setup.question.gamma)
        solve = partial(_from_moments, moments, design.reg)
    evaluate = partial(_evaluate, features, solve)
    # Each policy so far: the weights that it is greedy for, and what evaluating it gave.
    path: list[tuple[np.ndarray, Record]] = []
    status, reason, first = Status.FINISHED, f"it stopped after {MOST_ITERATIONS} iterations", 0
    for iteration in range(1, MOST_ITERATIONS + 1):
        record = search.tried(f"greedy {iteration}", partial(evaluate, weights))
        path.append((weights, record))
        weights, met = record["weights"], [each["policy"] for _, each in path]
        if record["failure"]:
            status = Status.NOT_CONVERGED
            reason = f"the solve of iteration {iteration} failed, since {record['failure']}"
            path = path[:-1] or path
            break
        if record["next"] == met[-1]:
            status, reason = Status.CONVERGED, f"the policy was stable at iteration {iteration}"
            path = [(weights, record)]
            break
        if record["next"] in met:
            first = met.index(record["next"])
            reason = f"{len(met) - first} policies took turns, and the best of them was kept"
            break
    weights, record = max(path[first:], key=lambda each: each[1]["score"])
    policy = LinearPolicy.of(setup.models.logs.schema, actions, feature_map, weights)
    values = ActionValues(feature_map, record["weights"], record["seen"])
    return Found("plain greedy LSPI", policy, reason, values, status)


def _from_moments(moments: ActionMoments, reg: float, weights: np.ndarray) -> Solution:
    """What `lstd` would find, without building each iteration's rows."""
    actions = first_best(moments.states @ weights)[moments.successors]
    onward, n = moments.onward(np.eye(weights.shape[1])[actions]), len(actions)
    seen, theta = moments.c.diagonal() > 0, np.zeros(weights.size)
    kept = np.ix_(seen, seen)
    exact = DenseExact(
        (moments.c - onward)[kept] / n, moments.b[seen] / n, moments.c[kept] / n, reg
    )
    theta[seen] = exact.theta
    return theta, seen, None if exact.solvable or reg else "its equations have no solution"


def _by_a_solver(
    setup: Setup, design: Design, settings: SolverSettings, features: Episodes, weights: np.ndarray
) -> Solution:
    acting = replace(setup, training=with_choices(features, Greedy(weights), 0))
    # A direct solve gives the weights of least norm, wherever it starts.
    start = None if settings.is_direct else weights.T.ravel()
    problem = acting.problem(design, start, Shortages())
    outcome = Driver(problem, settings).run()
    failure = None if outcome.status.is_success else outcome.reason
    return problem.expand(outcome.theta), problem.episodes.survey.columns.seen, failure


def _evaluate(features: Episodes, solve: Solve, weights: np.ndarray) -> Record:
    theta, used, failure = solve(weights)
    found, seen = (each.reshape(weights.T.shape).T for each in (theta, used))
    before, after, starts = [], [], []
    for chunk in features.chunks():
        values = chunk.states @ found
        before.append(first_best(chunk.states @ weights))
        after.append(first_best(values))
        rows = np.flatnonzero(chunk.starts)
        starts.append(values[rows, before[-1][rows]])
    old, new = np.concatenate(before), np.concatenate(after)
    return {
        "weights": found,
        "seen": seen,
        "policy": fingerprint(old),
        "next": fingerprint(new),
        "changes": [float(np.mean(old != new))],
        "score": float(np.concatenate(starts).mean()),
        "failure": failure,
    }
