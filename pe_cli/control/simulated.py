"""A search in the learned simulators, from a linear controller to a small network."""

from dataclasses import replace
from functools import partial

import numpy as np

from pe_cli.control.gradient import Optimiser, random_layers
from pe_cli.control.judge import cautious_value, simulated_score, visited
from pe_cli.control.regression import regressed, trained
from pe_cli.control.search import CLONE, LIKELIEST, Found, Record, Search, Tutor
from pe_cli.linalg.recurrence import sums_to_go
from pe_cli.models.history.heads import Softmax
from pe_cli.models.history.world import World
from pe_cli.models.nuisances import Nuisances
from pe_cli.policies.acting import Acting
from pe_cli.policies.learned import LearnedPolicy
from pe_cli.policies.neural import RATES, NeuralPolicy, Reading, RecurrentPolicy
from pe_cli.policies.perceptron import forward
from pe_cli.system.once import cached_property

HIDDEN = (32, 32)
LINEAR_ITERATIONS = 12
NETWORK_ITERATIONS = 24
# If both of those go further than the logs can vouch for, a shorter search may not.
NEAR_ITERATIONS = 5
# A linear start is a ridge regression on the logged actions, with this share of the rows as ridge.
RIDGE = 1e-3
# The exploring noise is at least this share of the logged actions' own spread.
LEAST_NOISE = 0.1
# A later candidate must be better by this share of the gain that has been made so far.
LEAST_LEAD = 0.02
# A rule is taught that no action is worse than the best by more than this log-probability.
WORST_LOG_CHANCE = -10.0


class Controllers:
    """Policies on the columns that the world simulates, and their fits to the logged actions."""

    def __init__(self, models: Nuisances, world: World, has_memory: bool) -> None:
        sample, schema, actions = world.sample, models.episodes.schema, models.action_set
        assert schema.observations
        self.world, states = world, sample.points[: sample.n]
        logged = np.asarray(sample.data.actions)
        self.taken = actions.as_choices(logged)[:, : actions.count or None]
        bounds = np.clip([logged.min(axis=0), logged.max(axis=0)], actions.low, actions.high)
        self.blank = (RecurrentPolicy if has_memory else NeuralPolicy)(
            actions=actions,
            schema=schema,
            reading=Reading.fit(states, world.columns, schema.observations),
            layers=(),
            bounds=np.empty((2, 0)) if actions.count else bounds,
        )
        present, self.codes = self.blank.reading(states), self.blank.codes(self.taken)
        signals = np.hstack([present, self.codes, np.ones((sample.n, 1))])
        before, goes_on = np.roll(signals, 1, axis=0) * (sample.ages > 0)[:, None], sample.ages > 0
        means = [
            sums_to_go(rate * before[::-1], (1 - rate) * goes_on[::-1])[::-1]
            for rate in RATES[: len(RATES) * has_memory]
        ]
        self.memories = np.hstack([present[:, :0], *means], dtype=np.float32)
        self.inputs = np.hstack([present, self.memories], dtype=np.float32)

    def policy(self, layers: list[np.ndarray], is_greedy: bool = True) -> NeuralPolicy:
        return replace(self.blank, layers=tuple(layers), is_greedy=is_greedy)

    @cached_property
    def clone(self) -> list[np.ndarray]:
        fold = self.world.sample.folds[0]
        if not self.blank.actions.count:
            return regressed(self.inputs, self.codes, fold)
        return trained(
            Softmax(self.taken.sum(axis=0)), self.inputs, self.taken.argmax(axis=1), fold
        )

    @cached_property
    def line(self) -> np.ndarray:
        """The linear map that is nearest to the clone."""
        scores, center = forward(self.clone, self.inputs), self.inputs.mean(axis=0)
        inputs = (self.inputs - center).astype(float)
        gram = inputs.T @ inputs + RIDGE * len(inputs) * np.eye(len(center))
        slopes = np.linalg.solve(gram, inputs.T @ scores)
        return np.vstack([slopes, scores.mean(axis=0) - center @ slopes])

    @cached_property
    def optimiser_noise(self) -> np.ndarray:
        if self.blank.actions.count:
            return np.empty(0)
        spread = (self.codes - forward(self.clone, self.inputs)).std(axis=0)
        return np.maximum(spread, LEAST_NOISE * self.codes.std(axis=0)) + 1e-6


def improve_simulated(models: Nuisances, search: Search, world: World, has_memory: bool) -> Found:
    """Each stage starts afresh from the records before it, so that a resumed search is the same."""
    family = Controllers(models, world, has_memory)
    is_discrete = bool(family.blank.actions.count)

    def policy_of(name: str) -> NeuralPolicy:
        return family.policy(search[name]["layers"], name != CLONE)

    def trial(layers: list[np.ndarray], iterations: int = 0, is_greedy: bool = True) -> Record:
        policy = family.policy(layers, is_greedy)
        if iterations:
            optimiser = Optimiser(world, family.memories, family.optimiser_noise, len(layers))
            policy = optimiser.improved(policy, iterations)
        value = cautious_value(models, world, Acting(policy))
        return {"layers": list(policy.layers), "changes": [np.nan], "score": value}

    def network(linear: Record, clone: Record) -> Record:
        start = clone["layers"]
        if linear["score"] > clone["score"] and not is_discrete:
            start = random_layers(HIDDEN, linear["layers"][0], np.random.default_rng(models.seed))
        return trial(start, NETWORK_ITERATIONS)

    def score(policy: LearnedPolicy) -> float:
        return simulated_score(models, world, Acting(policy))

    def lessons(pupil: LearnedPolicy) -> tuple[np.ndarray, np.ndarray]:
        states = visited(world, Acting(pupil))
        if not is_discrete:
            return states, found.outputs(states)
        scores = found.scores(states)
        return states, np.maximum(scores - scores.max(axis=1, keepdims=True), WORST_LOG_CHANCE)

    # A policy with a memory must know what it did, so it never samples.
    names = [CLONE] * (is_discrete and not has_memory)
    if names:
        search.tried(CLONE, lambda: trial(family.clone, is_greedy=False))
    names += [
        LIKELIEST if is_discrete else "the logging policy's mean action",
        *(each + ", with memory" * has_memory for each in ("a linear controller", "a network")),
    ]
    clone = search.tried(names[-3], lambda: trial(family.clone))
    linear = search.tried(names[-2], lambda: trial([family.line], LINEAR_ITERATIONS))
    search.tried(names[-1], partial(network, linear, clone))
    if search.best_of(names, LEAST_LEAD) in names[:-2]:
        names.append("a network near the logging policy" + ", with memory" * has_memory)
        search.tried(names[-1], lambda: trial(clone["layers"], NEAR_ITERATIONS))
    found = policy_of(best := search.best_of(names, LEAST_LEAD))
    reason = f"it did best of {len(names)} candidates in learned simulators"
    return Found(best, found, reason, tutor=Tutor(lessons, score))
