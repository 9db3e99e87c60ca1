"""What CSV, JSON Lines and Parquet share: each wanted column is parsed once, in one pass."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pe_cli.readers.containers.arrow import cells_of, is_text
from pe_cli.readers.containers.cells import SAMPLE_CELLS, Decoded, Use
from pe_cli.readers.containers.nodes import Array, Members, Node
from pe_cli.readers.containers.numerals import DISPUTED, decimal_marks
from pe_cli.readers.containers.spool import Parsing
from pe_cli.system.threads import read_ahead

BATCH_ROWS = 1 << 16
BATCH_CELLS = 1 << 22


class Table(ABC):
    fields: list[pa.Field]
    suggests_commas = False  # as the decimal mark
    lost_orders: frozenset[str] = frozenset()  # ordered categories, whose order it does not keep

    def __init__(self, path: Path, parsing: Parsing) -> None:
        self.path, self.parsing = path, parsing
        self.wanted: list[TableColumn] = []
        self.empty_rows: list[int] = []

    @abstractmethod
    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        """With at least these columns, and with all of them if a row could be empty."""

    @property
    def batch_rows(self) -> int:
        return min(BATCH_ROWS, 1 + BATCH_CELLS // len(self.fields))

    def stored_place(self, record: int) -> str:
        return f"row {record}"

    def root(self) -> Members:
        return self._group((), self.fields)

    def load(self) -> None:
        """Parse the columns that have been asked for since the last time."""
        columns, self.wanted, self.empty_rows = self.wanted, [], []
        mark, rows = self.parsing.decimal, 0
        for column in columns:
            column.parsed = Decoded(self.parsing.spool, column, column.use, mark)
        names = list(dict.fromkeys(column.path[0] for column in columns))
        for batch in read_ahead(self.batches(names)):
            skips = batch.num_columns == len(self.fields) and not self.parsing.keeps_empty_rows
            is_empty = _empty_rows(batch) if skips else np.zeros(len(batch), bool)
            self.empty_rows += (rows + np.flatnonzero(is_empty)).tolist()
            filled = batch.filter(~is_empty) if is_empty.any() else batch
            arrays = {column: column.within(filled) for column in columns}
            if not rows and not mark:
                _find_decimal_marks(arrays, self.suggests_commas)
            rows += len(batch)
            for column, array in arrays.items():
                numbers = column.numbers
                if pa.types.is_dictionary(array.type) and array.type.ordered:
                    column.label_order = tuple(map(str, array.dictionary.to_pylist()))
                is_plain = numbers.codes is None and numbers.mark != DISPUTED
                numbers.feed(cells_of(array, (numbers.mark or "point") if is_plain else None))
        for column in columns:
            column.numbers.finish()
            column.tick = column.numbers.tick

    def place(self, row: int) -> str:
        for empty in self.empty_rows:
            row += empty <= row
        return self.stored_place(row)

    def _group(self, path: tuple[str, ...], fields: list[pa.Field]) -> Members:
        members: dict[str, Node] = {}
        for field in fields:
            inner = (*path, field.name)
            is_group = pa.types.is_struct(field.type)
            members[field.name] = (
                self._group(inner, list(field.type)) if is_group else TableColumn(self, inner)
            )
        return Members(str(self.path), "/".join(path), members, in_table=True)


class TableColumn(Array):
    in_table = True

    def __init__(self, table: Table, path: tuple[str, ...]) -> None:
        super().__init__(str(table.path), "/".join(path))
        self.table, self.path, self.use = table, path, Use.AMOUNTS
        self.parsed: Decoded | None = None
        self.has_lost_order = self.name in table.lost_orders

    @property
    def numbers(self) -> Decoded:
        while self.parsed is None:
            self.want(self.use)
            self.table.load()
        return self.parsed

    @property
    def shape(self) -> tuple[int, ...]:
        return self.numbers.shape

    @property
    def dtype(self) -> np.dtype:
        return self.numbers.dtype

    @property
    def labels(self) -> tuple[str, ...]:
        return self.numbers.labels

    def read(self, selection: Any = ()) -> np.ndarray:
        return self.numbers.read(selection)

    def place(self, row: int) -> str:
        return self.table.place(row)

    def written(self, row: int) -> str | None:
        return self.numbers.misfits.get(row, "")

    @property
    def has_misfits(self) -> bool:
        return bool(self.numbers.misfits)

    def want(self, use: Any) -> None:
        if self.parsed is None and self not in self.table.wanted:
            self.use = use
            self.table.wanted.append(self)

    def within(self, batch: pa.RecordBatch) -> pa.Array:
        array = batch.column(self.path[0])
        return pc.struct_field(array, list(self.path[1:])) if self.path[1:] else array


def _find_decimal_marks(arrays: dict[TableColumn, pa.Array], suggests_commas: bool) -> None:
    samples = {
        column: array[:: 1 + len(array) // SAMPLE_CELLS].drop_null().to_pylist()
        for column, array in arrays.items()
        if is_text(array.type) and column.use is not Use.NAMES
    }
    for column, mark in zip(samples, decimal_marks(list(samples.values())), strict=True):
        is_open = suggests_commas and not mark and "." in "".join(samples[column])
        column.numbers.mark = (
            DISPUTED if is_open and not decimal_marks([samples[column]])[0] else mark
        )


def _empty_rows(batch: pa.RecordBatch) -> np.ndarray:
    is_empty = np.ones(len(batch), bool)
    for array in batch.columns:
        if not is_empty.any():
            break
        if is_text(array.type):
            is_empty &= np.asarray(pc.equal(pc.utf8_trim_whitespace(array), "").fill_null(True))
        else:
            is_empty &= np.asarray(array.is_null())
    return is_empty
