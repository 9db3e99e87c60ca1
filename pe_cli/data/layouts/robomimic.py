"""robomimic: a group a demonstration, with `obs/<key>` and an ambiguous `dones`."""

from collections.abc import Iterator

import h5py

from pe_cli.data import hdf5
from pe_cli.data.source import Source, inside
from pe_cli.data.table import Table


def recognise(file: h5py.File) -> str | None:
    data = file.get("data")
    return "robomimic" if isinstance(data, h5py.Group) and hdf5.numbered(data, "demo_") else None


def tables(source: Source) -> Iterator[Table]:
    data = source.file["data"]
    for name in hdf5.numbered(data, "demo_"):
        yield source.table(source.by_name(hdf5.child(data, name)), inside(f"data/{name}"))
