"""Where the header and the rows of a CSV or JSON Lines file are."""

import csv
import gzip
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

from pe_cli.system.errors import InputError

SEPARATORS = ",;\t| "
TOP_LINES = 40
NAME = re.compile(r"\W*[^\W\d][^,;\t|]*")


@dataclass(frozen=True)
class Heading:
    line: int  # counted from 1
    separator: str
    names: list[str]


def open_text(path: Path, errors: str = "strict") -> IO[str]:
    """Every kind of line end reads as a newline."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig", errors=errors)


def heading_of(path: Path) -> Heading:
    """The line with the most names, of those with as many cells as a row below them.

    DuckDB's own guess takes a spreadsheet's padded title for the header, and finds a single column
    if one row is short.
    """
    with open_text(path, "replace") as file:
        top = enumerate(islice(file, TOP_LINES), 1)
        lines = [(number, line) for number, line in top if line.strip() and "\0" not in line]
    best, most = None, 0
    for separator in SEPARATORS:
        rows = [(number, next(csv.reader([line], delimiter=separator))) for number, line in lines]
        for place, (number, cells) in enumerate(rows):
            cells = cells[1:] if cells[0] == "#" else cells
            widths = [len(later) for _, later in rows[place + 1 :]] or [len(cells)]
            if set(widths) == {len(cells) + 1} and len(cells) > 1:
                # Each row ends with a separator, or else begins with its name, as R writes it.
                has_trailing = not any(later[-1] for _, later in rows[place + 1 :])
                cells = [*cells, ""] if has_trailing else ["", *cells]
            if len(cells) > most and len(cells) in widths and (separator != " " or most < 2):
                count = sum(bool(NAME.fullmatch(cell)) for cell in cells)
                if count > most:
                    names = [cell.strip("# ") for cell in cells]
                    best, most = Heading(number, separator, names), count
    if not best:
        raise InputError(
            f"{path} has no header that names its columns, or is not UTF-8. Add one, and save it "
            "as UTF-8."
        )
    for name, count in Counter(filter(None, best.names)).items():
        if count > 1:
            raise InputError(f"{path}: line {best.line} names two columns '{name}'. Rename one.")
    return best


def record_lines(path: Path, heading: Heading | None) -> Iterator[int]:
    """The line of each row. DuckDB skips blank lines, unless there is only one column."""
    with open_text(path, "replace") as file:
        if heading is None:
            yield from (number for number, line in enumerate(file, 1) if line.strip())
        else:
            records = csv.reader(islice(file, heading.line, None), delimiter=heading.separator)
            is_single = len(heading.names) == 1
            yield from (heading.line + records.line_num for cells in records if cells or is_single)
