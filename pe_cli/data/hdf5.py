"""Opening HDF5 files and finding things in them, with errors that say what is wrong."""

import fcntl
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import h5py
import numpy as np

from pe_cli.errors import InputError

Node: TypeAlias = "h5py.Dataset | h5py.Group"


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open for reading: never past a live writer, yet also where locks are unsupported."""
    try:
        guard = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    with guard:
        try:
            fcntl.flock(guard, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"{path} is locked by a process that is still writing it. Wait until it closes."
            ) from None
        except OSError:
            pass  # Lustre and NFS may have no locks at all.
        before = fingerprint(path)
        try:
            with h5py.File(path, "r", locking=False) as file:
                yield file
        except (OSError, RuntimeError) as error:
            raise InputError(_explain_unreadable(path, error)) from None
        require_unchanged(path, before)


def fingerprint(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def require_unchanged(path: Path, before: tuple[int, int]) -> None:
    if fingerprint(path) != before:
        raise InputError(f"{path} changed while it was being read. Wait until it is written.")


def _explain_unreadable(path: Path, error: Exception) -> str:
    if not h5py.is_hdf5(path):
        return f"{path} is not an HDF5 file. Write it with h5py, or in MATLAB with save -v7.3."
    return f"{path} is damaged or half written: {error}. Copy or write it again."


def where(node: Node) -> str:
    return f"{node.file.filename}: dataset '{node.name.lstrip('/')}'"


def child(group: h5py.Group, name: str) -> Node:
    """A member that the group lists."""
    try:
        return group[name]
    except KeyError as error:
        raise InputError(
            f"{group.file.filename}: '{name}' is damaged or links to something missing: "
            f"{error.args[0]}. Copy or write the file again."
        ) from None


def find(group: h5py.Group, path: str) -> "Node | None":
    """The node at `path`, in any letter case."""
    node = group.file if path.startswith("/") else group
    for name in filter(None, path.split("/")):
        if not isinstance(node, h5py.Group):
            return None
        if name not in node:
            name = lowercase_names(node).get(name.lower(), "")
            if not name:
                return None
        node = child(node, name)
    return node


def lowercase_names(names: Any) -> dict[str, str]:
    """Each name by its lower-case form. One that is lower case already wins."""
    return {name.lower(): name for name in sorted(map(str, names))}


def numbered(names: Any, prefix: str) -> list[str]:
    """The names `<prefix><number>`, by number rather than alphabetically."""
    pattern = re.compile(re.escape(prefix) + r"\d+")
    matches = filter(pattern.fullmatch, map(str, names))
    return sorted(matches, key=lambda name: int(name[len(prefix) :]))


def attribute(node: Node, name: str) -> Any:
    """An attribute in any letter case, with bytes as text; None if it is absent."""
    stored = lowercase_names(node.attrs).get(name.lower())
    value = None if stored is None else node.attrs[stored]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def read(dataset: h5py.Dataset, selection: Any = ()) -> np.ndarray:
    try:
        return np.asarray(dataset[selection])
    except OSError as error:
        plist = dataset.id.get_create_plist()
        for code, _, _, name in map(plist.get_filter, range(plist.get_nfilters())):
            if not h5py.h5z.filter_avail(code):
                with suppress(ImportError):
                    import hdf5plugin  # noqa: F401  (registers Blosc, Zstandard and others)
                if h5py.h5z.filter_avail(code):
                    return read(dataset, selection)
                raise InputError(
                    f"{where(dataset)} is compressed with filter {code} "
                    f"({name.decode(errors='replace')}), which h5py lacks. Install the extra "
                    "pe-cli[compression], or run: pip install hdf5plugin"
                ) from None
        raise InputError(f"{where(dataset)} is damaged: {error}. Copy it again.") from None


def to_number(value: Any, label: str) -> float:
    """One number, however it was boxed: attribute or dataset, (1, 1) array or text."""
    if isinstance(value, h5py.Dataset) and value.size == 1:
        value = read(value)
    try:
        (item,) = np.ravel(value) if isinstance(value, np.ndarray) else (value,)
        # Through its shortest decimal, so that 0.95 saved as float32 is 0.95.
        return float(str(item) if isinstance(item, np.floating) else item)
    except (TypeError, ValueError):
        raise InputError(f"{label} is {value!r}. Store it as one number.") from None


def require_format(file: h5py.File, newest: int) -> None:
    version = attribute(file, "format_version")
    label = f"{file.filename}: format_version"
    if version is not None and not (number := to_number(version, label)) <= newest:
        raise InputError(
            f"{label} is {number:g}, newer than {newest}, which this pe reads. Upgrade pe."
        )
