"""What a policy answered, checked and turned into choices."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pe_cli.data.actions import ActionSet
from pe_cli.data.schema import Space, matching
from pe_cli.data.transitions import Transitions
from pe_cli.policies.available import Keeper
from pe_cli.policies.frames import Columns, NotANumber, columns_of, number, numbers
from pe_cli.policies.headings import INDEX, STATE_NAMES, TOLERANCE, Headings
from pe_cli.policies.joint_answers import as_joint
from pe_cli.system.errors import InputError, listed

Action = str | float


class _BadRow(Exception):
    """With the row, what was given for it, and the rule that this breaks."""


@dataclass
class Answers:
    """Reads one policy's answers as choices among one log's actions."""

    who: str
    actions: ActionSet
    space: Space | None = None  # of the logged actions. None for a policy that pe made for them
    logged: tuple[float, ...] = ()  # the discrete actions that some row took, as sorted numbers
    logged_names: tuple[str, ...] = ()  # of the columns that hold the logs' actions
    advice: str = "clip it"  # for an action out of bounds
    # The real bounds of continuous actions, if the logs hold them rescaled to ±1.
    scaled_from: tuple[np.ndarray, np.ndarray] | None = None
    keeper: Keeper | None = None  # where some actions are not always available
    taken: set[Action] = field(default_factory=set)  # what it has given some chance so far

    @cached_property
    def headings(self) -> Headings:
        assert self.space
        return Headings(self.who, self.space, self.actions.count, self.logged, self.logged_names)

    def choices(
        self, answer: Any, rows: int, where: Callable[[int], str] = lambda row: "one observation"
    ) -> np.ndarray:
        """`where` names a row, for a message."""
        if answer is None or isinstance(answer, tuple | str):
            raise self.misshapen(type(answer).__name__, rows)
        given = as_joint(columns_of(answer, self.who)[0], self.space, self.who)
        try:
            if isinstance(given, dict):
                return self._from_columns(given, rows)
            return self._from_array(given, rows)
        except NotANumber as error:
            row, shown = error.row, f"'{error.cell}'"
            rule = "The logs hold numbers, so give numbers."
        except _BadRow as error:
            row, values, rule = error.args
            shown = np.array2string(np.squeeze(values), precision=4, threshold=12)
        raise InputError(f"{self.who} gave {shown} for {where(row)}. {rule}")

    def kept(self, choices: np.ndarray, states: np.ndarray) -> np.ndarray:
        """To the actions that are available at these states."""
        return self.keeper(choices, states) if self.keeper else choices

    def kept_in(self, chunk: Transitions, choices: np.ndarray) -> np.ndarray:
        return self.keeper(choices, chunk.states.algebra()) if self.keeper else choices

    def unlogged(self) -> list[str]:
        """Of the actions that it has taken, those that no row took. Some are refused, since the
        policy then plainly names or numbers its actions otherwise than the logs do."""
        labels = self.actions.labels
        known = {labels[int(each)] if labels else each for each in self.logged}
        if not (others := sorted(map(_shown, self.taken - known))):
            return []
        have = listed(map(_shown, sorted(known)))
        if labels and not self.taken & set(labels):
            raise InputError(
                f"{self.who} takes {listed(others)}, but the logs' actions are {have}. Spell the "
                "actions as the logs do."
            )
        if not labels and len(self.taken) > 1:
            self._refuse_shifted({float(each) for each in self.taken})
        return others

    def _refuse_shifted(self, own: set[float]) -> None:
        for shift, edge in ((1, self.logged[-1]), (-1, self.logged[0])):
            if edge + shift in own and {each - shift for each in own} <= set(self.logged):
                first = self.logged[0]
                raise InputError(
                    f"{self.who} takes the actions {listed(map(_shown, sorted(own)))}, but the "
                    f"logs hold {listed(map(_shown, self.logged))}, and never took "
                    f"{listed(map(_shown, sorted(own - set(self.logged))))}. If the policy counts "
                    f"from {first + shift:g}, make it count from {first:g}. If not, the logs "
                    "cannot show what that action does."
                )

    def _from_columns(self, columns: Columns, rows: int) -> np.ndarray:
        for column in columns.values():
            if column.shape[:1] != (rows,):
                raise self.misshapen(f"a column of shape {column.shape}", rows)
        columns = {
            name: column
            for name, column in columns.items()
            if name in self.headings.labels
            or not (name.lower() in STATE_NAMES or INDEX.fullmatch(name))
        }
        chosen, is_headed = self.headings.chosen(columns)
        if not chosen:
            raise self.misshapen("no column of actions", rows)
        if not is_headed or not self.actions.count:
            blocks = [np.asarray(columns_of(each, self.who)[0]) for each in chosen.values()]
            if any(each.dtype.kind not in "biuf" for each in blocks):
                blocks = [each.astype(object) for each in blocks]
            return self._from_array(np.column_stack(blocks), rows, is_headed)
        heads = [self.headings.action(name) for name in chosen]
        if len(known := [each for each in heads if each is not None]) > len(set(known)):
            raise InputError(f"{self.who} has two columns for one action, among {listed(chosen)}.")
        if not self.actions.labels and len(heads) == len(self.logged):
            self._refuse_shifted(set(map(float, known)))
        chances = np.column_stack([numbers(each) for each in chosen.values()])
        own = [name if head is None else head for name, head in zip(chosen, heads, strict=True)]
        if len(own) == 1:
            pair: list[Action] = [*(self.actions.labels or self.logged)]
            if len(pair) == 2 and own[0] in pair and self.headings.says_chance(*chosen):
                own.append(pair[1 - pair.index(own[0])])
                chances = np.hstack([chances, 1 - chances])
            else:
                rule = (
                    f"Its one column, '{next(iter(chosen))}', is that action's probability. Add "
                    "the other actions' columns, or name it 'action' if it holds actions."
                )
                _refuse(~(abs(chances[:, 0] - 1) <= TOLERANCE), chances, rule)
        # A pivot leaves an action that is never taken blank.
        return self._from_chances(np.where(np.isnan(chances), 0, chances), own)

    def _from_array(self, given: np.ndarray, rows: int, is_named: bool = False) -> np.ndarray:
        count, width = self.actions.count, given.size // rows
        if given.shape[:1] != (rows,) or not width or (not count and width != self.actions.width):
            raise self.misshapen(f"shape {given.shape}", rows)
        given = given.reshape(rows, width)
        if not count:
            if not is_named:
                self._require_one_order(given)
            return self._from_amounts(given)
        if width == 1:
            return self._from_actions(given[:, 0])
        values = np.asarray(self.actions.values).tolist()
        if self.actions.labels:
            if self.space:
                raise self._needs_words(f"{width} columns that are not named after actions")
            values = list(self.actions.labels)
        elif width == len(self.logged) < count and not np.isfinite(self.actions.high[0]):
            values = list(self.logged)  # a column for each action that there is, such as 1, 2, 3
        elif width > count:
            values += [values[-1] + step for step in range(1, width - count + 1)]
        if width != len(values):
            raise self.misshapen(f"shape {given.shape}", rows)
        return self._from_chances(_finite(given), values)

    def _from_actions(self, given: np.ndarray) -> np.ndarray:
        actions = self.actions
        if actions.labels and self.space:
            ids, words = self._ids(given, actions.labels)
            self.taken.update(words)
            return actions.as_choices(ids)
        values = _finite(given[:, None])
        (first, last), is_declared = (
            np.asarray(actions.values)[[0, -1]],
            np.isfinite(actions.high[0]),
        )
        rule = advice = f"The logs' actions are whole numbers from {first:g} to {last:g}."
        if len(self.logged) == 2 and ((values >= 0) & (values <= 1)).all():
            advice += (
                f" If this is the probability of the action {self.logged[1]:g}, put it in a column "
                f"named p_{self.logged[1]:g}, or for a network pass `network_output='binary'`."
            )
        if not is_declared:
            advice += " If it is an amount, such as a dose, pass `action_type='continuous'`."
        _refuse((values != np.floor(values))[:, 0], values, advice)
        is_outside = values < min(first, 0)
        if is_declared and not actions.labels:
            is_outside |= (values < actions.low) | (values > actions.high)
        _refuse(is_outside[:, 0], values, rule)
        self.taken.update(np.unique(values).tolist())
        return actions.as_choices(values)

    def _from_chances(self, chances: np.ndarray, heads: list[Any]) -> np.ndarray:
        totals, actions = chances.sum(axis=1), self.actions
        _refuse(
            (chances < 0).any(axis=1) | ~(abs(totals - 1) <= TOLERANCE),
            chances,
            "Probabilities must be at least 0, and add up to 1.",
        )
        self.taken.update(each for each, top in zip(heads, chances.max(axis=0), strict=True) if top)
        if actions.labels:
            ids = {label: place for place, label in enumerate(actions.labels)}
            places = np.array([ids.get(each, actions.count) for each in heads])
        else:
            places = actions.numbers(np.array(heads))
        choices, is_known = np.zeros((len(chances), actions.count + 1)), places < actions.count
        choices[:, places[is_known]] = chances[:, is_known]
        choices[:, -1] = chances[:, ~is_known].sum(axis=1)
        return choices / totals[:, None]

    def _from_amounts(self, given: np.ndarray) -> np.ndarray:
        for place, dimension in enumerate(self.space.dimensions if self.space else ()):
            if dimension.labels:
                ids = self._ids(given[:, place], dimension.labels)[0]
                rule = f"The logs' {dimension.name} is one of {listed(dimension.labels)}."
                _refuse(ids == len(dimension.labels), given, rule)
                given = given.astype(object)
                given[:, place] = ids
        values = _finite(given)
        low, high = self.scaled_from or (self.actions.low, self.actions.high)
        slack = 1e-5 * np.maximum(np.abs(low), np.abs(high))
        if (outside := ((values < low - slack) | (values > high + slack)).any(axis=1)).any():
            _refuse(outside, values, f"The actions run from {low} to {high}: {self.advice}.")
        return 2 * (values - low) / (high - low) - 1 if self.scaled_from else values

    def _ids(self, given: np.ndarray, labels: tuple[str, ...]) -> tuple[np.ndarray, list[str]]:
        """Each word's id, which for an unknown one is the count of labels. Also the words."""
        texts, places = np.unique(given.astype(str), return_inverse=True)
        ids, words = {label: place for place, label in enumerate(labels)}, []
        for place, text in enumerate(texts.tolist()):
            word = matching(text.strip(), ids)
            if word is None and (value := number(text)) is not None:
                _refuse(np.isnan(value) & (places == place), given, "Give an action.")
                raise self._needs_words(f"the number {text}", labels)
            words.append(word or text)
        return np.array([ids.get(word, len(ids)) for word in words], float)[places], words

    def _require_one_order(self, given: np.ndarray) -> None:
        """Amounts with no names must mean the same in the file's order and in the order by name."""
        if (space := self.space) and space.file_order:
            moved = np.r_[tuple(space.places[name] for name in space.file_order)]
            if (given != given[:, moved]).any():
                raise space.order_error(
                    f"{self.who} gives its actions by position", "key='actions="
                )

    def _needs_words(self, gave: str, labels: tuple[str, ...] = ()) -> InputError:
        return InputError(
            f"{self.who} gave {gave}, but the logs' actions are words, which have no order: "
            f"{listed(labels or self.actions.labels)}. Give the words, or probabilities in "
            "columns named by them (a table's header, a frame or a dictionary)."
        )

    def misshapen(self, gave: str, rows: int) -> InputError:
        count = self.actions.count
        wanted = (
            f"({rows},) actions or ({rows}, {count}) probabilities"
            if count
            else f"({rows}, {self.actions.width}) actions"
        )
        return InputError(f"{self.who} gave {gave} for {rows} observations. Return {wanted}.")


def _finite(given: np.ndarray) -> np.ndarray:
    is_numeric = given.dtype.kind in "biuf"
    values = given.astype(np.float64) if is_numeric else np.column_stack([*map(numbers, given.T)])
    _refuse(~np.isfinite(values).all(axis=1), values, "Give finite numbers.")
    return values


def _refuse(bad: np.ndarray | np.bool_, values: np.ndarray, rule: str) -> None:
    if bad.any():
        raise _BadRow(row := int(np.argmax(bad)), values[row], rule)


def _shown(action: Action) -> str:
    return f"'{action}'" if isinstance(action, str) else f"{action:.15g}"
