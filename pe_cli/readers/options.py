"""What the user says about the data."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from pe_cli.data.convention import Convention
from pe_cli.system.errors import InputError
from pe_cli.system.rules import COUNT, OneOf, Settings, Several, setting, switch, text

STATE_ROLES = ("features", "feature_indices", "observations")
RATIO_ROLES = (
    *("ratios", "target_probs", "target_log_probs"),
    *("behavior_probs", "behavior_log_probs", "treatment_probs"),
)
SIGN_ROLES = (
    *("terminals", "timeouts", "dones", "not_dones", "is_first", "is_last", "step_type"),
    *("episode", "step", "env", "valid", "lengths"),
)
ANNOTATION_ROLES = ("weights", "cluster", "censored")
ROLE_SYNONYMS = {"sample_weight": "weights"}
ROW_ROLES = (
    *STATE_ROLES,
    *(f"next_{role}" for role in STATE_ROLES),
    *("actions", "rewards", "final_reward"),
    *SIGN_ROLES,
    *RATIO_ROLES,
    *ANNOTATION_ROLES,
    "available",
)
FILE_ROLES = (
    *(f"reference/{role}" for role in (*STATE_ROLES, "values")),
    "initial_theta",
    "gamma",
    "n_features",
)
# As a key's path: the data has nothing in this role, whatever its names suggest.
ABSENT = "none"
# A column's name may hold a colon too, so FILE:PATH needs a FILE that is plainly one.
FILE_AND_PATH = re.compile(r"(.+\.(?:h5|hdf5?|mat|npz|parquet|[ct]sv|jsonl?|gz)):(.+)", re.I)


@dataclass(frozen=True)
class Key:
    """Where the user says that a role is stored."""

    path: str
    file: Path | None = None


def _key(place: str) -> Key:
    match = FILE_AND_PATH.fullmatch(place)
    file, path = match.groups() if match else place.rpartition(":")[::2]
    file = os.path.expanduser(file)
    return Key(path, Path(file)) if match or os.path.isfile(file) else Key(place)


def key_texts(value: Any) -> tuple[str, ...]:
    """From texts of the form ROLE=PATH, or from a mapping."""
    if isinstance(value, Mapping):
        value = [
            f"{role}={','.join(Several(text)(ABSENT if place is None else place))}"
            for role, place in value.items()
        ]
    return Several(text)(value)


def names(value: Any) -> tuple[str, ...]:
    pieces = value.split(",") if isinstance(value, str) else Several(text)(value)
    return tuple(piece.strip() for piece in pieces)


def metric_texts(value: Any) -> tuple[str, ...]:
    """From texts of the form COLUMN[:min], or from a mapping of columns to "min" or "max"."""
    if isinstance(value, Mapping):
        value = [f"{column}:{OneOf('min', 'max')(goal)}" for column, goal in value.items()]
    return column_names(value)


def column_names(value: Any) -> tuple[str, ...]:
    found = tuple(dict.fromkeys(name.strip() for name in Several(text)(value)))
    if not all(found):
        raise ValueError("the name of a column")
    return found


@dataclass(frozen=True)
class ReadOptions(Settings):
    key: tuple[str, ...] = setting((), key_texts)
    obs_keys: tuple[str, ...] | None = setting(None, names)
    metric: tuple[str, ...] = setting((), metric_texts)
    by: tuple[str, ...] = setting((), column_names)
    row_axis: str | None = setting(None, OneOf("first", "last"))
    decimal: str | None = setting(None, OneOf("point", "comma"))
    time_format: str | None = setting(None, text)
    time_limit: int | None = setting(None, COUNT)
    ends: str | None = setting(None, OneOf("terminal", "timeout"))
    envs: int | None = setting(None, COUNT)
    autoreset: str | None = setting(None, OneOf("next-step", "same-step", "none"))
    reward_timing: str | None = setting(None, OneOf("leaving", "arriving"))
    action_timing: str | None = setting(None, OneOf("leaving", "arriving"))
    episode_ids: str | None = setting(None, OneOf("unique", "reused"))
    late_starts: str | None = setting(None, OneOf("start", "midway"))
    padding: str | None = setting(None, OneOf("zeros", "none"))
    shuffled: bool = setting(False, switch)
    one_step: bool = setting(False, switch)
    drop_after_terminal: bool | None = setting(None, switch)
    chunk_rows: int | None = setting(None, COUNT)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.named_keys()
        self.metric_goals()
        needs_sequences = {
            "ends='timeout'": self.ends == "timeout",
            "reward_timing='arriving'": self.reward_timing == "arriving",
            "action_timing='arriving'": self.action_timing == "arriving",
            f"autoreset='{self.autoreset}'": self.autoreset in ("next-step", "same-step"),
            "time_limit": self.time_limit,
            "drop_after_terminal": self.drop_after_terminal,
        }
        for name in filter(needs_sequences.get, needs_sequences) if self.one_step else ():
            raise InputError(f"With `one_step` each row is a whole episode, so drop `{name}`.")

    def convention(self, of_format: Convention) -> Convention:
        """What the format states, overruled by what the user does."""
        given = {each.name: getattr(self, each.name, None) for each in fields(Convention)}
        given |= {"shuffled": self.shuffled or None, "one_step": self.one_step or None}
        # An episode that has its outcome is over.
        if self.one_step or "final_reward" in self.named_keys():
            given["ends"] = self.ends or "terminal"
        return replace(
            of_format, **{name: each for name, each in given.items() if each is not None}
        )

    def named_keys(self) -> dict[str, Key]:
        keys: dict[str, Key] = {}
        for written in self.key:
            role, _, place = written.partition("=")
            role = ROLE_SYNONYMS.get(role := role.strip().lower(), role)
            if role not in ROW_ROLES + FILE_ROLES or not place:
                roles = ", ".join(ROW_ROLES + FILE_ROLES)
                raise InputError(f"`key={written!r}`: write ROLE=PATH, with ROLE one of {roles}.")
            if role in keys:
                raise InputError(f"`key` names {role} twice. Give each role once.")
            keys[role] = _key(place)
        return keys

    @property
    def has_losses(self) -> bool:
        key = self.named_keys().get("censored")
        return bool(key and key.path.lower() != ABSENT)

    def metric_goals(self) -> dict[str, bool]:
        """For each metric's column, whether lower is better."""
        goals: dict[str, bool] = {}
        for written in self.metric:
            column, _, goal = (piece.strip() for piece in written.rpartition(":"))
            if not column or goal.lower() not in ("min", "max"):
                column, goal = written, "max"
            if goals.setdefault(column, goal.lower() == "min") != (goal.lower() == "min"):
                raise InputError(f"`metric` names {column} both with :min and without. Give one.")
        return goals

    def keys_from(self, directory: Path) -> tuple[str, ...]:
        """`key` with absolute paths, for a process that has another working directory."""
        return tuple(
            f"{role}={directory / key.file}:{key.path}" if key.file else f"{role}={key.path}"
            for role, key in self.named_keys().items()
        )
