"""One file of a data set, as a stream of chunks. It can be sent to another process."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pe_cli.data import combine, hdf5, layouts
from pe_cli.data.header import Header, read_header
from pe_cli.data.link import link
from pe_cli.data.options import DataOptions
from pe_cli.data.source import Source
from pe_cli.data.table import Table
from pe_cli.data.transitions import Transitions
from pe_cli.errors import InputError
from pe_cli.features.base import FeatureMap
from pe_cli.machine import require_memory

FORMAT_VERSION = 1
CHUNK_ENTRIES = 1 << 22
CHUNK_ROWS = 1 << 19


@contextmanager
def open_source(path: Path, options: DataOptions, states_only: bool = False) -> Iterator[Source]:
    with ExitStack() as stack:
        file = stack.enter_context(hdf5.open_hdf5(path))
        hdf5.require_format(file, FORMAT_VERSION)
        yield Source(file, options, stack, states_only)


def rows_per_chunk(row_entries: float, options: DataOptions) -> int:
    return options.chunk_rows or max(1, min(CHUNK_ROWS, int(CHUNK_ENTRIES / max(row_entries, 1))))


def no_rows(path: Path) -> InputError:
    return InputError(
        f"{path} has no rows: its 'rewards' are empty. Store at least one transition."
    )


@dataclass(frozen=True)
class Part:
    path: Path
    options: DataOptions
    fingerprint: tuple[int, int]
    held: tuple[Transitions, ...] | None = None  # the stored chunks, when they are kept in memory
    episodes: np.ndarray | None = None  # a mask of the episodes to use
    feature_map: FeatureMap | None = None

    def header(self) -> Header:
        with open_source(self.path, self.options) as source:
            for table in layouts.tables(source):
                return read_header(source, table.states)
        raise no_rows(self.path)

    def chunks(self, counts: Counter[str] | None = None) -> Iterator[Transitions]:
        """Reading tallies oddities, such as dropped rows, in `counts`."""
        chunks = iter(self.held or self._read(Counter() if counts is None else counts))
        if self.episodes is not None:
            chunks = _only(chunks, self.episodes)
        if self.feature_map is None:
            yield from chunks
            return
        most_rows = rows_per_chunk(self.feature_map.row_entries, self.options)
        for chunk in chunks:
            for piece in combine.split(chunk, most_rows):
                yield replace(piece, states=self.feature_map(np.asarray(piece.states)))

    def _read(self, counts: Counter[str]) -> Iterator[Transitions]:
        hdf5.require_unchanged(self.path, self.fingerprint)
        with open_source(self.path, self.options) as source:
            batch: list[Transitions] = []
            rows, is_open = 0, False
            for table in self._tables(source, counts):
                most_rows = rows_per_chunk(table.states.row_entries, self.options)
                size = 40.0 * min(most_rows, table.stop) * table.states.row_entries
                require_memory(size, f"A chunk of {self.path}", "Lower --chunk-rows.")
                for start in range(table.start, table.stop, most_rows):
                    if piece := link(table, start, min(start + most_rows, table.stop), counts):
                        batch.append(replace(piece, continues=is_open))
                        rows, is_open = rows + piece.n, not piece.ends[-1]
                    if 2 * rows > most_rows:
                        yield combine.join(batch)
                        batch, rows = [], 0
            if batch:
                yield combine.join(batch)

    def _tables(self, source: Source, counts: Counter[str]) -> Iterator[Table]:
        for table in layouts.tables(source):
            kept = list(table.until_terminals()) if self.options.drop_after_terminal else [table]
            counts["dropped"] += table.stop - table.start - sum(t.stop - t.start for t in kept)
            yield from kept


def _only(chunks: Iterator[Transitions], episodes: np.ndarray) -> Iterator[Transitions]:
    last = -1
    for chunk in chunks:
        numbers = last + np.cumsum(chunk.starts)
        last = numbers[-1]
        if len(rows := np.flatnonzero(episodes[numbers])):
            yield combine.take(chunk, rows)
