"""What a policy is worth, from logs. Start with `evaluate`."""

import importlib
from typing import TYPE_CHECKING, Any

from pe_cli.solvers.status import Status
from pe_cli.system.errors import InputError

if TYPE_CHECKING:
    from pe_cli.api.evaluation import evaluate
    from pe_cli.api.improvement import improve
    from pe_cli.api.ranking import Ranking, rank
    from pe_cli.api.result import Result, Unreliable, Value, load

__version__ = "0.2.0"
__all__ = [
    "InputError",
    "Ranking",
    "Result",
    "Status",
    "Unreliable",
    "Value",
    "evaluate",
    "improve",
    "load",
    "rank",
]

# These are imported when first used, so that `pe --help` needs no NumPy.
_MODULES = {
    "evaluate": "evaluation",
    "improve": "improvement",
    **dict.fromkeys(("Ranking", "rank"), "ranking"),
    **dict.fromkeys(("Result", "Unreliable", "Value", "load"), "result"),
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'pe_cli' has no attribute '{name}'")
    return getattr(importlib.import_module(f"pe_cli.api.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
