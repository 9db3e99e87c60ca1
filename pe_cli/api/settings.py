"""Every setting of one run. Importing this imports nothing heavy."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from pe_cli.api.keywords import Keywords, RankKeywords
from pe_cli.estimators.settings import ModelSettings
from pe_cli.policies.settings import PolicySettings
from pe_cli.readers.options import SIGN_ROLES, STATE_ROLES, ReadOptions
from pe_cli.solvers.settings import TOLERANCE_SETTINGS, SolverSettings
from pe_cli.system.errors import InputError
from pe_cli.system.rules import Number, Whole, path, setting, text

# These say which model to fit, and how. An algorithm refuses those that it does not take.
FIXED_MODEL_SETTINGS = (
    "features",
    "low",
    "high",
    "lam",
    "reg",
    "algo",
    "epochs",
    *TOLERANCE_SETTINGS,
)


def start_weights(value: Any) -> Any:
    """A path as one. Numbers are checked when they are used."""
    return path(value) if isinstance(value, str | os.PathLike) else value


def as_given(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class RunSettings(SolverSettings, ModelSettings, PolicySettings, ReadOptions):
    policy: Any = setting(None, as_given)
    init: Any = setting(None, start_weights)
    threads: int | None = setting(None, Whole(1, 4096))
    scheduler: str | None = setting(None, text)
    checkpoint_seconds: float = setting(60.0, Number(0))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reg and "reg" not in self.algorithm.takes:
            raise self.cannot_honour("reg")
        if self.horizon and (self.lam or self.reg or not self.is_direct):
            raise InputError(
                "With a `horizon` there is no fixed point to iterate to: the values are built up "
                "step by step from lstd's moments. Drop `algo`, `lam`, `reg` and `log_every`."
            )

    def refuse(self, names: Iterable[str], message: str) -> None:
        """Those that differ from their defaults. The message has a place for the name."""
        for name in sorted(names):
            value, default = getattr(self, name), getattr(type(self), name)
            if value is not None and (default is None or value != default):
                raise InputError(message.format(name))

    @property
    def keys_to_remember(self) -> dict[str, str]:
        """The paths that new states are looked for at, by role."""
        keys, roles = (
            self.named_keys().items(),
            (*STATE_ROLES, "rewards", "available", *SIGN_ROLES),
        )
        return {role: key.path for role, key in keys if role in roles and not key.file}

    def plain(self) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        values["lambda"] = values.pop("lam")
        values["policy"] = self.policy if isinstance(self.policy, str | Path | None) else "given"
        return values | {"init": self.init if isinstance(self.init, Path | None) else "given"}


@dataclass(frozen=True)
class RankSettings(RunSettings):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.refuse(
            Keywords.__optional_keys__ - RankKeywords.__optional_keys__,
            "A ranking takes no `{}`. Drop it.",
        )
        if not self.features:
            self.refuse(
                ("low", "high"), "In a ranking, `{}` bounds `features`. Name some, or drop it."
            )
