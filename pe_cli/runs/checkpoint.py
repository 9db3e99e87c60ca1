"""checkpoint.h5: a tree of arrays and numbers, with a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from pe_cli.atomic import atomic_hdf5
from pe_cli.data import hdf5
from pe_cli.errors import InputError
from pe_cli.runs.folder import FORMAT_VERSION


def write_checkpoint(path: Path, state: dict[str, Any]) -> None:
    arrays: list[np.ndarray] = []

    def set_aside(value: np.ndarray | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        arrays.append(np.ascontiguousarray(value))
        return {"array": len(arrays) - 1}

    text = json.dumps(state, default=set_aside).encode()
    with atomic_hdf5(path) as file:
        file.attrs.update(format_version=FORMAT_VERSION, checksum=_checksum(text, arrays))
        file["state"] = np.frombuffer(text, np.uint8)
        for number, array in enumerate(arrays):
            file[f"array_{number}"] = array


def read_checkpoint(path: Path) -> dict[str, Any] | None:
    if not path.exists():
        return None
    damaged = InputError(f"{path} is damaged. Remove it, or pass --overwrite, to start afresh.")
    with hdf5.open_hdf5(path) as file:
        hdf5.require_format(file, FORMAT_VERSION)
        try:
            text = hdf5.read(file["state"]).tobytes()
            arrays = [hdf5.read(file[name]) for name in hdf5.numbered(file, "array_")]
            if file.attrs["checksum"] != _checksum(text, arrays):
                raise damaged
        except KeyError:
            raise damaged from None
    return json.loads(
        text, object_hook=lambda node: arrays[node["array"]] if "array" in node else node
    )


def _checksum(text: bytes, arrays: list[np.ndarray]) -> str:
    digest = hashlib.sha256(text)
    for array in arrays:
        digest.update(array.ravel().data)
    return digest.hexdigest()
