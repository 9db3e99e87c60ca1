"""Parquet, through PyArrow, which keeps time zones and the order of categories."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from pe_cli.readers.containers import tables
from pe_cli.readers.containers.spool import Parsing
from pe_cli.system.errors import InputError


class ParquetTable(tables.Table):
    def __init__(self, path: Path, parsing: Parsing) -> None:
        super().__init__(path, parsing)
        self.has_wide_integers = False
        with self._explained():
            try:
                self.fields = list(schema := pq.read_schema(path))
                self.lost_orders = frozenset(
                    each["field_name"]
                    for each in (schema.pandas_metadata or {}).get("columns", ())
                    if (each.get("metadata") or {}).get("ordered")
                ) - {each.name for each in schema if pa.types.is_dictionary(each.type)}
            except pa.ArrowNotImplementedError:  # Polars' Int128, which only DuckDB will open
                self.has_wide_integers = True
                self.fields = list(next(self.batches([])).schema)

    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        with self._explained():
            if self.has_wide_integers:
                from pe_cli.readers.containers.text_tables import query

                reader = "read_parquet($path, hive_partitioning=false)"
                batches = query("*", reader, self.path, tables.BATCH_ROWS)
                yield from map(_with_narrow_integers, batches)
                return
            with pq.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file:
                columns = None if _may_have_empty_rows(file.metadata) else names
                yield from file.iter_batches(self.batch_rows, columns=columns, use_threads=False)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{self.path} cannot be read ({error}). Copy it again.") from None


def _may_have_empty_rows(metadata: pq.FileMetaData) -> bool:
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        figures = (group.column(number).statistics for number in range(group.num_columns))
        if all(each and each.null_count for each in figures):
            return True
    return False


def _with_narrow_integers(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The 16 bytes of an Int128 as its digits, which keeps long ids apart."""
    arrays = [
        pa.array(
            [
                cell and str(int.from_bytes(cell, "little", signed=True))
                for cell in array.to_pylist()
            ],
            pa.string(),
        )
        if pa.types.is_binary(array.type) or pa.types.is_large_binary(array.type)
        else array
        for array in batch.columns
    ]
    return pa.record_batch(arrays, names=batch.schema.names)
