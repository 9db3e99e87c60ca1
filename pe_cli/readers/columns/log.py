"""A layout's columns, checked against each other and ready to read."""

from collections import Counter
from dataclasses import replace

import numpy as np

from pe_cli.data.availability import Availability
from pe_cli.data.schema import Space, folded, matching
from pe_cli.readers.columns.annotations import Annotations
from pe_cli.readers.columns.available import Available
from pe_cli.readers.columns.chances import Chances, Quotient, Ratios, TreatmentChances
from pe_cli.readers.columns.dense import Matrix, Rewards, SideBySide, States, require_rows
from pe_cli.readers.columns.spaces import space_of
from pe_cli.readers.columns.states import StateReader
from pe_cli.readers.containers.nodes import natural
from pe_cli.readers.containers.numerals import parse_number
from pe_cli.readers.formats.layout import Layout
from pe_cli.readers.formats.roles import parts_of
from pe_cli.system.errors import InputError, listed
from pe_cli.system.machine import format_bytes

MOST_ROWS = 2**31 - 1
# How the name of an extra starts if it is a column of a policy, and if it holds that one's actions.
POLICY_COLUMN = "policy column "
ACTION_COLUMN = f"{POLICY_COLUMN}of actions "

# The labels of each part that was logged as text, in the order of their numbers.
Vocabulary = dict[str, tuple[str, ...]]


class PolicyColumn(Matrix):
    """Each row's entry, and then the following row's, which is NaN if there is no valid one."""

    def __init__(self, column: Matrix, words: tuple[str, ...], finals: np.ndarray) -> None:
        """With the `words` of the logs' actions, an entry is a place among them."""
        super().__init__(column.array, column.rows_last, takes_text=bool(words))
        self.words, self.finals, self.width = words, finals, 2 * self.width

    def read(self, start: int, stop: int, needed: np.ndarray | None = None) -> np.ndarray:
        n, stored = stop - start, self.stored(start, min(stop + 1, self.rows))
        values = np.full((n + 1, self.row_entries), np.nan)
        values[: len(stored)] = self._ids(stored) if self.words else stored
        is_needed = np.ones((n, 1), bool) if needed is None else needed[:, None]
        remedy = "A policy needs an entry in every row: fill it in."
        if self.words and not self.array.labels:
            remedy += " If it is a word among numbers, give a column of 0 and 1 for each action."
        self.refuse(~np.isfinite(stored[:n]) & is_needed, stored, start, remedy)
        for row, place in np.argwhere(np.isnan(values[:n]) & is_needed)[:1]:
            cell, labels = stored[row, place], self.array.labels
            raise InputError(
                f"{self.label} holds '{labels[int(cell)] if labels else f'{cell:g}'}' in "
                f"{self.array.place(start + row)}, an action that was never logged. The logs' "
                f"actions are {listed(self.words)}."
            )
        # A row that was added for an episode's last state only repeats the one before it.
        values[self.finals[slice(*np.searchsorted(self.finals, [start, stop + 1]))] - start] = (
            np.nan
        )
        return np.hstack([np.nan_to_num(values[:n]), values[1:]])

    def _ids(self, stored: np.ndarray) -> np.ndarray:
        ids: dict[str | None, int] = {word: place for place, word in enumerate(self.words)}
        own: dict[float | None, str | None]
        if self.array.labels:
            words = dict.fromkeys(self.words)
            own = {code: matching(label, words) for code, label in enumerate(self.array.labels)}
        else:  # a column that holds only offers such as 10% has been read as numbers
            amounts = [parse_number(word, "point") for word in self.words]
            counts, pairs = Counter(amounts), zip(amounts, self.words, strict=True)
            own = {amount: word for amount, word in pairs if counts[amount] == 1}
        cells, places = np.unique(stored, return_inverse=True)
        return np.array([ids.get(own.get(cell), np.nan) for cell in cells.tolist()])[places]


