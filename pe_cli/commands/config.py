"""TOML files whose keys are a command's flags."""

import difflib
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from pe_cli.system.errors import InputError


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8, which TOML requires. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def normal_keys(table: dict[str, Any], known: Iterable[str], where: str) -> dict[str, Any]:
    """The table with each key in lower case and with hyphens. An unknown key is an error."""
    known, normal = list(known), {}
    for written, value in table.items():
        key = written.strip().lstrip("-").lower().replace("_", "-")
        if key not in known:
            close = difflib.get_close_matches(key, known, 1)
            hint = f"Did you mean '{close[0]}'?" if close else f"The keys are: {', '.join(known)}."
            raise InputError(f"{where}: unknown key '{written}'. {hint}")
        if key in normal:
            raise InputError(f"{where}: '{key}' is given twice. Remove one.")
        normal[key] = value
    return normal


def options_by_key(
    command: click.Command, leave_out: Iterable[str] = ()
) -> dict[str, click.Option]:
    options = (each for each in command.params if isinstance(each, click.Option))
    keyed = {option.opts[0].lstrip("-"): option for option in options}
    return {key: option for key, option in keyed.items() if key not in ("config", *leave_out)}


def takes_list(option: click.Option) -> bool:
    return option.multiple or getattr(option.type, "takes_list", False)


def convert(option: click.Option, value: Any, where: str) -> Any:
    """A TOML value as the flag would have given it, under the same checks."""
    key = option.opts[0].lstrip("-")
    if option.multiple and isinstance(value, dict):
        value = [f"{role}={path}" for role, path in value.items()]
    if isinstance(value, dict) or (isinstance(value, list) and not takes_list(option)):
        raise InputError(f"{where}: '{key}' takes one value. For several, use pe sweep.")
    # Through text, so that neither true nor 2.5 passes for a whole number.
    texts = [str(item) for item in value] if isinstance(value, list) else [str(value)]
    try:
        if option.multiple:
            return tuple(option.type.convert(text, None, None) for text in texts)
        return option.type.convert(texts if isinstance(value, list) else texts[0], None, None)
    except click.BadParameter as error:
        raise InputError(f"{where}: '{key}': {error.message}") from None


def read_flags(path: Path, command: click.Command) -> dict[str, Any]:
    """A config file's values, by the names that the command's function takes."""
    options = options_by_key(command)
    table = normal_keys(read_toml(path), options, str(path))
    return {str(options[key].name): convert(options[key], table[key], str(path)) for key in table}
