"""Recognising which tool has laid the trajectories out."""

import math

from pe_cli.readers.containers.nodes import Array
from pe_cli.readers.containers.spool import MEMORY_BYTES
from pe_cli.readers.formats import d3rlpy, flat, groups, imitation, open_bandit
from pe_cli.readers.formats.layout import Layout, Request, gathered

# Each gives None for a container that is not its own. Whatever is left is flat.
FORMATS = (d3rlpy.read, groups.read, imitation.read, open_bandit.read)
KEPT_NUMBERS = 1 << 16


def read_layout(request: Request) -> Layout:
    found = (read(request) for read in FORMATS)
    layout = next(filter(None, found), None) or flat.read(request)
    # Text and tables are parsed once, so the rest must then do without the file too. So does a
    # small file, which costs more to open again than to keep.
    nodes = layout.found.values()
    size = sum(node.size if isinstance(node, Array) else math.inf for node in nodes)
    has_room = request.spool.size < MEMORY_BYTES / 2 and not request.options.chunk_rows
    if (size <= KEPT_NUMBERS and has_room) or not all(node.needs_open_file for node in nodes):
        for key, node in layout.found.items():
            if node.needs_open_file:
                layout.found[key] = gathered(node, None, request.spool)
    return layout
