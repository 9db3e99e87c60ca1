"""A run's folder: who may write it, and what it holds."""

import json
import math
import time
import uuid
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from pe_cli.atomic import PARTIAL_SUFFIX, atomic_path
from pe_cli.errors import InputError
from pe_cli.locking import exclusive

FORMAT_VERSION = 1
SUMMARY, LOG, CHECKPOINT = "summary.json", "log.csv", "checkpoint.h5"
WEIGHTS, LAST_ITERATE = "weights.h5", "last_iterate.h5"
RESULTS = (SUMMARY, WEIGHTS, LAST_ITERATE)
FILES = (*RESULTS, CHECKPOINT, LOG)
LOCK, ERROR = ".lock", "error.json"


def new_folder_name(label: str) -> Path:
    return Path("runs") / f"{time.strftime('%Y%m%d-%H%M%S')}-{label}-{uuid.uuid4().hex[:8]}"


def require_free(folder: Path, may_hold_run: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out {folder} is a file. Name a folder.")
    if not may_hold_run and any((folder / name).exists() for name in FILES):
        raise InputError(
            f"{folder} already holds a run. Choose another --out, or pass --overwrite or --resume."
        )


def locked(folder: Path, wait: bool = False) -> AbstractContextManager[None]:
    """Make the folder, and keep other jobs out of it."""
    folder.mkdir(parents=True, exist_ok=True)
    return exclusive(folder / LOCK, wait)


def remove(folder: Path, names: tuple[str, ...]) -> None:
    """Remove some of a run's files, and whatever a killed job left half written."""
    for name in names:
        (folder / name).unlink(missing_ok=True)
    for name in FILES:
        for scratch in folder.glob(f".{name}.*{PARTIAL_SUFFIX}"):
            scratch.unlink()


def strict_json(value: Any) -> str:
    """JSON with null for numbers that are not finite."""

    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: finite(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return [finite(each) for each in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(finite(value), indent=2, allow_nan=False) + "\n"


def write_json(path: Path, value: Any) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(strict_json(value))


def read_json(path: Path) -> dict[str, Any] | None:
    """One of our own JSON files, or None if it does not exist."""
    try:
        stored = json.loads(path.read_bytes())
        version = stored["format_version"]
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is not pe's ({error!r}). Remove it.") from None
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format_version {version}, newer than this pe. Upgrade pe.")
    return stored
