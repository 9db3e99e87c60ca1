"""A policy as the user names it: a path, a module's member, or the object itself."""

import os
import pkgutil
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pe_cli.policies.columns import stored_keys
from pe_cli.policies.export.reading import as_exported
from pe_cli.policies.function import running
from pe_cli.policies.log_columns import column_keys
from pe_cli.policies.network import Network
from pe_cli.policies.tables import read_table
from pe_cli.readers.options import Key
from pe_cli.system.errors import InputError, listed

FORMS = (
    "file.py:name, module:name, policy.onnx[:output], table.npy, table.csv, file.h5:group, "
    "column:NAME or a folder of pe improve"
)
PICKLES = (".pkl", ".pickle", ".joblib")


@dataclass(frozen=True)
class PolicySource:
    """A policy before the logs are read."""

    name: str
    given: Any = None  # a function, a network, a table, a fitted model or a learned policy
    columns: dict[str, Key] = field(default_factory=dict)  # or else what to read with the logs
    files: tuple[Path, ...] = ()


def policy_source(spec: Any, name: str | None = None) -> PolicySource:
    """`spec` is a function, a table, a fitted model, or a text in one of `FORMS`."""
    if not isinstance(spec, str | os.PathLike):
        return PolicySource(name or getattr(spec, "__name__", None) or "given", spec)
    text = os.path.expanduser(spec)
    name, path, (head, _, member) = name or text, Path(text), text.rpartition(":")
    network, marker, output = text.rpartition(".onnx:")
    if text.startswith("column:"):
        return PolicySource(name, columns=column_keys(text.removeprefix("column:")))
    if path.is_file():
        if path.suffix.lower() == ".onnx":
            graph = Network(path.absolute())
            return PolicySource(name, as_exported(graph) or graph, files=(path,))
        if path.suffix.lower() in (".npy", ".csv", ".tsv", ".txt"):
            return PolicySource(name, read_table(path), files=(path,))
    elif marker:  # an output's own name may hold a colon
        if (path := Path(f"{network}.onnx")).is_file():
            return PolicySource(name, Network(path.absolute(), output), files=(path,))
    elif head.lower().endswith((".h5", ".hdf5", ".npz")):
        keys = stored_keys(name, Path(head), member)
        return PolicySource(name, columns=keys, files=(Path(head),))
    elif head.endswith(".py"):
        script = _run_file(Path(head), name)
        return PolicySource(name, _member(script, member, head), files=(Path(head),))
    elif head and all(map(str.isidentifier, head.split("."))):
        return PolicySource(name, _member(_import(head, name), member, head))
    if path.suffix.lower() in PICKLES:
        raise InputError(
            f"`policy` {text} is a pickle, which can run any code, so pe never opens one. If you "
            "trust it, load it in a Python file, and give that as file.py:name."
        )
    fault = "is not a policy's form" if path.exists() else "was not found"
    raise InputError(f"`policy` {text} {fault}. Give {FORMS}.")


def _run_file(path: Path, name: str) -> Any:
    if not path.is_file():
        raise InputError(f"`policy` {path}: no such file. Check the path.")
    with _importing_from(path.absolute().parent), running(name):
        return SimpleNamespace(**runpy.run_path(str(path), run_name=f"_policy_{path.stem}"))


def _import(module: str, name: str) -> Any:
    try:
        with _importing_from(Path.cwd()), running(name):
            return pkgutil.resolve_name(f"{module}:")
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise InputError(f"`policy` {name}: there is no module {module}. Give {FORMS}.") from None


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """As for a script, its neighbours can be imported."""
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))


def _member(module: Any, member: str, where: str) -> Any:
    found = reduce(lambda owner, name: getattr(owner, name, None), member.split("."), module)
    is_table = hasattr(found, "__len__") and not isinstance(found, str)
    if not (callable(found) or is_table or hasattr(found, "predict") or hasattr(found, "reset")):
        known = (name for name, each in vars(module).items() if callable(each) and name[0] != "_")
        raise InputError(
            f"{where} has no function or table '{member}'. Its functions are: "
            f"{listed(known) or 'none'}."
        )
    return found
