"""Seeded test problems. Each is a function of its options that returns a `Generated`."""

import importlib
import inspect
from typing import TYPE_CHECKING, Any

from pe_cli.system.errors import InputError

if TYPE_CHECKING:
    from pe_cli.generators.generated import Generated

PROBLEMS = ("mountain-car", "boyan", "random-mdp", "baird", "chain-walk", "pendulum")


def generate(problem: str, **options: Any) -> "Generated":
    """An option of None is left out."""
    name = problem.replace("-", "_")
    generator = getattr(importlib.import_module(f"pe_cli.generators.{name}"), name)
    given = {option: value for option, value in options.items() if value is not None}
    known = inspect.signature(generator).parameters
    for option in given.keys() - known.keys():
        takes = ", ".join(f"`{each}`" for each in known)
        raise InputError(f"{problem} has no `{option}`. It takes {takes}.")
    return generator(**given)
