"""A policy with a memory. It is run on whole episodes, and row i is always the same episode."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from pe_cli.data.policy import Policy, Stepper, plain_states
from pe_cli.data.transitions import Transitions
from pe_cli.policies.frames import columns_of
from pe_cli.policies.function import CONTINUOUS_DRAWS, Function, parameters, running
from pe_cli.policies.row_order import rows_by_index, rows_by_state
from pe_cli.system.errors import InputError
from pe_cli.system.spreading import on_calling_thread

# A policy that samples discrete actions is replayed this many times along each logged episode.
DISCRETE_DRAWS = 16
# Screening shows it each observation this many times running.
TRIAL_STEPS = 3


def reset_of(function: Callable[..., Any]) -> Callable[[], Any] | None:
    """That of a callable object, or of a method's object."""
    reset = getattr(getattr(function, "__self__", function), "reset", None)
    return reset if callable(reset) and "memory" not in parameters(function) else None


class Remembering(Function):
    """A function that takes and returns a `memory`, or whose object has a `reset`."""

    has_memory = True
    _episodes_begun = 0

    def choose(
        self, states: np.ndarray, rng: np.random.Generator, once: bool = False
    ) -> np.ndarray:
        raise TypeError("A policy with a memory acts only within an episode: use `start`.")

    def start(self, count: int) -> Stepper:
        step = on_calling_thread(partial(self._begin, count))

        def seeded(states: np.ndarray, live: np.ndarray, rng: np.random.Generator) -> np.ndarray:
            with self.generators.seeded(rng) if self.generators and self.draws else nullcontext():
                return step(states, live, rng)

        return lambda *given: on_calling_thread(partial(seeded, *given))

    def ask(
        self, states: np.ndarray, rng: np.random.Generator, order: tuple[str, ...] | None = None
    ) -> np.ndarray:
        """Its choices in short episodes that stay at these states, side by side. Those depend on
        nothing but the state, so it can be screened like any function."""
        step, live = self._begin(len(states), order), np.arange(len(states))
        return np.hstack([step(states, live, rng) for _ in range(TRIAL_STEPS)])

    def repeated(
        self, states: np.ndarray, rng: np.random.Generator, calls: int
    ) -> Iterator[np.ndarray]:
        return (self.ask(states, rng) for _ in range(calls))

    def in_chunk(self, chunk: Transitions, rng: np.random.Generator) -> np.ndarray:
        """The chunk must hold whole episodes."""
        draws = DISCRETE_DRAWS if self.actions.count else CONTINUOUS_DRAWS
        copies = draws if self.draws else 1
        if not self.actions.count:
            return replayed(self, chunk, copies, None, rng)
        taken = self.actions.numbers(np.asarray(chunk.actions))
        return replayed(self, chunk, copies, taken, rng)

    def _begin(self, count: int, order: tuple[str, ...] | None = None) -> Stepper:
        reset, memory, shown = reset_of(self.function), None, np.empty(0)
        self._episodes_begun = number = self._episodes_begun + 1
        if reset:
            with running(self.name):
                reset()

        def step(states: np.ndarray, live: np.ndarray, rng: np.random.Generator) -> np.ndarray:
            nonlocal memory, shown
            # An episode that has ended keeps its row, and its last observation.
            shown = states.copy() if len(live) == count else shown
            shown[live] = states
            if reset:
                assert number == self._episodes_begun, "one object cannot run two sets of episodes"
                answer = self._answer(shown, rng, order)
            else:
                answer, memory = self._pair(self._answer(shown, rng, order, memory=memory))
            answer = self._of_live(answer, shown, live)
            choices = self.answers.choices(answer, len(live), partial(self._describe, states))
            return self.answers.kept(choices, states)

        return step

    def _pair(self, answer: Any) -> tuple[Any, Any]:
        if not isinstance(answer, tuple) or len(answer) != 2:
            raise InputError(
                f"{self.answers.who} takes a memory, so it must return (actions, memory). It gave "
                f"{type(answer).__name__}."
            )
        return answer

    def _of_live(self, answer: Any, shown: np.ndarray, live: np.ndarray) -> Any:
        """What it says of episodes that have ended is never checked."""
        if answer is None or isinstance(answer, tuple | str):
            return answer
        who, (columns, index) = self.answers.who, columns_of(answer, self.answers.who)
        arrays = columns.values() if isinstance(columns, dict) else [columns]
        for shape in (each.shape for each in arrays if each.shape[:1] != (len(shown),)):
            raise self.answers.misshapen(f"shape {shape}", len(shown))
        if not isinstance(columns, dict):
            rows = None
        elif (rows := rows_by_state(columns, self._parts(shown), who)) is not None:
            rows = rows if (rows != np.arange(len(rows))).any() else None
        if rows is not None or (len(shown) > 8 and rows_by_index(index, len(shown)) is not None):
            raise InputError(
                f"{who} gave its rows in another order than the observations. With a memory, row "
                "i is always the same episode: keep their order."
            )
        if isinstance(columns, dict):
            return {name: column[live] for name, column in columns.items()}
        return columns[live]


def replayed(
    policy: Policy,
    chunk: Transitions,
    copies: int,
    taken: np.ndarray | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """Its choices at each of the chunk's states, had it seen that episode's earlier observations.

    A policy that samples may remember its own draws. So several `copies` of it run, and each counts
    by its chance of having `taken` the logged discrete actions so far. The product of the choices
    along an episode is then an unbiased estimate of the policy's chance of acting so. Continuous
    actions have no such chance, and the copies' draws stand side by side.
    """
    states, lasts = plain_states(chunk.states), np.flatnonzero(chunk.ends)
    firsts = np.append(0, lasts[:-1] + 1)
    lengths = lasts + 1 - firsts + (chunk.successors[lasts] >= chunk.n)
    places, found = [], []
    # Episodes of like lengths run together, so that few rows idle.
    sizes = np.log2(lengths).astype(int)
    for size in np.unique(sizes):
        group = np.flatnonzero(sizes == size)
        step, weights = policy.start(copies * len(group)), np.ones((len(group), copies))
        for age in range(lengths[group].max()):
            live = np.flatnonzero(lengths[group] > age)
            rows, ends = firsts[group[live]] + age, lasts[group[live]]
            at = np.where(rows > ends, chunk.successors[ends], rows)
            copied = (copies * live[:, None] + np.arange(copies)).ravel()
            choices = step(states[at.repeat(copies)], copied, rng).reshape(len(live), copies, -1)
            places.append(at)
            if taken is None:
                found.append(choices.reshape(len(live), -1))
                continue
            shares = weights[live] / weights[live].sum(axis=1, keepdims=True)
            found.append(np.einsum("ec,eca->ea", shares, choices))
            shares *= choices[np.arange(len(live)), :, taken[np.minimum(rows, ends)]]
            weights[live] = np.where(shares.any(axis=1, keepdims=True), shares, 1)
    choices = np.zeros((len(states), found[0].shape[1]))
    choices[np.concatenate(places)] = np.concatenate(found)
    return choices
