"""The simulators of histories for one choice of columns, and their errors on the logged rows."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pe_cli.data.actions import ActionSet
from pe_cli.data.policy import Actor, started
from pe_cli.models.history.bases import Bases
from pe_cli.models.history.batches import Batch, batches
from pe_cli.models.history.findings import Findings
from pe_cli.models.history.overlap import Overlap
from pe_cli.models.history.recall import recalling
from pe_cli.models.history.rollouts import Visit, visits
from pe_cli.models.history.simulator import fit_members
from pe_cli.models.history.steps import Encoder, Steps
from pe_cli.models.luck import Luck
from pe_cli.models.question import Question
from pe_cli.models.sample import Sample

# The simulator's expectation at a logged row is the mean of this many stratified draws.
DRAWS = 6
GRAM_ROWS = 60_000
REMEMBERED_BYTES = 1 << 29


class Surprises(NamedTuple):
    """For each row of a batch: what happened, less what a simulator that never saw it expected."""

    pairs: np.ndarray  # the features of its history and action
    rewards: np.ndarray
    features: np.ndarray  # of the next history, which are 0 after an ending


class World:
    def __init__(
        self,
        sample: Sample,
        actions: ActionSet | None,
        question: Question,
        columns: np.ndarray,
        findings: Findings,
    ) -> None:
        """Without `actions`, it simulates the logging policy too."""
        self.sample, self.actions, self.question, self.columns = sample, actions, question, columns
        self.with_reward = findings.logger_reads_rewards
        self.steps = steps = self.steps_of(sample)
        self.encoder = encoder = (
            recalling(steps, question, sample.units)
            if findings.history
            else Encoder(steps, question, 0)
        )
        self.members = fit_members(steps, encoder, sample.folds)
        codes = encoder(encoder.first(steps.here[:1])).shape[1]
        self.bases = Bases(steps.here.shape[1], codes, len(encoder.actions.sources))
        self._remembered: list[Surprises] = []

    def steps_of(self, sample: Sample) -> Steps:
        return Steps.of(sample, self.actions).only(self.columns, self.with_reward)

    def run(
        self, actor: Actor, sample: Sample, starts: np.ndarray, rng: np.random.Generator
    ) -> Iterator[Visit]:
        """From these first rows of the sample. The columns that are not simulated replay the logged
        episode, so that the policy is always shown possible values."""
        actions, columns = self.actions, self.columns
        assert actions
        choose, luck = started(actor, len(starts)), Luck(rng, len(starts))

        def act(step: int, live: np.ndarray, observations: np.ndarray) -> np.ndarray:
            shown = sample.points[np.minimum(starts[live] + step, sample.last_rows[starts[live]])]
            shown[:, columns] = observations[:, : len(columns)]
            drawn = actions.draw(choose(shown, live, rng), luck.of(live))
            return drawn.argmax(axis=1)[:, None] if actions.count else drawn

        first = np.pad(sample.points[np.ix_(starts, columns)], [(0, 0), (0, int(self.with_reward))])
        return visits(self.members, self.encoder.first(first), act, self.question, rng)

    @cached_property
    def gram(self) -> np.ndarray:
        """The mean of φφᵀ over the logged pairs of a history and an action."""
        rows = np.random.default_rng(0).permutation(self.sample.n)[:GRAM_ROWS]
        states = self.encoder(self.encoder.logged(self.steps).take(rows))
        pairs = self.bases.of_pairs(states, self.encoder.actions(self.steps.actions[rows]))
        pairs = pairs.astype(float)
        return pairs.T @ pairs / len(rows)

    @cached_property
    def overlap(self) -> Overlap:
        return Overlap(self)

    def surprises(self) -> Iterator[tuple[Batch, Surprises]]:
        """Over all the logs. They are the same for every policy, and are kept while they fit."""
        for number, batch in enumerate(batches(self.sample)):
            if number < len(self._remembered):
                yield batch, self._remembered[number]
                continue
            found = self._surprises(batch, np.random.default_rng([self.sample.seed, 5, number]))
            size = sum(each.nbytes for kept in (*self._remembered, found) for each in kept)
            if number == len(self._remembered) and size <= REMEMBERED_BYTES:
                self._remembered.append(found)
            yield batch, found

    def _surprises(self, batch: Batch, rng: np.random.Generator) -> Surprises:
        steps, encoder = self.steps_of(batch.sample), self.encoder
        now = encoder.logged(steps)
        states, actions = encoder(now), encoder.actions(steps.actions)
        # The memory after a step does not depend on its outcome.
        after = encoder.after(now, steps.actions, steps.there)
        rewards = steps.rewards.copy()
        features = self.bases.of_states(encoder(after)) * ~steps.terminals[:, None]
        for number, member in enumerate(self.members):
            rows = np.flatnonzero(batch.folds == number)
            inputs, past = np.hstack([states[rows], actions[rows]]), encoder.past(after.take(rows))
            shifts = rng.random((len(rows), *member.randoms))
            strata = rng.random((DRAWS, *member.randoms)).argsort(axis=0) / DRAWS
            for stratum in strata if len(rows) else ():
                drawn = member.step(
                    inputs, steps.here[rows], steps.ages[rows], (shifts + stratum) % 1
                )
                onward = self.bases.of_states(np.hstack([encoder.states(drawn.observations), past]))
                rewards[rows] -= drawn.rewards / DRAWS
                features[rows] -= onward * (~drawn.ended[:, None] / np.float32(DRAWS))
        return Surprises(self.bases.of_pairs(states, actions), rewards, features)
