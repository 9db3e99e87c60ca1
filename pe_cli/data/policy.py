"""A policy to evaluate, and its choices at the logged states."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Protocol, TypeAlias

import numpy as np

from pe_cli.data.episodes import Episodes
from pe_cli.data.matrices import FeatureMatrix
from pe_cli.data.part import Part
from pe_cli.data.transitions import Transitions
from pe_cli.data.whole import whole_episodes

REMEMBERED_BYTES = 1 << 28

# One step of some episodes that began together. From the states of those that still run, and their
# numbers, to one draw of their choices.
Stepper: TypeAlias = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]


class Actor(Protocol):
    """A policy, or anything else that can act in a simulator. Run it by `started`."""

    def choose(self, states: np.ndarray, rng: np.random.Generator, once: bool) -> np.ndarray: ...


class Policy(ABC):
    name: str
    can_act = True  # at states that were never logged
    has_memory = False  # if so, it cannot `choose` at a state alone

    @abstractmethod
    def choose(
        self, states: np.ndarray, rng: np.random.Generator, once: bool = False
    ) -> np.ndarray:
        """Its choices, as `ActionSet` describes them. With `once`, one draw is enough."""

    def in_chunk(self, chunk: Transitions, rng: np.random.Generator) -> np.ndarray:
        """Its choices at each of the chunk's states."""
        return self.choose(plain_states(chunk.states), rng)

    def start(self, count: int) -> Stepper:
        """So many new episodes. Finish with them before starting others."""
        return lambda states, live, rng: self.choose(states, rng, True)


def started(actor: Actor, count: int) -> Stepper:
    if isinstance(actor, Policy):
        return actor.start(count)
    return lambda states, live, rng: actor.choose(states, rng, True)


def with_choices(episodes: Episodes, policy: Policy, seed: int) -> Episodes:
    """The policy is asked once for each state, unless its answers would not fit in memory."""
    room = REMEMBERED_BYTES // len(episodes.parts)
    parts = [
        Part(_Choosing(part, policy, (seed, number), room))
        for number, part in enumerate(episodes.parts)
    ]
    return Episodes.read(
        episodes.name, episodes.header, parts, episodes.chunk_rows, episodes.mapper
    )


def plain_states(states: FeatureMatrix) -> np.ndarray:
    """As a function is given them: k-hot features as their indices."""
    if states.is_binary:
        return states.buffers[0].astype(np.int64)
    return states.algebra() if states.is_dense else states.algebra().toarray()


def distinct_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's number among the distinct rows, and the first row with each number."""
    rows = np.ascontiguousarray(values + 0)  # which makes -0.0 zero
    keys = (
        rows[:, 0] if rows.shape[1] == 1 else rows.view(f"V{rows.shape[1] * rows.itemsize}")[:, 0]
    )
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return places, firsts


class _Choosing:
    def __init__(self, part: Part, policy: Policy, seed: tuple[int, int], room: int) -> None:
        self.part, self.policy, self.seed, self.room = part, policy, seed, room
        self.remembered: dict[int, np.ndarray] = {}

    def __call__(self, counts: Counter[str]) -> Iterator[Transitions]:
        chunks = self.part.chunks(counts)
        for number, chunk in enumerate(
            whole_episodes(chunks) if self.policy.has_memory else chunks
        ):
            if (choices := self.remembered.get(number)) is None:
                choices = self.policy.in_chunk(chunk, np.random.default_rng([*self.seed, number]))
                if choices.nbytes <= self.room:
                    self.remembered[number], self.room = choices, self.room - choices.nbytes
            yield replace(chunk, choices=choices, ratios=None, extras=None)
