"""Proximal policy optimisation (Schulman et al., 2017) in the learned simulators.

The policy reads only the observation, and its own memory if it has one. The critic reads the whole
simulated history, so the gradient is right even where the observation is not the state. Each step
that goes beyond the logs is charged a penalty, as in MOPO (Yu et al., 2020).
"""

from dataclasses import replace
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from pe_cli.data.policy import Policy, Stepper
from pe_cli.models.history.heads import softmax
from pe_cli.models.history.rollouts import step_count, stretches
from pe_cli.models.history.world import World
from pe_cli.models.layers import Training, predict
from pe_cli.policies.neural import NeuralPolicy, RecurrentPolicy
from pe_cli.policies.perceptron import forward

# An iteration simulates about this many steps, in rollouts of at most LONGEST. Where episodes are
# longer, most rollouts begin at any logged row, and the critic values what follows them.
ITERATION_STEPS = 10_000
LONGEST = 32
FROM_STARTS = 0.25
LAMBDA = 0.9
CRITIC_HIDDEN = (48, 48)
CRITIC_RATE = 0.01
POLICY_RATE = 0.01
BATCH_ROWS = 1024
UPDATES = 24
WARM_UPDATES = 10
# An iteration stops updating once the policy has moved this far, as a Kullback–Leibler divergence.
MOST_DIVERGENCE = 0.15
CLIP = 0.4
# The exploring noise falls from the logging policy's own to this share of it.
LAST_NOISE = 0.4
# The reward for the entropy of discrete actions, at first, in the advantages' own spread.
ENTROPY = 0.05


class Experience(NamedTuple):
    """Simulated steps, each with its own row."""

    inputs: np.ndarray  # the policy's
    draws: np.ndarray  # flags of its discrete actions, or its scores with their noise
    situations: np.ndarray  # the critic's inputs
    returns: np.ndarray  # λ-returns
    advantages: np.ndarray


