"""d3rlpy 2: datasets named `<column>_<episode>`, and one `terminated` flag an episode."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import h5py
import numpy as np

from pe_cli.data import hdf5
from pe_cli.data.columns import Flags
from pe_cli.data.source import Source
from pe_cli.data.table import Derived, Table
from pe_cli.errors import InputError


def recognise(file: h5py.File) -> str | None:
    return "d3rlpy 2" if "columns" in file and "num_episodes" in file else None


def tables(source: Source) -> Iterator[Table]:
    file = source.file
    episodes = hdf5.to_number(file["num_episodes"], hdf5.where(file["num_episodes"]))
    for episode in range(int(episodes)):
        locate = partial(_locate, episode)
        found = {name: locate(file, name) for name in ("observations", "rewards", "terminated")}
        for name, node in found.items():
            if node is None:
                raise InputError(
                    f"{file.filename} has no dataset '{name}_{episode}'. Dump it again."
                )
        terminated = Flags(found.pop("terminated"))
        table = source.table(found, locate)
        terminals = np.zeros(table.stop, bool)
        terminals[-1:] = terminated.read(0, 1)
        yield replace(table, terminals=table.terminals or Derived(terminals, terminated.label))


def _locate(
    episode: int, file: h5py.Group, column: str
) -> "hdf5.Node | dict[str, hdf5.Node] | None":
    """A tuple's parts are `<column>_<episode>_<part>`."""
    name = f"{column}_{episode}"
    if name in file:
        return hdf5.child(file, name)
    parts: dict[str, hdf5.Node] = {}
    while (part := f"{name}_{len(parts)}") in file:
        parts[f"_index_{len(parts)}"] = hdf5.child(file, part)
    return parts or None
