"""Four simulators of some columns: their rollouts, and their errors on the logged rows."""

from collections.abc import Iterator, Sequence
from copy import copy
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from pe_cli.data.actions import ActionSet
from pe_cli.data.policy import Actor, started
from pe_cli.models.crossfit import FOLDS, Fold
from pe_cli.models.history.bases import Bases
from pe_cli.models.history.batches import Batch, batches
from pe_cli.models.history.confinement import Confined, Edges
from pe_cli.models.history.findings import Findings
from pe_cli.models.history.levels import Levels
from pe_cli.models.history.misses import Forecasts, Misses
from pe_cli.models.history.overlap import Overlap
from pe_cli.models.history.recall import recalling
from pe_cli.models.history.rollouts import Member, Stretch, Visit, step_count, visits
from pe_cli.models.history.scores import row_blocks, summed
from pe_cli.models.history.simulator import fit_members, with_own_rewards
from pe_cli.models.history.steps import Encoder, Situation, Steps
from pe_cli.models.luck import Luck
from pe_cli.models.question import Question
from pe_cli.models.sample import Sample
from pe_cli.system.once import cached_property, fitting
from pe_cli.system.progress import report
from pe_cli.system.threads import thread_each

GRAM_ROWS = 60_000
REMEMBERED_BYTES = 1 << 29
# Misses are looked for in this many batches.
SEARCHED_BATCHES = 20


class Surprises(NamedTuple):
    """For each row of a batch: what happened, less what a simulator that never saw it expected."""

    pairs: np.ndarray  # the features of its history and action
    rewards: np.ndarray
    features: np.ndarray  # of the next history, which are 0 after an ending
    heading: np.ndarray  # not a difference, but the next observation that was expected
    endings: np.ndarray


