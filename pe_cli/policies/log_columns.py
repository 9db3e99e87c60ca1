"""A policy that the log itself holds: a column of actions, or several of probabilities."""

from pathlib import PurePosixPath

import numpy as np

from pe_cli.data.policy import Policy
from pe_cli.data.schema import Space, folded
from pe_cli.data.transitions import Transitions
from pe_cli.policies.logged import Logged
from pe_cli.readers.columns.log import ACTION_COLUMN, POLICY_COLUMN
from pe_cli.readers.containers.nodes import plain
from pe_cli.readers.formats.names import BEHAVIOR_ROLES
from pe_cli.readers.options import Key, ReadOptions, names
from pe_cli.system.errors import InputError, listed


def column_keys(written: str) -> dict[str, Key]:
    """For the readers to carry along. `written` has the columns' names, with commas between."""
    columns = names(written)
    if not all(columns) or len(set(map(plain, columns))) < len(columns):
        raise InputError(
            f"`policy` column:{written} needs one column of actions, or several of probabilities "
            "with commas between, each named once."
        )
    prefix = POLICY_COLUMN if columns[1:] else ACTION_COLUMN
    return {f"{prefix}{column}": Key(column) for column in columns}


class InLog(Policy):
    can_act = False

    def __init__(self, name: str, keys: dict[str, Key], logged: Logged) -> None:
        self.name, self.answers, header = name, logged.answers(name), logged.episodes.header
        self.places = {key.path: header.extras[extra] for extra, key in keys.items()}
        self.has_next_states = f"next_{header.role}" in header.columns
        self.without_next_states = f"`key='next_{header.role}=none'`"
        self._require_own_columns(logged)
        if any(each.action_timing == "arriving" for each in header.conventions):
            raise InputError(
                f"Each row of {logged.episodes.name} holds the action that led to it, so it is "
                f"unclear which state the policy {name} answers in that row. Give a function."
            )
        if self.has_next_states and logged.episodes.survey.counts["gaps"]:
            raise self._no_next_row()
        # Here, since a sample of the rows may cut episodes short that the logs do not.
        for chunk in logged.episodes.chunks():
            if self.has_next_states and (chunk.ends & ~chunk.terminals).any():
                raise self._no_next_row()
            self.in_chunk(chunk, np.random.default_rng(0))
        if others := self.answers.unlogged():
            raise InputError(
                f"{self.answers.who} takes the action {listed(others)}, which was never logged, so "
                "the logs cannot show what it does. Correct those rows, or give them a logged one."
            )

    def choose(
        self, states: np.ndarray, rng: np.random.Generator, once: bool = False
    ) -> np.ndarray:
        raise InputError(f"{self.answers.who} is in the log, so it cannot act on new states.")

    def in_chunk(self, chunk: Transitions, rng: np.random.Generator) -> np.ndarray:
        apart = np.flatnonzero(chunk.successors >= chunk.n)
        apart, columns = apart[np.argsort(chunk.successors[apart])], {}
        for name, place in self.places.items():
            here, there = np.hsplit(np.asarray(chunk.extras)[:, place], 2)
            if np.isnan(there[apart]).any():
                raise InputError(
                    f"{self.answers.who} has no valid entry in '{name}' for the state at which an "
                    "episode was cut off, and the value goes on from there. Fill it in on each "
                    "episode's last row, or give a function. If the episodes truly end there, pass "
                    "`ends='terminal'`."
                )
            values = np.concatenate([here, there[apart]])
            columns[name] = values[:, 0] if values.shape[1] == 1 else values
        answer = self._answer(columns)
        return self.answers.kept_in(
            chunk, self.answers.choices(answer, len(chunk.states), lambda row: "a row")
        )

    def _answer(self, columns: dict[str, np.ndarray]) -> np.ndarray | dict[str, np.ndarray]:
        actions, headings = self.answers.actions, self.answers.headings
        if (joint := headings.space.columns) and (answer := _by_part(columns, joint)):
            return answer
        if len(columns) == 1:
            (values,) = columns.values()
            if actions.count and values.ndim == 1 and (fractions := values[values % 1 > 0]).size:
                raise InputError(
                    f"{self.answers.who} holds {fractions[0]:g}, but the logs' actions are whole "
                    "numbers. For probabilities, name a column for each action, as in "
                    "column:p_0,p_1. For amounts, pass `action_type='continuous'`."
                )
            return np.array(actions.labels)[values.astype(int)] if actions.labels else values
        answer = {self._amount_in(name): values for name, values in columns.items()}
        chosen, is_headed = headings.chosen(answer)
        if len(chosen) < len(columns) or (actions.count and not is_headed):
            raise InputError(
                f"{self.answers.who} has the columns {listed(columns)}, and it is unclear what "
                "each stands for. Put the name of one of the logs' actions in each one's name."
            )
        return answer

    def _amount_in(self, column: str) -> str:
        """The logs' own dose has taken that name, so the policy's is called new_dose or so."""
        parts = () if self.answers.actions.count else self.answers.headings.space.parts
        mentioned = [part for part in parts if f"_{folded(part)}_" in f"_{folded(column)}_"]
        return mentioned[0] if len(mentioned) == 1 else column

    def _require_own_columns(self, logged: Logged) -> None:
        """A pattern, such as obs_* or action_prob_*, may have given one of them another role."""
        options, header = logged.settings, logged.episodes.header
        assert isinstance(options, ReadOptions)
        stated = {role: names(key.path) for role, key in options.named_keys().items()}
        stated["observations"] = (*stated.get("observations", ()), *(options.obs_keys or ()))
        for role in ("observations", *BEHAVIOR_ROLES):
            guessed = {*map(_leaf, self.places)} - {*map(_leaf, stated.get(role, ()))}
            columns = header.columns.get(role, [])
            if shared := [each for each in columns if _leaf(each) in guessed]:
                setting = "obs_keys='" if role == "observations" else f"key='{role}="
                others = ",".join(each for each in columns if each not in shared)
                instead = f"`{setting}{others or ('…' if role == 'observations' else 'none')}'`"
                raise InputError(
                    f"{self.answers.who} is in {listed(shared)}, which by its name would also be "
                    f"read as {role}. Pass {instead} if it is only the policy, or "
                    f"`{setting}{','.join(columns)}'` if it is both."
                )

    def _no_next_row(self) -> InputError:
        return InputError(
            f"{self.answers.who} gives no action for a next state that has no row of its own, as "
            f"where an episode is cut off. Give a function, or pass {self.without_next_states} to "
            "use each such episode's last row only as the state that it reached."
        )


def _by_part(columns: dict[str, np.ndarray], joint: Space) -> dict[str, np.ndarray] | None:
    """For an action in several columns, if each of the policy's mentions one, as new_dose does."""
    if len(columns) == 1 and (values := next(iter(columns.values()))).ndim == 2:
        is_whole = values.shape[1] == len(joint.names) and not (values % 1).any()
        return dict(zip(joint.names, values.T, strict=True)) if is_whole else None
    found = {}
    for part in joint.dimensions:
        own = [
            each
            for name, each in columns.items()
            if f"_{folded(part.name)}_" in f"_{folded(name)}_"
        ]
        if len(own) != 1 or len(columns) != len(joint.names):
            return None
        found[part.name] = np.array(part.labels)[own[0].astype(int)] if part.labels else own[0]
    return found


def _leaf(path: str) -> str:
    return plain(PurePosixPath(path).name)
