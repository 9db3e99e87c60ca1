"""A policy that is a table, with a row for each state."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pe_cli.data.schema import folded, matching
from pe_cli.policies.available import own_parts
from pe_cli.policies.frames import (
    Columns,
    NotANumber,
    columns_of,
    holds_numbers,
    number,
    numbers,
    unnamed,
    unnamed_index,
)
from pe_cli.policies.headings import CHANCE_NAMES, INDEX, STATE_NAMES, Headings, column_for
from pe_cli.policies.logged import Logged
from pe_cli.policies.table_files import Rows, columns_in, read_rows
from pe_cli.system.errors import InputError, listed

State = tuple[str | float, ...]


@dataclass(frozen=True)
class TextTable:
    """Where its header ends depends on the logs' labels, so it stays text until those are read."""

    path: Path
    rows: Rows


def read_table(path: Path) -> np.ndarray | TextTable:
    if path.suffix.lower() != ".npy":
        return TextTable(path, read_rows(path))
    try:
        return np.load(path, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} cannot be read ({error}). Save an array of numbers.") from None


class Lookup:
    """A function from the parts of a batch of observations to their rows of the table."""

    def __init__(self, table: Any, logged: Logged, headings: Headings) -> None:
        self.who, self.headings, header = headings.who, headings, logged.episodes.header
        space, own_names = header.observations, header.columns.get("observations", ())
        self.space = space
        is_one_array = not (space and space.has_names)
        self.state_names = (*STATE_NAMES, *(map(folded, own_names) if is_one_array else ()))
        parts = space.parts if space else {"": ()}
        self.labels = {
            name: dict.fromkeys(space.labels_of(name) if space else ()) for name in parts
        }
        self.lines: list[int] = []
        self.is_ordered = isinstance(table, TextTable) or hasattr(table, "columns")
        columns, index = self._columns(table, logged.numbered_states)
        try:
            keys, self.parts = self._keys(columns, index, logged.states)
            self.is_numbered = not keys  # row s is state s
            # Several rows may give a state's actions, each with its probability.
            found, columns = self._widened(
                self._states(keys or [np.arange(_length(columns))]), columns
            )
            self.columns, is_headed = headings.chosen(columns, self.is_ordered)
            if is_headed and headings.count and list(self.columns) == ["0"]:
                self._read_pandas_series(table)
            for name, column in self.columns.items():
                if column.ndim == 1 and holds_numbers(column) and not headings.labels:
                    self.columns[name] = numbers(column)
        except NotANumber as error:
            raise InputError(
                f"{self.who}: {self._place(error.row)} holds '{error.cell}'. Give a number there."
            ) from None
        self.rows: dict[State, int] = {}
        for row, state in enumerate(found):
            if (first := self.rows.setdefault(state, row)) != row and any(
                str(column[first]) != str(column[row]) for column in self.columns.values()
            ):
                raise InputError(
                    f"{self.who} has two answers for the state {_shown(state)}, in "
                    f"{self._place(first)} and {self._place(row)}. Keep one."
                )

    def __call__(self, parts: dict[str, np.ndarray]) -> Columns:
        own = [parts[name] for name in self.parts or own_parts(parts, self.space)]
        cells = [each for part in own for each in part.reshape(len(part), -1).T.tolist()]
        states = list(zip(*cells, strict=True))
        try:
            rows = [self.rows[state] for state in states]
        except KeyError:
            raise self._missing(sorted(set(states) - self.rows.keys())) from None
        return {name: column[rows] for name, column in self.columns.items()}

    def _read_pandas_series(self, table: Any) -> None:
        """pandas saves a series under the heading 0, which could also mean the action 0."""
        if (numbers(self.columns["0"]) != 1).any():
            self.columns = {"action": self.columns["0"]}
        elif isinstance(table, TextTable) or "0" in getattr(table, "columns", ()):
            raise InputError(
                f"{self.who} has only ones under the heading 0. Name the column 'action' if it "
                "always takes the action 1, or p_0 if it always takes the action 0."
            )

    def _columns(self, table: Any, states: int) -> tuple[Columns, Columns]:
        """With the index, which may hold the states."""
        if isinstance(table, TextTable):
            columns, self.lines = columns_in(
                table.path, table.rows, self._is_heading, self._is_label, states
            )
            return columns, {}
        if isinstance(table, Mapping):
            return self._from_mapping(table)
        found, index = columns_of(table, self.who)
        return self._with_names(found), index

    def _from_mapping(self, table: Mapping[Any, Any]) -> tuple[Columns, Columns]:
        """Its keys are either the states, or the names of columns."""
        names = [key for key in table if isinstance(key, str) and not self._is_label(key, 2)]
        is_by_column = any(
            self._is_heading(name)
            or (number(name) is None and self.headings.action(name) is not None)
            for name in names
        )
        if is_by_column and not all(isinstance(each, Mapping) for each in table.values()):
            return self._with_names(columns_of(table, self.who)[0]), {}
        if is_by_column:  # as a frame's to_dict gives it
            keys = dict.fromkeys(key for column in table.values() for key in column)
            table = {key: {n: each.get(key, math.nan) for n, each in table.items()} for key in keys}
        levels = zip(*(key if isinstance(key, tuple) else (key,) for key in table), strict=True)
        index = {unnamed_index(at): np.array(level, object) for at, level in enumerate(levels)}
        return self._with_names(columns_of(list(table.values()), self.who)[0]), index

    def _with_names(self, found: Columns | np.ndarray) -> Columns:
        shapes = {each.shape[:1] for each in found.values()} if isinstance(found, dict) else None
        if isinstance(found, np.ndarray) and found.ndim in (1, 2) and found.size:
            return unnamed(found)
        if isinstance(found, dict) and shapes and len(shapes) == 1 and not shapes & {(), (0,)}:
            return found
        raise InputError(
            f"{self.who} is not a function, or a table with a row for each state (it has shape "
            f"{getattr(found, 'shape', shapes)}). Give (states,) actions or (states, actions) "
            "probabilities."
        )

    def _keys(
        self, columns: Columns, index: Columns, states: np.ndarray
    ) -> tuple[list[np.ndarray], list[str]]:
        """Takes the state's columns out of `columns`. Also returns the observation's parts that
        they stand for, which is none if they go by position."""
        index |= {name: columns.pop(name) for name in list(columns) if INDEX.fullmatch(name)}
        sources = {part: column_for(part, index | columns) for part in self.labels if part}
        if found := {part: name for part, name in sources.items() if name}:
            keys = [
                columns.pop(name) if name in columns else index.pop(name) for name in found.values()
            ]
            columns |= {name: each for name, each in index.items() if self._is_heading(name)}
            return keys, list(found)
        for place in (columns, index):
            if names := [name for name in place if folded(name) in self.state_names]:
                if len(names) > 1:
                    raise InputError(f"{self.who} has the columns {listed(names)}. Keep one.")
                key = place.pop(names[0])
                columns |= {name: each for name, each in index.items() if self._is_heading(name)}
                return [key], []
        worded = [name for name in columns if self._holds_states(columns[name])]
        if worded and len(columns) > 1 and not any(map(self._holds_states, index.values())):
            return [columns.pop(worded[0])], []
        keys = [index["index"]] if "index" in index else list(index.values())
        if states.shape[1] == 1 and not any(self.labels.values()):
            self._refuse_other_states(columns, keys or [np.arange(_length(columns))], states)
        return keys, []

    def _refuse_other_states(
        self, columns: Columns, keys: list[np.ndarray], states: np.ndarray
    ) -> None:
        """A spare column that lists the logs' states may be the key, rather than the index."""
        used = {id(each) for each in self.headings.chosen(columns, self.is_ordered)[0].values()}
        for name, column in columns.items():
            values = [] if id(column) in used else [number(cell) for cell in column.tolist()]
            could_be_key = len(set(values)) == len(values)
            lists_states = 2 * len(set(states.ravel().tolist()) & set(values)) > len(states)
            if could_be_key and lists_states and values != numbers(keys[0]).tolist():
                raise InputError(
                    f"{self.who} has no column named 'state', and '{name}' could hold the states. "
                    "Rename it 'state' if it does, or add such a column."
                )

    def _states(self, keys: list[np.ndarray]) -> list[State]:
        """As the logs spell them."""
        labels = [self.labels[part] for part in self.parts]
        labels = labels or [{k: None for own in self.labels.values() for k in own}] * len(keys)
        cells = []
        for key, known in zip(keys, labels, strict=True):
            if not known:
                cells.append(numbers(key).tolist())
                continue
            texts = [text.strip() for text in key.astype(str).tolist()]
            spelled = {text: matching(text, known) or number(text) for text in set(texts)}
            cells.append([text if spelled[text] is None else spelled[text] for text in texts])
        return list(zip(*cells, strict=True))

    def _widened(self, states: list[State], columns: Columns) -> tuple[list[State], Columns]:
        """Rows of a state, an action and its probability become a column for each action."""
        action = next(filter(self.headings.names_the_action, columns), None)
        chances = [name for name in columns if folded(name) in (*CHANCE_NAMES, "column_0")]
        rows = {state: row for row, state in enumerate(dict.fromkeys(states))}
        if not self.headings.count or not action or not chances:
            return states, columns
        names, places = np.unique(columns[action].astype(str), return_inverse=True)
        table = np.zeros((len(names), len(rows)))
        np.add.at(
            table,
            (places, np.array([rows[state] for state in states])),
            numbers(columns[chances[0]]),
        )
        return list(rows), {f"action={name}": each for name, each in zip(names, table, strict=True)}

    def _is_heading(self, cell: str) -> bool:
        is_part = any(column_for(part, [cell]) for part in self.labels if part)
        is_role = folded(cell) in self.state_names or self.headings.names_the_action(cell)
        return (is_part or is_role) and not any(cell in known for known in self.labels.values())

    def _is_label(self, cell: str, width: int) -> bool:
        known = [*self.labels.values(), *([self.headings.labels] if width == 1 else [])]
        return any(matching(cell, labels) for labels in known)

    def _holds_states(self, column: np.ndarray) -> bool:
        if not any(self.labels.values()) or column.dtype.kind in "biuf":
            return False
        return any(self._is_label(text, 2) for text in column[:100].astype(str).ravel().tolist())

    def _place(self, row: int) -> str:
        return f"line {self.lines[row]}" if self.lines else f"row {row}"

    def _missing(self, states: list[State]) -> InputError:
        first, has = states[0], listed(map(_shown, self.rows), 6)
        if not self.is_numbered and len(first) == len(next(iter(self.rows))):
            return InputError(
                f"{self.who} has no row for the state {listed(map(_shown, states), 6)}. It has "
                f"{has}. Give a row for each state of the logs."
            )
        if len(first) == 1 and not isinstance(first[0], str) and first[0] % 1 == 0:
            return InputError(
                f"{self.who} has {len(self.rows)} rows, for the states from 0, but the logs have "
                f"the state {_shown(states[-1])}. Give a row for each state from 0, or add a "
                "column named 'state'."
            )
        names = listed(name or "state" for name in self.labels)
        return InputError(
            f"{self.who} is a table of the states {has}, but the logs have states such as "
            f"{_shown(first)}. Give it columns named {names} that list them, or give a function."
        )


def _length(columns: Columns) -> int:
    return len(next(iter(columns.values()), ()))


def _shown(state: State) -> str:
    cells = [f"'{each}'" if isinstance(each, str) else f"{each:.15g}" for each in state]
    return cells[0] if len(cells) == 1 else f"({listed(cells, 6)})"