class World:
    def __init__(
        self,
        sample: Sample,
        actions: ActionSet | None,
        question: Question,
        columns: np.ndarray,
        findings: Findings,
        members: Sequence[Member] = (),
    ) -> None:
        """Without `actions`, it simulates the logging policy too. `members` are smooth ones.
        Without them it learns chains of networks."""
        self.sample, self.actions, self.question, self.columns = sample, actions, question, columns
        self.with_reward = findings.logger_reads_rewards
        self.is_smooth, self.learned_from = bool(members), sample
        self.steps = steps = self.steps_of(sample)
        self.encoder = encoder = (
            recalling(steps, question, sample.units)
            if findings.history
            else Encoder(steps, question, 0)
        )
        self.members = members or fit_members(steps, encoder, sample.folds)
        self.levels = Levels(steps.here, steps.there, encoder.changing)
        codes = encoder(encoder.first(steps.here[:1])).shape[1]
        self.bases = Bases(encoder, codes)
        self._remembered: list[Surprises] = []

    def for_logs(self, sample: Sample, has_own_rewards: bool) -> Self:
        """The same dynamics for some of its episodes, or for all with other rewards."""
        overlap, world = self.overlap, copy(self)
        for name in ("logged", "gram", "misses"):
            vars(world).pop(name, None)
        world.sample, world.steps, world._remembered = sample, self.steps_of(sample), []
        world.overlap = overlap
        if has_own_rewards:
            homes = self._homes(sample)
            folds = [Fold(each, homes != each, homes == each) for each in range(FOLDS)]
            world.members = with_own_rewards(self.members, world.steps, self.encoder, folds)
        else:
            world.misses = self.misses
        return world

    def confined(self, visits: list[Visit]) -> Self | None:
        """The same, with no trend beyond the logged running means. None if the visits keep within
        those anyway."""
        if not (self.encoder.lags and self.edges.are_passed(visits)):
            return None
        world = copy(self)
        world.members = [Confined(each, self.edges) for each in self.members]
        return world

    @cached_property
    def edges(self) -> Edges:
        return Edges.of(self.encoder, self.logged)

    def _homes(self, sample: Sample) -> np.ndarray:
        """For each row, the member that did not learn from it."""
        if not sample.has_enough_episodes and sample.n == self.learned_from.n:
            return self.learned_from.homes
        return self.learned_from.homes_of(sample.roster)[np.cumsum(sample.data.firsts) - 1]

    def steps_of(self, sample: Sample) -> Steps:
        steps = Steps.of(sample, self.actions).only(self.columns, self.with_reward)
        return steps.in_folds(self._homes(sample))

    @cached_property
    def logged(self) -> Situation:
        return self.encoder.logged(self.steps)

    @property
    def rollout_length(self) -> float:
        """A guess, from the logs."""
        return min(step_count(self.question), self.sample.n / max(self.steps.terminals.sum(), 1))

    def some_starts(self, least: int, steps: int, rng: np.random.Generator) -> np.ndarray:
        """First rows of the sample, enough for rollouts of about so many steps in all."""
        count = max(least, int(steps / self.rollout_length))
        return np.resize(rng.permutation(self.sample.starts), count)

    def run(
        self,
        actor: Actor,
        sample: Sample,
        starts: np.ndarray,
        rng: np.random.Generator,
        misses: Misses | None = None,
    ) -> Iterator[Visit]:
        """From these rows of the sample, with their logged histories. The columns that are not
        simulated replay the logged episode, so that the policy is always shown possible values."""
        actions, columns = self.actions, self.columns
        assert actions
        choose, luck = started(actor, len(starts)), Luck(rng, len(starts))

        def act(step: int, live: np.ndarray, observations: np.ndarray) -> np.ndarray:
            shown = sample.points[np.minimum(starts[live] + step, sample.last_rows[starts[live]])]
            shown[:, columns] = observations[:, : len(columns)]
            drawn = actions.draw(choose(shown, live, rng), luck.of(live))
            return drawn.argmax(axis=1)[:, None] if actions.count else drawn

        logged = (
            self.logged if sample is self.sample else self.encoder.logged(self.steps_of(sample))
        )
        return visits(self, logged.take(starts), act, self.question, rng, misses)

    def pairs(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The features of some coded situations, with these actions."""
        return self.bases.of_pairs(states, self.encoder.actions(actions))

    def is_beyond(self, stretch: Stretch) -> np.ndarray:
        """Marks the steps that the logs say nothing of."""
        return self.overlap.is_beyond(stretch, self.pairs)

    @cached_property
    def gram(self) -> np.ndarray:
        """The mean of φφᵀ over the logged pairs of a history and an action."""
        rows, logged = np.random.default_rng(0).permutation(self.sample.n)[:GRAM_ROWS], self.logged

        def squares(block: slice) -> list[np.ndarray]:
            states = self.encoder(logged.take(rows[block]))
            pairs = self.pairs(states, self.steps.actions[rows[block]]).astype(float)
            return [pairs.T @ pairs]

        return summed(squares, row_blocks(len(rows)))[0] / len(rows)

    @cached_property
    def overlap(self) -> Overlap:
        return Overlap(self)

    @cached_property
    def misses(self) -> Misses | None:
        """None unless some real-valued column moves. Counts and labels have no thin places."""
        if not len(self.overlap.axes):
            return None
        parts = []
        for batch, found in islice(self.surprises(), SEARCHED_BATCHES):
            steps = self.steps_of(batch.sample)
            logged = steps.here, self.encoder.actions(steps.actions), steps.there, steps.rewards
            parts.append((*logged, steps.terminals, found.heading, found.rewards, found.endings))
        forecasts = Forecasts(*map(np.concatenate, zip(*parts, strict=True)))
        return Misses(forecasts, self.encoder.states.scale, self.is_smooth)

    def surprises(self) -> Iterator[tuple[Batch, Surprises]]:
        """Over all the logs. They are the same for every policy, and are kept while they fit."""
        for number, batch in enumerate(batches(self.sample)):
            if self.sample is not self.learned_from:
                batch = batch._replace(folds=self._homes(batch.sample))
            report(f"scoring the simulators on batch {number + 1} of the logs")
            if number < len(self._remembered):
                yield batch, self._remembered[number]
                continue
            found = self._surprises(batch, np.random.default_rng([self.sample.seed, 5, number]))
            with fitting(self, "surprises"):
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
        heading, endings = steps.there.copy(), 1.0 * steps.terminals

        def expect(number: int) -> None:
            member, rows = self.members[number], np.flatnonzero(batch.folds == number)
            given = now.take(rows), steps.actions[rows], np.hstack([states[rows], actions[rows]])
            past, draws, rng = encoder.past(after.take(rows)), member.draws, streams[number]
            shifts = rng.random((len(rows), *member.randoms))
            strata = rng.random((draws, *member.randoms)).argsort(axis=0) / draws
            outcomes = [member.step(*given, (shifts + each) % 1) for each in strata]
            for drawn in outcomes:
                present = encoder.present(drawn.observations, now.folds[rows])
                onward = self.bases.of_states(np.hstack([present, past]))
                features[rows] -= onward * (~drawn.ended[:, None] / np.float32(draws))
                rewards[rows] -= drawn.rewards / draws
                endings[rows] -= drawn.ended / draws
            heading[rows] = np.median([each.observations for each in outcomes], axis=0)

        streams = rng.spawn(len(self.members))
        thread_each(expect, np.unique(batch.folds))
        return Surprises(self.bases.of_pairs(states, actions), rewards, features, heading, endings)
