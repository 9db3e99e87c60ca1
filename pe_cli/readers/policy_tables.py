"""A policy's table, with a row for each state."""

import csv
from pathlib import Path

import numpy as np

from pe_cli.readers.cells import parse_cell
from pe_cli.system.errors import InputError

STATE_COLUMNS = ("", "state", "states", "s", "obs", "observation", "index")


def read_table(path: Path) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        try:
            return np.load(path, allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise InputError(
                f"{path} cannot be read ({error}). Save an array of numbers."
            ) from None
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    filled = [(number, line) for number, line in enumerate(lines, 1) if line.strip(" ,;\t")]
    last = filled[-1][1].strip() if filled else ""
    separator = next((each for each in ";\t|, " if each in last), ",")
    rows = [
        (number, next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True)))
        for number, line in filled
    ]
    # Whatever stands above the first row of numbers is a title or a header.
    first = next(
        (
            place
            for place, (_, cells) in enumerate(rows)
            if all(parse_cell(cell) is not None for cell in cells)
        ),
        None,
    )
    if first is None:
        raise InputError(
            f"{path} has no row of numbers. Give an action, or probabilities, for each state."
        )
    header, width = rows[first - 1][1] if first else [], len(rows[first][1])
    for number, cells in rows[first:]:
        bad = [cell for cell in cells if not isinstance(parse_cell(cell), float)]
        if bad or len(cells) != width:
            fault = f"holds '{bad[0]}'" if bad else f"has {len(cells)} cells, not {width}"
            raise InputError(f"{path}: line {number} {fault}. Give each state one row of numbers.")
    table = np.array([[parse_cell(cell) for cell in cells] for _, cells in rows[first:]], float)
    if not header and len(table) > 1 and np.array_equal(table[0], np.arange(width)) and width > 2:
        table = table[1:]  # pandas numbers unnamed columns
    if len(header) == width > 1 and header[0].strip("# ").lower() in STATE_COLUMNS:
        if not np.array_equal(np.sort(table[:, 0]), np.arange(len(table))):
            raise InputError(
                f"{path}: the first column must list each state from 0 to {len(table) - 1} once."
            )
        table = table[np.argsort(table[:, 0]), 1:]
    return table
