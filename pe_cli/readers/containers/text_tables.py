"""CSV and JSON Lines, through DuckDB."""

import csv
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from pe_cli.readers.containers import tables
from pe_cli.readers.containers.spool import Parsing
from pe_cli.readers.containers.text import heading_of, open_text, record_lines
from pe_cli.system.errors import InputError, listed

# No extension is ever fetched, and nothing spills into the working directory.
SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
    "threads": 1,
    "enable_external_file_cache": False,
}
# Every cell comes as text, so that a bad or missing one can be named.
CSV = (
    "read_csv($path, auto_detect=false, header=false, columns=$columns, skip=$skip, "
    "delim=$separator, quote='\"', escape='\"', null_padding=true, parallel=false, "
    "hive_partitioning=false)"
)
# Left to itself, DuckDB takes an object with many keys for a map, and 01-02-26 for a day in 2001.
JSON = (
    "read_json($path, sample_size=-1, hive_partitioning=false, map_inference_threshold=-1, "
    "field_appearance_threshold=0, dateformat='%Y--%m--%d', timestampformat='%Y--%m--%d')"
)
TYPED_JSON = "read_json($path, columns=$columns, hive_partitioning=false)"


class CsvTable(tables.Table):
    def __init__(self, path: Path, parsing: Parsing) -> None:
        super().__init__(path, parsing)
        with _explained(path):
            self.heading = heading_of(path)
        self.names = [name or f"column{number}" for number, name in enumerate(self.heading.names)]
        self.suggests_commas = self.heading.separator == ";"
        self.fields = [pa.field(name, pa.string()) for name in self.names]

    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        # DuckDB refuses mixed line ends, or else loses cells, so it reads a copy that has one kind.
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as copy, _explained(self.path):
            with open_text(self.path) as file:
                copy.write("#\n" * sum(1 for _ in islice(file, self.heading.line)))
                shutil.copyfileobj(file, copy, 1 << 20)
            copy.flush()
            # The columns are numbered, since DuckDB cannot tell V from v.
            columns = {f"c{number}": "VARCHAR" for number in range(len(self.names))}
            settings = {"skip": self.heading.line, "separator": self.heading.separator}
            for batch in query(
                "*", CSV, Path(copy.name), self.batch_rows, columns=columns, **settings
            ):
                yield batch.rename_columns(self.names)

    def stored_place(self, record: int) -> str:
        return _line(record_lines(self.path, self.heading), record)


class JsonTable(tables.Table):
    def __init__(self, path: Path, parsing: Parsing) -> None:
        super().__init__(path, parsing)
        with _explained(path), _connection() as database:
            empty = database.sql(f"SELECT * FROM {JSON} LIMIT 0", params={"path": _literal(path)})
            # A column of mixed types comes as JSON, whose strings are still in quotes.
            self.selection = ", ".join(
                f"#{number} ->> '$'" if kind == "JSON" else f"#{number}"
                for number, kind in enumerate(map(str, empty.types), 1)
            )
            self.types = dict(zip(empty.columns, map(str, empty.types), strict=True))
            first, schema = self._first_record(), empty.to_arrow_table().schema
            self.has_batches = first.get("type") in ("SampleBatch", "MultiAgentBatch")
            if self.has_batches:
                self.selection, schema = _steps_of_batches(schema, path)
        # DuckDB turns v into v_1 beside V.
        renamed = {f"{key}_1": key for key in first if key not in schema.names}
        self.names = [renamed.get(name, name) for name in schema.names]
        self.fields = [each.with_name(name) for each, name in zip(schema, self.names, strict=True)]

    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        with _explained(self.path):
            # With the types given, DuckDB need not read the file again to find them.
            is_renamed = self.names != list(self.types) and not self.has_batches
            reader, settings = (JSON, {}) if is_renamed else (TYPED_JSON, {"columns": self.types})
            for batch in query(self.selection, reader, self.path, self.batch_rows, **settings):
                yield batch.rename_columns(self.names)

    def stored_place(self, record: int) -> str:
        if self.has_batches:
            return f"step {record} of the batches"
        return _line(record_lines(self.path, None), record)

    def _first_record(self) -> dict[str, Any]:
        with open_text(self.path) as file, suppress(ValueError):
            first = json.loads(file.readline(1 << 24))
            return first if isinstance(first, dict) else {}
        return {}


def _steps_of_batches(schema: pa.Schema, path: Path) -> tuple[str, pa.Schema]:
    """RLlib writes a line for each batch, with a list of its steps under each key. Returns the
    selection that gives a row for each step, and its schema."""
    fields, prefix = list(schema), ""
    if "policy_batches" in schema.names:
        agents = list(schema.field("policy_batches").type)
        if len(agents) > 1:
            raise InputError(
                f"{path} holds the batches of several policies: {listed(a.name for a in agents)}. "
                "Write each policy's to a file of its own."
            )
        fields, prefix = list(agents[0].type), f"policy_batches.{_quoted(agents[0].name)}."
    names = [prefix + _quoted(each.name) for each in fields]
    are_lists = [pa.types.is_list(each.type) for each in fields]
    selection = (
        f"unnest({n})" if is_list else n for n, is_list in zip(names, are_lists, strict=True)
    )
    return ", ".join(selection), pa.schema(
        each.with_type(each.type.value_type) if is_list else each
        for each, is_list in zip(fields, are_lists, strict=True)
    )


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def query(
    selection: str, reader: str, path: Path, batch_rows: int, **settings: Any
) -> Iterator[pa.RecordBatch]:
    with _connection() as database:
        arguments = {"path": _literal(path), **settings}
        rows = database.sql(f"SELECT {selection} FROM {reader}", params=arguments)
        yield from rows.to_arrow_reader(batch_rows)


@cache
def _database() -> Any:
    """Opening one takes longer than reading a small file."""
    return duckdb.connect(config=SETTINGS)


def _connection() -> Any:
    # In a notebook or at Python's prompt, it would draw a bar of its own on standard output.
    return _database().cursor().execute("SET enable_progress_bar = false")


def _literal(path: Path) -> str:
    """DuckDB reads a path as a glob."""
    return re.sub(r"[*?\[]", r"[\g<0>]", str(path.absolute()))


def _line(lines: Iterator[int], record: int) -> str:
    line = next(islice(lines, record, None), None)
    return f"row {record}" if line is None else f"line {line}"


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, pa.ArrowException, csv.Error, OSError, EOFError, UnicodeError) as error:
        reason = " ".join(str(error).split("Possible")[0].split())[:300]
        raise InputError(f"{path} cannot be read ({reason}). Save it as a UTF-8 table.") from None
