"""Laying out lines and tables for the terminal."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pe_cli.results.answers import Value

HEADING_WIDTH = 10
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def headed(lines: dict[str, str | None]) -> str:
    """Headings with nothing under them are left out."""
    indent = "\n" + " " * HEADING_WIDTH
    return "\n".join(
        f"{heading + ':':<{HEADING_WIDTH}}{indent.join(map(_printable, text.splitlines()))}"
        for heading, text in lines.items()
        if text
    )


def aligned(rows: list[list[str]]) -> str:
    rows = [list(map(_printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _printable(text: str) -> str:
    """A line break or an escape in a user's label must not rearrange the terminal."""
    return CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def interval(value: "Value", digits: int = 6) -> str:
    if value.low is None and value.high is None:
        return "this data cannot give an interval"
    low = "-inf" if value.low is None else f"{value.low:.{digits}g}"
    high = "inf" if value.high is None else f"{value.high:.{digits}g}"
    return f"95% interval {low} to {high}"


def gain_in_words(gain: "Value") -> str:
    if gain.is_surely_positive:
        return "it is better"
    return "it is worse" if gain.is_surely_negative else "the logs cannot tell which is better"