class Explorer(Policy):
    """The policy with noise, from given memories. It keeps what it read and drew."""

    name = "explorer"

    def __init__(self, policy: NeuralPolicy, noise: np.ndarray, memory: np.ndarray) -> None:
        self.policy, self.noise, self.memory = policy, noise, memory
        self.inputs: list[np.ndarray] = []
        self.draws: list[np.ndarray] = []

    def choose(
        self, states: np.ndarray, rng: np.random.Generator, once: bool = False
    ) -> np.ndarray:
        raise TypeError("It acts only within an episode.")

    def start(self, count: int) -> Stepper:
        return self._step

    def _step(self, states: np.ndarray, live: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        policy, present = self.policy, self.policy.reading(states)
        inputs = np.hstack([present, self.memory[live]], dtype=np.float32)
        scores = forward(policy.layers, inputs)
        if count := policy.actions.count:
            taken = draws = policy.greedy(scores + rng.gumbel(size=scores.shape), states)
        else:
            draws = scores + self.noise * rng.standard_normal(scores.shape)
            taken = policy.amounts(draws)
        if isinstance(policy, RecurrentPolicy):
            self.memory[live] = policy.remembered(self.memory[live], present, taken)
        self.inputs.append(inputs)
        self.draws.append(draws)
        return np.pad(taken, [(0, 0), (0, 1)]) if count else taken


def _descend(network: Training, slopes: np.ndarray, rate: float) -> None:
    network.descend(slopes, rate * min((network.updates + 1) / WARM_UPDATES, 1))


def random_layers(sizes: tuple[int, ...], last: np.ndarray, rng: np.random.Generator) -> list:
    """Hidden layers round a linear map, `last`, whose outputs they do not yet change."""
    hidden = [
        np.vstack(
            [rng.normal(0, max(before, 1) ** -0.5, (before, after)), rng.normal(0, 0.5, after)]
        )
        for before, after in pairwise((len(last) - 1, *sizes))
    ]
    return [*hidden, np.vstack([np.zeros((sizes[-1], last.shape[1])), last])]


class Optimiser:
    def __init__(self, world: World, memories: np.ndarray, noise: np.ndarray, seed: int) -> None:
        """`memories` are the policy's before each logged row. `noise` is in units of its scores."""
        self.world, self.memories, self.noise = world, memories, noise
        self.rng = np.random.default_rng([world.sample.seed, 11, seed])
        self.critic: Training | None = None
        sample, question = world.sample, world.question
        returns, rewards = sample.returns(question), sample.data.rewards
        self.center, self.scale = returns.mean(), returns.std() or 1.0
        usual = sample.n / max(sample.data.terminals.sum(), 1)
        self.length = min(step_count(question), LONGEST)
        self.count = int(ITERATION_STEPS / min(self.length, usual))
        self.penalty = max(2 * rewards.std(), 2 * self.scale / min(float(question.span()), usual))
        self.rows = np.flatnonzero(sample.ages < (question.horizon or np.inf))
        self.is_cut = step_count(question) > LONGEST

    def improved(self, policy: NeuralPolicy, iterations: int) -> NeuralPolicy:
        actor = Training(policy.layers, BATCH_ROWS)
        for iteration in range(-2 * (self.critic is None), iterations):
            progress = max(iteration, 0) / iterations
            noise = self.noise * (1 - (1 - LAST_NOISE) * progress)
            experience = self._experience(replace(policy, layers=tuple(actor.weights)), noise)
            self._criticise(experience)
            if iteration >= 0:
                self._update(actor, experience, noise, 1 - progress)
        return replace(policy, layers=tuple(each.astype(float) for each in actor.averages))

    def _experience(self, policy: NeuralPolicy, noise: np.ndarray) -> Experience:
        world, rng, sample = self.world, self.rng, self.world.sample
        gamma, horizon = world.question.gamma, world.question.horizon
        starts = rng.choice(sample.starts, self.count)
        if self.is_cut:
            is_later = rng.random(self.count) > FROM_STARTS
            starts = np.where(is_later, rng.choice(self.rows, self.count), starts)
        explorer = Explorer(policy, noise, self.memories[starts].astype(float))
        misses = world.misses if rng.random() < 0.5 else None
        visits = list(islice(world.run(explorer, sample, starts, rng, misses), self.length + 1))
        ages = [sample.ages[starts[each.rollouts]] + each.step for each in visits]
        left = 1 - np.concatenate(ages)[:, None] / (horizon or np.inf)
        inputs = np.concatenate(explorer.inputs)
        situations = np.hstack(
            [np.concatenate([each.states for each in visits]), left, np.exp(-8 * left.clip(0))],
            dtype=np.float32,
        )
        if policy.has_memory:
            situations = np.hstack([situations, inputs[:, len(policy.reading.sources) :]])
        if self.critic is None:
            blank = np.zeros((situations.shape[1] + 1, 1))
            self.critic = Training(random_layers(CRITIC_HIDDEN, blank, rng), BATCH_ROWS)
        values = self.center + self.scale * predict(self.critic.weights, situations)[:, 0]

        # Backwards: each rollout's λ-return, mixed with the critic's value, from the next step on.
        onward, returns, is_used = np.zeros(self.count), [], []
        cuts = np.cumsum([len(each.rollouts) for each in visits])[:-1]
        is_beyond = np.concatenate([world.is_beyond(each) for each in stretches(visits)])
        penalties = np.split(self.penalty * is_beyond, cuts)
        for visit, age, value, penalty in reversed(
            list(zip(visits, ages, np.split(values, cuts), penalties, strict=True))
        ):
            ended = visit.ended | (age + 1 >= (horizon or np.inf))
            is_open = ~ended & (visit is visits[-1])
            rewards = visit.rewards - penalty
            own = np.where(is_open, value, rewards + gamma * onward[visit.rollouts] * ~ended)
            onward[visit.rollouts] = LAMBDA * own + (1 - LAMBDA) * value
            returns.append(own)
            is_used.append(~is_open & (age < (horizon or np.inf)))
        targets, used = np.concatenate(returns[::-1]), np.concatenate(is_used[::-1])
        parts = inputs, np.concatenate(explorer.draws), situations, targets, targets - values
        return Experience(*(each[used] for each in parts))

    def _batches(self, experience: Experience) -> np.ndarray:
        return self.rng.integers(len(experience.returns), size=(UPDATES, BATCH_ROWS))

    def _criticise(self, experience: Experience) -> None:
        assert self.critic
        targets = (experience.returns[:, None] - self.center) / self.scale
        for rows in self._batches(experience):
            outputs = self.critic.outputs(experience.situations, rows)
            _descend(self.critic, outputs - targets[rows], CRITIC_RATE)

    def _update(
        self, actor: Training, experience: Experience, noise: np.ndarray, remaining: float
    ) -> None:
        inputs, draws, advantages = experience.inputs, experience.draws, experience.advantages
        advantages = (advantages - advantages.mean()) / (advantages.std() or 1)
        is_discrete = not len(noise)

        def likelihood(scores: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """The draws' log-probabilities, and their slopes in the scores."""
            if is_discrete:
                chances = softmax(scores)
                return np.log((chances * own).sum(axis=1) + 1e-12), own - chances
            return -np.square((own - scores) / noise).sum(axis=1) / 2, (own - scores) / noise**2

        before = likelihood(predict(actor.weights, inputs), draws)[0]
        rate = POLICY_RATE * (0.2 + 0.8 * remaining) * (2 if is_discrete else noise.mean())
        for rows in self._batches(experience):
            scores = actor.outputs(inputs, rows)
            after, slopes = likelihood(scores, draws[rows])
            moves, gains = (after - before[rows]).clip(-20, 5), advantages[rows]
            if np.mean(np.expm1(moves) - moves) > MOST_DIVERGENCE:
                break
            slopes *= (np.exp(moves) * gains * (moves * np.sign(gains) < CLIP))[:, None]
            if is_discrete:
                chances = softmax(scores)
                logs = np.log(chances + 1e-12)
                centred = logs - (chances * logs).sum(axis=1, keepdims=True)
                slopes -= ENTROPY * remaining * chances * centred
            _descend(actor, -slopes, rate)
