"""CSV files that are safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pe_cli.system.files import atomic_path

TABLE = "results.csv"
FORMULA_SIGNS = tuple("=+-@\t\r")


def write_csv(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    with (
        atomic_path(path) as scratch,
        scratch.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        csv.writer(file, lineterminator="\n").writerows(map(cell, row) for row in rows)


def cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula. A leading quote keeps it text."""
    if isinstance(value, list):
        value = ",".join(map(str, value))
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_SIGNS)
    return f"'{value}" if is_formula else value
