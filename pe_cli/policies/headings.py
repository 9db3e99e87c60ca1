"""Which columns of a policy's table, or of a frame that it returns, say what."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from string import ascii_lowercase

import numpy as np

from pe_cli.data.schema import Space, folded, matching
from pe_cli.policies.frames import Columns, holds_numbers, number, numbers
from pe_cli.system.errors import InputError, listed

STATE_NAMES = ("state", "states", "s", "obs", "observation", "observations", "state_id")
ACTION_NAMES = ("action", "actions", "act", "best_action", "policy", "action_id")
CHANCE_NAMES = ("probability", "proba", "probs", "prob", "chance", "pi", "p")
INDEX = re.compile(r"index|unnamed: \d+", re.IGNORECASE)
# What may stand round an action in a heading, as in p_0, action 1, a2 or P(low).
PREFIXES = "|".join([*CHANCE_NAMES, "action", "act", "arm", "a"])
HEADING = re.compile(
    rf"(?:(?:{PREFIXES})(?:[\s_.:=(\[|]+|(?=\d))){{1,2}}(?P<action>.+?)[)\]]?", re.IGNORECASE
)
# Polars and R number unnamed columns after these.
MADE_UP = re.compile(r"(?:column_|V|X)(\d+)")
# Words that suggest a number for their action, whatever column they stand in.
ACTION_0 = re.compile(
    r"\b(no|none|not|nothing|noop|false|off|zero|control|placebo|baseline|untreated|holdout)\b"
)
NOT_ACTION_0 = re.compile(r"\b(yes|true|on|one|treat\w*|active|drug|test|variant|high)\b")
SCALES = (
    ("low", "medium", "high"),
    ("small", "medium", "large"),
    ("one", "two", "three", "four"),
    ("first", "second", "third", "fourth"),
    tuple(ascii_lowercase),
)
TOLERANCE = 1e-3  # of the sum of a row's probabilities


@dataclass(frozen=True)
class Headings:
    who: str
    space: Space  # of the logged actions
    count: int  # of discrete actions, or 0
    logged: tuple[float, ...]  # those that some row took
    logged_names: tuple[str, ...] = ()  # of the columns that hold the logs' actions

    @cached_property
    def labels(self) -> dict[str, None]:
        return dict.fromkeys(self.space.dimensions[0].labels if self.count else ())

    def action(self, heading: str) -> str | float | None:
        """The action whose probability stands under this heading, if it names one."""
        inner = HEADING.fullmatch(heading)
        for text in (heading, *([inner["action"]] if inner else [])):
            if self.labels:
                if label := matching(text, self.labels):
                    return label
            elif (value := number(text)) is not None and value % 1 == 0:
                return value
        return None

    def names_the_action(self, heading: str) -> bool:
        own = [folded(name) for name in (*self.space.parts, *self.logged_names) if name]
        return folded(heading) in (*ACTION_NAMES, *own) and heading not in self.labels

    def says_chance(self, heading: str) -> bool:
        """As p_1 does. A column headed 1 or action_1 may have been meant to hold actions."""
        prefix = re.split(r"[\W_\d]", heading.lower())[0]
        return prefix in CHANCE_NAMES and not matching(heading, self.labels)

    def chosen(self, columns: Columns, is_ordered: bool = False) -> tuple[Columns, bool]:
        """The columns that hold the answer, without any notes, and whether they are read by their
        headings. `is_ordered` is for a table, whose author has put the columns in their order."""
        if not self.count:
            return self._amounts(columns)
        for names in (joint.names, joint.parts) if (joint := self.space.columns) else ():
            if all(sources := [matching(name, columns) for name in names]):
                return {name: columns[name] for name in filter(None, sources)}, False
        actions = [name for name in columns if self.names_the_action(name)]
        headed = {name: each for name, each in columns.items() if self.action(name) is not None}
        if headed and not actions:
            return self._with_other_actions(headed, columns), True
        if len(headed) > 1 or any(self.labels or self.says_chance(name) for name in headed):
            self._require_agreement(actions[0], columns[actions[0]], headed)
        actions = actions or [name for name in columns if self._holds_labels(columns[name])]
        if len(actions) > 1:
            raise InputError(
                f"{self.who} has actions in {listed(actions)}. Keep one, and name it 'action'."
            )
        if actions:
            return {actions[0]: columns[actions[0]]}, False
        return self._by_wording(_without_notes(columns), is_ordered)

    def _by_wording(self, columns: Columns, is_ordered: bool) -> tuple[Columns, bool]:
        """Where no heading is plainly an action. The result's are, or else only give an order."""
        places = {name: int(found[1]) for name in columns if (found := MADE_UP.fullmatch(name))}
        if len(places) > 1 or len(places) == len(columns):
            return {name: columns[name] for name in sorted(places, key=places.__getitem__)}, False
        mentions = {
            name: action
            for name, column in columns.items()
            if (action := self._mentioned(name)) is not None and _could_be_chances(column)
        }
        is_logged = any(self.labels or each in self.logged for each in mentions.values())
        if is_logged and len(set(mentions.values())) == len(mentions) > 1:
            return {f"p_{action}": columns[name] for name, action in mentions.items()}, True
        if self.labels:
            return columns, False  # which is refused for its lack of words
        if len(columns) == 1:
            ((name, column),) = columns.items()
            is_chance = is_logged or (mentions and (numbers(column) == 1).all())
            if not is_chance and not ACTION_0.fullmatch(name.lower()):
                return columns, False
        elif is_ordered and len(columns) in (self.count, len(self.logged)) and _fit_order(columns):
            return {f"column_{at}": each for at, each in enumerate(columns.values())}, False
        heads = listed(f"p_{each:g}" for each in self.logged)
        raise InputError(
            f"{self.who} has {listed(columns)}, and the logs' actions are numbers, so it is "
            f"unclear what stands for which action. Name columns of probabilities {heads}, or name "
            "a column of actions 'action'."
        )

    def _mentioned(self, heading: str) -> str | float | None:
        """The one action that stands among other words, as in dose_2, treat (1) or low share."""
        if self.labels:
            words = "|".join(map(re.escape, sorted(self.labels, key=len, reverse=True)))
            found = re.findall(rf"(?<![a-z])({words})(?![a-z])", heading, re.IGNORECASE)
        else:  # in dose-2 the hyphen is no minus, unless the logs have negative actions
            sign = "-?" if self.logged[0] < 0 else r"(?:(?<![a-zA-Z])-)?"
            found = re.findall(rf"{sign}\d+(?:\.\d+)?", heading.replace("\N{MINUS SIGN}", "-"))
        return self.action(found[0]) if len(found) == 1 else None

    def _amounts(self, columns: Columns) -> tuple[Columns, bool]:
        for names in (self.space.names, list(self.space.parts)):
            sources = [matching(name, columns) for name in names]
            if all(sources):
                return {name: columns[name] for name in filter(None, sources)}, True
            if any(sources):
                raise self._other_amounts(columns, names)
        if actions := [name for name in columns if self.names_the_action(name)]:
            return {name: columns[name] for name in actions}, False
        columns = _without_notes(columns)
        places = {name: self.action(name) for name in columns}
        if all(isinstance(place, float) for place in places.values()):
            return {n: columns[n] for n in sorted(columns, key=lambda n: places[n] or 0)}, False
        are_worded = not re.search(r"\d", "".join([*self.space.parts, *columns]))
        if are_worded and len(self.space.parts) > 1 < len(columns):
            raise self._other_amounts(columns, self.space.parts)
        return columns, False

    def _other_amounts(self, columns: Columns, names: Iterable[str]) -> InputError:
        return InputError(
            f"{self.who} has the columns {listed(columns)}, but the logs' actions are "
            f"{listed(names)}. Give each of those."
        )

    def _with_other_actions(self, headed: Columns, columns: Columns) -> Columns:
        """Where the known actions leave some probability over, other words are actions too."""
        if not self.labels or not all(map(holds_numbers, headed.values())):
            return headed
        totals = np.nansum([numbers(each) for each in headed.values()], axis=0)
        if (totals > 1 - TOLERANCE).all():
            return headed
        return headed | {name: each for name, each in columns.items() if _could_be_chances(each)}

    def _require_agreement(self, name: str, actions: np.ndarray, headed: Columns) -> None:
        own = [self.action(text) for text in actions.astype(str).tolist()]
        for heading, chances in headed.items():
            is_taken = np.array(own, object) == self.action(heading)
            if (abs(np.nan_to_num(numbers(chances)) - is_taken) > TOLERANCE).any():
                raise InputError(
                    f"{self.who} has both '{name}' and the probabilities {listed(headed)}, which "
                    "are two different policies. Keep one of them."
                )

    def _holds_labels(self, column: np.ndarray) -> bool:
        if not self.labels or column.dtype.kind in "biuf":
            return False
        return any(matching(text, self.labels) for text in set(column.astype(str).tolist()))


def column_for(part: str, names: Iterable[str]) -> str | None:
    """The heading that names a part of the observation. The logs' obs_size may be size."""
    stem, _, rest = part.partition("_")
    has_stem = rest and stem in STATE_NAMES
    return matching(part, names) or (matching(rest, names) if has_stem else None)


def _fit_order(headings: Iterable[str]) -> bool:
    """Whether nothing in them speaks against being the actions from the first on."""
    first, *others = texts = [re.sub(r"[\W_]+", " ", each.lower()) for each in headings]
    if NOT_ACTION_0.search(first) and not ACTION_0.search(first):
        return False
    if any(map(ACTION_0.search, others)) or re.search(r"\d", "".join(texts)):
        return False
    shared = set.intersection(*(set(text.split()) for text in texts))
    words = [word for text in texts for word in text.split() if word not in shared]
    ranks = ([scale.index(word) for word in words if word in scale] for scale in SCALES)
    return all(each == sorted(each) for each in ranks)


def _could_be_chances(column: np.ndarray) -> bool:
    return holds_numbers(column) and not (numbers(column) > 1).any()


def _without_notes(columns: Columns) -> Columns:
    return {name: each for name, each in columns.items() if holds_numbers(each)} or columns
