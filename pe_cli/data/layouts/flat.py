"""One dataset a role at the root: pe's own format, D4RL, MATLAB and Julia."""

from collections.abc import Iterator

import h5py

from pe_cli.data import hdf5
from pe_cli.data.source import Source
from pe_cli.data.table import Table


def recognise(file: h5py.File) -> str | None:
    if "rewards" in file and "MATLAB_class" in hdf5.child(file, "rewards").attrs:
        return "matlab"
    names = hdf5.lowercase_names(file).keys()
    is_d4rl = "observations" in names and not names & {"features", "feature_indices"}
    return "d4rl" if is_d4rl else "pe"


def tables(source: Source) -> Iterator[Table]:
    found = source.by_name(source.file)
    source.add_logged_behavior(found, source.file)
    yield source.table(found)
