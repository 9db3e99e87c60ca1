"""Running a policy in several simulators at once."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

import numpy as np

from pe_cli.models.history.steps import Situation
from pe_cli.models.question import Question
from pe_cli.system.progress import report
from pe_cli.system.threads import thread_map

if TYPE_CHECKING:
    from pe_cli.models.history.misses import Misses
    from pe_cli.models.history.world import World

# A rollout stops at this discount, or after MOST_STEPS. Its late rewards are then continued.
SPENT_DISCOUNT = 0.02
MOST_STEPS = 2000
STRETCH_ROWS = 1000
# With fewer rollouts, the simulators' steps are too short to be worth a second thread.
THREADED_ROLLOUTS = 4000

# From the step, the numbers of the running rollouts and their observations, to their actions.
Act = Callable[[int, np.ndarray, np.ndarray], np.ndarray]


class Outcome(NamedTuple):
    ended: np.ndarray
    observations: np.ndarray  # the same as before, where the episode ended
    rewards: np.ndarray  # their means, given the rest


class Member(Protocol):
    """The simulator of one fold."""

    @property
    def draws(self) -> int:
        """How many stratified draws give its expectation at a logged row."""

    @property
    def randoms(self) -> tuple[int, ...]:
        """The shape of the random numbers that one row's step takes."""

    def step(
        self, now: Situation, actions: np.ndarray, inputs: np.ndarray, uniforms: np.ndarray
    ) -> Outcome:
        """`inputs` code the situation and the action."""


@dataclass(frozen=True)
class Variant:
    """A member that changes another's steps, and takes the same random numbers."""

    member: Member

    @property
    def draws(self) -> int:
        return self.member.draws

    @property
    def randoms(self) -> tuple[int, ...]:
        return self.member.randoms


class Visit(NamedTuple):
    """One step of all the rollouts that still run."""

    step: int
    rollouts: np.ndarray  # their numbers
    states: np.ndarray  # the codes of their situations
    actions: np.ndarray
    rewards: np.ndarray
    ended: np.ndarray
    is_overruled: bool  # by a miss, in some rollout


def step_count(question: Question) -> int:
    gamma = question.gamma
    fading = math.log(SPENT_DISCOUNT, gamma) if 0 < gamma < 1 else math.inf if gamma else 1
    return math.ceil(min(question.horizon or fading, MOST_STEPS))


def visits(
    world: "World",
    starts: Situation,
    act: Act,
    question: Question,
    rng: np.random.Generator,
    misses: "Misses | None" = None,
) -> Iterator[Visit]:
    """The members take equal runs of the `starts`, in order. Any `misses` overrule them."""
    encoder, members, now, count = world.encoder, world.members, starts, len(starts.ages)
    live, borders = np.arange(count), np.arange(len(members) + 1) * count // len(members)
    # The world has its own stream, so that all policies meet the same luck.
    luck = np.random.default_rng(rng.integers(2**63))
    for step in range(step_count(question)):
        report("running a policy in the simulators")
        actions = act(step, live, now.observations)
        states, coded = encoder(now), encoder.actions(actions)
        inputs, cuts = np.hstack([states, coded]), np.searchsorted(live, borders)
        uniforms = luck.random((count, *members[0].randoms))[live]
        jobs = [
            (member, now.take(own), actions[own], inputs[own], uniforms[own])
            for member, own in zip(members, map(slice, cuts, cuts[1:]), strict=True)
            if own.stop > own.start
        ]
        mapped = thread_map if len(live) >= THREADED_ROLLOUTS else map
        parts = mapped(lambda job: job[0].step(*job[1:]), jobs)
        outcome = Outcome(*map(np.concatenate, zip(*parts, strict=True)))
        overruled = misses.repeated(now.observations, coded, outcome) if misses else None
        outcome = overruled or outcome
        yield Visit(step, live, states, actions, outcome.rewards, outcome.ended, bool(overruled))
        now = encoder.after(now, actions, world.levels.nearest(outcome.observations))
        if outcome.ended.all():
            return
        if outcome.ended.any():
            now, live = now.take(~outcome.ended), live[~outcome.ended]


class Stretch(NamedTuple):
    """The rows of some visits in a row. Work on few rows at a time is mostly overhead."""

    steps: np.ndarray
    rollouts: np.ndarray
    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray

    @classmethod
    def of(cls, visits: Sequence[Visit]) -> Self:
        steps = np.repeat([each.step for each in visits], [len(each.rollouts) for each in visits])
        parts = ([getattr(each, name) for each in visits] for name in cls._fields[1:])
        return cls(steps, *map(np.concatenate, parts))

    def take(self, rows: np.ndarray) -> "Stretch":
        return Stretch(*(each[rows] for each in self))


def stretches(visits: Sequence[Visit]) -> Iterator[Stretch]:
    start = rows = 0
    for stop, visit in enumerate(visits, 1):
        rows += len(visit.rollouts)
        if rows >= STRETCH_ROWS or stop == len(visits):
            yield Stretch.of(visits[start:stop])
            start, rows = stop, 0


class Totals:
    """Each rollout's discounted return."""

    def __init__(self, count: int, question: Question) -> None:
        self.question, self.steps = question, step_count(question)
        self.returns, self.late = np.zeros((2, count))
        # The sum of the discounts after the last simulated step, counted from there.
        self.rest = min(float(question.span((question.horizon or math.inf) - self.steps)), 1e9)

    @classmethod
    def of(cls, count: int, question: Question, visits: Iterable[Visit]) -> Self:
        totals = cls(count, question)
        for visit in visits:
            totals.add(visit)
        return totals

    def add(self, visit: Visit) -> None:
        step, live, question = visit.step, visit.rollouts, self.question
        self.returns[live] += question.gamma**step * visit.rewards
        self.late[live] += (visit.rewards - self.late[live]) / max(
            1, step + 1 - 3 * self.steps // 4
        )
        if step + 1 == self.steps:
            self.returns[live] += (
                question.gamma**self.steps * self.rest * self.late[live] * ~visit.ended
            )
