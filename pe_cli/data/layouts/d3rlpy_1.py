"""d3rlpy 1.1 and older: flat like D4RL, with `episode_terminals` set at every episode's end."""

from collections.abc import Iterator
from dataclasses import replace

import h5py
import numpy as np

from pe_cli.data import hdf5
from pe_cli.data.columns import Column, Shifted
from pe_cli.data.source import Source
from pe_cli.data.table import Table


def recognise(file: h5py.File) -> str | None:
    if _is_shifted(file):
        return "d3rlpy 1.0"
    return "d3rlpy 1.1" if "episode_terminals" in file else None


def tables(source: Source) -> Iterator[Table]:
    found = source.by_name(source.file)
    if "episode_terminals" in source.file:
        found["timeouts"] = hdf5.child(source.file, "episode_terminals")
    if not _is_shifted(source.file):
        yield source.table(found)
        return
    # Up to 1.0 a step's outcome is on the next row, so an episode's last row is only a state.
    table = source.table(found, with_flags=True)
    ends = np.logical_or(*table.flags(0, table.stop))
    ends[-1:] = True
    table = replace(
        table, rewards=_late(table.rewards), terminals=_late(table.terminals), timeouts=None
    )
    start = 0
    for end in np.flatnonzero(ends).tolist():
        yield replace(table, start=start, stop=end)
        start = end + 1


def _is_shifted(file: h5py.File) -> bool:
    return "discrete_action" in file and "version" not in file


def _late(column: Column | None) -> Column | None:
    return column and Shifted(column, 1, column.rows - 1)
