"""A policy that is a function."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from pe_cli.data.actions import ActionSet
from pe_cli.data.policy import Policy, distinct_rows
from pe_cli.data.schema import Space
from pe_cli.policies.answers import Answers
from pe_cli.policies.frames import columns_of
from pe_cli.policies.observation_table import ObservationTable
from pe_cli.policies.randomness import Generators
from pe_cli.policies.row_order import rows_by_index, rows_by_state
from pe_cli.system.errors import RAISED_BY, InputError, listed
from pe_cli.system.spreading import on_calling_thread

BATCH_ROWS = 1 << 17
# Actions drawn at each state from a policy that samples them. Few distinct states get more.
CONTINUOUS_DRAWS = 4
LEAST_DISCRETE_DRAWS = 8
# For a function with `rng`. Checkpoints hold a checksum of its draws, so this must not change.
MOST_DISCRETE_DRAWS = 1024
MOST_DRAWN_ENTRIES = 1 << 25
# A function that tosses one coin for a whole batch has its rows spread over this many calls.
SEPARATE_CALLS = 1 << 13
SEPARATE_CALLS_A_STEP = 64  # of a rollout


class Function(Policy):
    """A function of a batch of observations, shaped as they were logged."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        actions: ActionSet,
        space: Space | None,
        answers: Answers | None = None,
        takes_parts: bool = False,
        table: ObservationTable | None = None,
    ) -> None:
        """Without `answers`, probabilities are in the order of `actions`. With `takes_parts`, the
        function gets a dictionary of the observation's parts, and with `table` a frame."""
        self.name, self.function, self.actions, self.space = name, function, actions, space
        self.answers = answers or Answers(f"The policy {name}", actions)
        self.takes_parts, self.takes_rng = takes_parts, "rng" in parameters(function)
        self.table = table
        own = parameters(function).get("table") if table else None
        self.names_table = bool(own and own.kind is not own.POSITIONAL_ONLY)  # it may follow `rng`
        # Screening fills these in, for a user's own code.
        self.generators: Generators | None = None
        self.draws: bool | None = None  # whether it samples, once that is known
        self.shares_draws = False  # among the rows of a batch
        # For code that changes what it holds: this raises once that has changed its answers.
        self.recheck: Callable[[], None] | None = None

    def choose(
        self, states: np.ndarray, rng: np.random.Generator, once: bool = False
    ) -> np.ndarray:
        if once and self.draws and not self.takes_rng:
            # One that seeds itself afresh would give a rollout the same draw at every step.
            order = rng.permutation(len(states))
            return self._spread(states[order], rng, SEPARATE_CALLS_A_STEP)[np.argsort(order)]
        if once:
            return self._spread(states, rng, SEPARATE_CALLS_A_STEP)
        places, count = None, self.actions.count
        if count and (states[:64] % 1 == 0).all() and states.shape[1] <= 64:
            places, firsts = distinct_rows(states)
            states = states[firsts]
        first = self._spread(states, rng)
        if self.draws is None:
            self.draws = self.takes_rng and (not count or bool(np.isin(first, (0, 1)).all()))
        if self.draws and count:
            room = min(BATCH_ROWS, MOST_DRAWN_ENTRIES // count) // len(states)
            most = MOST_DISCRETE_DRAWS if self.takes_rng else room
            more = max(min(room, most), LEAST_DISCRETE_DRAWS) - 1
            first = (first + self._again(states, more, rng).sum(axis=1)) / (more + 1)
        elif self.draws:
            others = self._again(states, CONTINUOUS_DRAWS - 1, rng)
            first = np.hstack([first, others.reshape(len(states), -1)])
        return first if places is None else first[places]

    def ask(
        self, states: np.ndarray, rng: np.random.Generator, order: tuple[str, ...] | None = None
    ) -> np.ndarray:
        """Its choices from one call. `order` lists the observation's parts in another order."""
        return self._read(self._answer(states, rng, order), states, rng, order)

    def repeated(
        self, states: np.ndarray, rng: np.random.Generator, calls: int
    ) -> Iterator[np.ndarray]:
        """Its choices from so many calls, but for those that give the very same array again."""
        last = None
        for _ in range(calls):
            answer = self._answer(states, rng, None)
            is_plain = type(answer) is np.ndarray and not answer.dtype.hasobject
            given = (answer.dtype, answer.shape, answer.tobytes()) if is_plain else None
            if not given or given != last:
                yield self._read(answer, states, rng, None)
            last = given

    def _read(
        self,
        answer: Any,
        states: np.ndarray,
        rng: np.random.Generator,
        order: tuple[str, ...] | None,
    ) -> np.ndarray:
        if isinstance(answer, np.ndarray):
            choices = self.answers.choices(answer, len(states), partial(self._describe, states))
            return self.answers.kept(choices, states)
        columns, index = columns_of(answer, self.answers.who)
        rows = rows_by_state(columns, self._parts(states), self.answers.who)
        if rows is None and (rows := rows_by_index(index, len(states))) is not None:
            # An index of 0 to m − 1 either numbers the rows, or was looked up and is so by chance.
            longer = self._answer(np.vstack([states, states[:1]]), rng, order)
            if rows_by_index(columns_of(longer, self.answers.who)[1], len(states) + 1) is None:
                rows = None
        answered = states if rows is None else states[rows]
        choices = self.answers.choices(answer, len(states), partial(self._describe, answered))
        return self.answers.kept(choices if rows is None else choices[np.argsort(rows)], states)

    def returns_a_tuple(self, states: np.ndarray) -> bool:
        rng = np.random.default_rng(0)
        with Generators(self.function).seeded(rng):
            return isinstance(self._answer(states, rng, None), tuple)

    def _again(self, states: np.ndarray, times: int, rng: np.random.Generator) -> np.ndarray:
        """Shape (states, times, choices)."""
        if self.shares_draws:  # a state's draws then go to different calls
            tiled = self._spread(np.tile(states, (times, 1)), rng)
            return tiled.reshape(times, len(states), -1).swapaxes(0, 1)
        return self._spread(np.repeat(states, times, axis=0), rng).reshape(len(states), times, -1)

    def _spread(
        self, states: np.ndarray, rng: np.random.Generator, calls: int = SEPARATE_CALLS
    ) -> np.ndarray:
        size = -(-len(states) // calls) if self.shares_draws else BATCH_ROWS

        def asked() -> list[np.ndarray]:
            with self.generators.seeded(rng) if self.generators else nullcontext():
                starts = range(0, len(states), size)
                choices = [self.ask(states[at : at + size], rng) for at in starts]
            if self.recheck:
                self.recheck()
            return choices

        choices = on_calling_thread(asked) if self.generators else asked()
        return choices[0] if len(choices) == 1 else np.concatenate(choices)

    def _answer(
        self,
        states: np.ndarray,
        rng: np.random.Generator,
        order: tuple[str, ...] | None,
        **keywords: Any,
    ) -> Any:
        parts = self._parts(states)
        parts = {name: parts[name] for name in order or parts}
        call = partial(self.function, **keywords, **({"rng": rng} if self.takes_rng else {}))
        if self.table:
            given = self.table.frame(parts)
        elif self.takes_parts:
            given = parts
        else:
            given = self.space.joined(parts) if self.space else parts[""]
        with (
            running(self.name),
            self.table.naming_absent_columns() if self.table else nullcontext(),
            np.errstate(divide="warn", over="warn", invalid="warn"),
        ):
            return call(table=given) if self.names_table else call(given)

    def _parts(self, states: np.ndarray) -> dict[str, np.ndarray]:
        return self.space.by_part(states) if self.space else {"": states.copy()}

    def _describe(self, states: np.ndarray, row: int) -> str:
        parts = self._parts(states[row : row + 1]).values()
        return f"the observation {listed((v for part in parts for v in part.ravel().tolist()), 6)}"


def parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except (TypeError, ValueError):  # some compiled functions do not say
        return {}


def takes_table(function: Callable[..., Any]) -> bool:
    """In place of the observations. A later parameter of that name is the function's own."""
    return [name for name in parameters(function) if name not in ("rng", "memory")][:1] == ["table"]


@contextmanager
def running(name: str) -> Iterator[None]:
    """Round a policy's own code. Its exceptions are marked as its own, and it cannot end pe."""
    try:
        yield
    except SystemExit as error:
        raise InputError(
            f"The policy {name} called sys.exit({error.code!r}). Remove that, or put a script's "
            "own work under if __name__ == '__main__'."
        ) from None
    except Exception as error:
        setattr(error, RAISED_BY, name)
        raise
