"""What the user says about the data."""

import glob
import os
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

from pe_cli.errors import InputError

STATE_ROLES = ("features", "feature_indices", "observations")
RATIO_ROLES = ("ratios", "target_probs", "target_log_probs", "behavior_probs", "behavior_log_probs")
STEP_ROLES = ("rewards", "terminals", "timeouts", *RATIO_ROLES)
ROW_ROLES = (*STATE_ROLES, *(f"next_{role}" for role in STATE_ROLES), *STEP_ROLES, "actions")
FILE_ROLES = (
    *(f"reference/{role}" for role in (*STATE_ROLES, "values")),
    "initial_theta",
    "gamma",
    "n_features",
)


@dataclass(frozen=True)
class Key:
    """Where `--key` says that a role is stored."""

    path: str
    file: Path | None = None


@dataclass(frozen=True)
class DataOptions:
    """One field for each flag that says how to read the data, under the flag's name."""

    data: tuple[str, ...]
    key: tuple[str, ...] = ()
    obs_keys: tuple[str, ...] | None = None
    row_axis: str | None = None
    drop_after_terminal: bool = False
    features: str | None = None
    low: tuple[float, ...] | None = None
    high: tuple[float, ...] | None = None
    chunk_rows: int | None = None

    @classmethod
    def from_flags(cls, flags: dict[str, Any]) -> Self:
        """From those of the flags that are its fields."""
        return cls(**{each.name: flags[each.name] for each in fields(cls) if each.name in flags})

    @property
    def name(self) -> str:
        return " ".join(self.data[:3]) + " …" * (len(self.data) > 3)

    def files(self) -> list[Path]:
        """The HDF5 files that `data` names, each glob's matches sorted."""
        files: dict[Path, Path] = {}
        for pattern in map(os.path.expanduser, self.data):
            matches = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
            if not matches:
                raise InputError(f"{pattern}: no such file. Check the path given as the data.")
            for file in map(_dataset_file, sorted(matches)):
                if file.resolve() in files:
                    raise InputError(f"{file} is given twice. Name each file once.")
                files[file.resolve()] = file
        return list(files.values())

    def anchored(self, directory: Path | None = None) -> Self:
        """With absolute paths, for a process that has another working directory."""
        base = directory or Path.cwd()
        data = []
        for pattern in map(os.path.expanduser, self.data):
            is_plain = (base / pattern).exists() or not glob.has_magic(pattern)
            data.append(os.path.join(base if is_plain else glob.escape(str(base)), pattern))
        keys = [
            f"{role}={base / key.file}:{key.path}" if key.file else f"{role}={key.path}"
            for role, key in self.named_keys().items()
        ]
        return replace(self, data=tuple(data), key=tuple(keys))

    def named_keys(self) -> dict[str, Key]:
        keys: dict[str, Key] = {}
        for text in self.key:
            role, _, place = text.partition("=")
            role = role.strip().lower()
            if role not in ROW_ROLES + FILE_ROLES or not place:
                roles = ", ".join(ROW_ROLES + FILE_ROLES)
                raise InputError(f"--key {text}: write ROLE=PATH, with ROLE one of {roles}.")
            if role in keys:
                raise InputError(f"--key names {role} twice. Give each role once.")
            file, _, path = place.rpartition(":")
            keys[role] = Key(path, Path(file).expanduser() if file else None)
        return keys


def _dataset_file(name: str) -> Path:
    """A file as it is; a Minari dataset's folder stands for the file inside."""
    path = Path(name)
    if not path.is_dir():
        return path
    for inside in (path / "main_data.hdf5", path / "data" / "main_data.hdf5"):
        if inside.exists():
            return inside
    raise InputError(
        f"{path} is a folder with no Minari main_data.hdf5. "
        f"Name an HDF5 file, or several with a quoted glob such as '{path}/*.h5'."
    )
