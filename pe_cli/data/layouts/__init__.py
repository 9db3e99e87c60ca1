"""One small reader for each way that tools lay trajectories out.

A layout module has `recognise(file)`, which returns the layout's name or None, and
`tables(source)`.
"""

from collections.abc import Iterator

import h5py

from pe_cli.data.layouts import d3rlpy_1, d3rlpy_2, flat, minari, robomimic
from pe_cli.data.source import Source
from pe_cli.data.table import Table

# In the order to try them: d3rlpy 1 looks like a flat file, and anything may be one.
LAYOUTS = (minari, robomimic, d3rlpy_2, d3rlpy_1, flat)


def name(file: h5py.File) -> str:
    return next(filter(None, (layout.recognise(file) for layout in LAYOUTS)))


def tables(source: Source) -> Iterator[Table]:
    """The file's tables that have rows."""
    layout = next(layout for layout in LAYOUTS if layout.recognise(source.file))
    yield from (table for table in layout.tables(source) if table.stop > table.start)
    if not source.states_only:
        source.finish()