class Log:
    def __init__(self, layout: Layout, reader: StateReader, vocabulary: Vocabulary) -> None:
        """Labels that `vocabulary` says nothing of are numbered in their sorted order."""
        self.layout, self.reader, self.vocabulary = layout, reader, dict(vocabulary)
        found, role = layout.found, layout.role
        self.rewards, self.outcomes = (
            Rewards(array) if array else None
            for array in map(layout.array, ("rewards", "final_reward"))
        )
        counted = self.rewards or self.outcomes
        self.states = reader.column(parts_of(found, role), counted.rows if counted else None)
        self.leader = counted or self.states
        self.file, self.rows = layout.leader.file, self.leader.rows
        require_rows(self.states, (self.rows, self.rows + 1), self.leader)
        require_rows(self.outcomes or self.leader, (self.rows,), self.leader)
        if self.rows > MOST_ROWS:
            size = format_bytes(8.0 * self.rows * (self.states.row_entries + 2))
            raise InputError(
                f"{self.states.label} has {self.rows} rows, or {size} of memory. One file may "
                f"hold {MOST_ROWS} rows: split it."
            )
        self.next_states = self._next_states()
        self._number_labels(role, self.states, self.next_states)
        self.available = None
        if layout.available and isinstance(self.states, SideBySide):
            self.available = Available(self.states, layout.available)
        self.actions = self._parts("actions")
        self._number_labels("actions", self.actions)
        self.extras = self._extras()
        self.annotations = Annotations(layout, self.leader, vocabulary)
        self.behavior, target = self._chances("behavior"), self._chances("target")
        self.ratios: Ratios | Quotient | None = None
        if stored := layout.array("ratios"):
            self.ratios = Ratios(stored)
            require_rows(self.ratios, (self.rows,), self.leader)
        elif target and self.behavior:
            self.ratios = Quotient(target, self.behavior)
        elif target:
            raise InputError(
                f"{target.label} has no behavior_probs or behavior_log_probs to divide by. "
                "Add one, or name it with `key`."
            )

    def space(self, role: str) -> Space | None:
        column = self.actions if role == "actions" else self.states
        if not isinstance(column, SideBySide) or role not in ("actions", self.layout.role):
            return None
        layout = self.layout
        space = space_of(role, column, layout.spaces.get(role), self.vocabulary)
        # A part that is a column of its own has that column's whole name.
        parts = parts_of(layout.found, role).items()
        own = [(part, node) for part, node in parts if part not in layout.appended]
        is_nested = any(part and (layout.is_grouped or part != node.name) for part, node in own)
        if self.available and role == "observations":
            space = replace(space, available=Availability(self.available.columns, layout.appended))
        return replace(space, is_nested=is_nested, file_order=layout.file_orders.get(role))

    def forces(self, start: int, stop: int, needed: np.ndarray) -> np.ndarray:
        """For each row, whether only one action was possible, whatever chance was logged for it."""
        return self.available.forces(start, stop, needed) if self.available else needed & False

    def _next_states(self) -> States | None:
        states, role = self.states, self.layout.role
        if not (parts := parts_of(self.layout.found, f"next_{role}")):
            return None
        column = self.reader.column(parts, self.rows)
        require_rows(column, (self.rows,), self.leader)
        is_alike = role == "observations" or type(column) is type(states)
        has_same_k = role == "features" or column.row_entries == states.row_entries
        if column.width != states.width or not (is_alike and has_same_k):
            raise InputError(
                f"{column.label} differs in width or form from {states.label}. Store both alike."
            )
        return column

    def _parts(self, role: str) -> SideBySide | None:
        if not (parts := parts_of(self.layout.found, role)):
            return None
        column = replace(self.reader, role=role, column_major=False).side_by_side(parts, self.rows)
        require_rows(column, (self.rows,), self.leader)
        return column

    def _extras(self) -> SideBySide | None:
        if not (extras := self._parts("extras")):
            return None
        action, *others = self.actions.parts if self.actions else [""]
        words = () if others else self.vocabulary.get(action or "actions", ())
        for name, column in extras.parts.items():
            if name.startswith(POLICY_COLUMN):
                own = words if name.startswith(ACTION_COLUMN) else ()
                if others:  # as new_statin holds a policy's words for the action statin
                    named = (part for part in (action, *others) if folded(part) in folded(name))
                    own = self.vocabulary.get(max(named, key=len, default=""), ())
                extras.parts[name] = PolicyColumn(column, own, self.layout.finals)
        return SideBySide(extras.parts)

    def _chances(self, policy: str) -> Chances | None:
        if policy == "behavior" and (column := self._parts("treatment_probs")):
            return TreatmentChances(column, self.actions, self.available)
        for role in (f"{policy}_probs", f"{policy}_log_probs"):
            if column := self._parts(role):
                return Chances(column, "_log_" in role, self.actions)
        return None

    def _number_labels(self, role: str, *columns: States | None) -> None:
        alike = [each for each in columns if isinstance(each, SideBySide)]
        for part in alike[0].parts if alike else ():
            matrices = [each.parts[part] for each in alike if part in each.parts]
            labels = {label for matrix in matrices for label in matrix.array.labels}
            if not labels and (part or role) not in self.vocabulary:
                continue
            known = self.vocabulary.setdefault(part or role, tuple(sorted(labels, key=natural)))
            for matrix in matrices:
                matrix.require_text(known)
                matrix.number_labels(known)
