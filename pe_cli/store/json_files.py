"""pe's JSON files."""

import json
import math
from pathlib import Path
from typing import Any

from pe_cli.system.errors import InputError
from pe_cli.system.files import atomic_path

FORMAT_VERSION = 1


def plain_values(value: Any) -> Any:
    """As JSON would give it back, with None for numbers that are not finite."""
    if isinstance(value, dict):
        return {key: plain_values(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain_values(each) for each in value]
    if isinstance(value, str | Path):
        return str(value)
    value = value.tolist() if hasattr(value, "tolist") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def strict_json(value: Any) -> str:
    return json.dumps(plain_values(value), indent=2, allow_nan=False) + "\n"


def write_json(path: Path, value: dict[str, Any]) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(strict_json(value | {"format_version": FORMAT_VERSION}))


def read_json(path: Path, *keys: str) -> dict[str, Any] | None:
    """One of our own files, which has all of `keys`, or None if it does not exist."""
    try:
        stored = json.loads(path.read_bytes())
        version = float(stored["format_version"])
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} has format_version {version:g}, newer than this pe. Upgrade pe."
            )
        for key in keys:
            stored[key]
    except (FileNotFoundError, NotADirectoryError):
        return None
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, IsADirectoryError) as error:
        raise InputError(f"{path} is damaged, or is not pe's ({error!r}). Move it away.") from None
    return stored
