"""A column of any type as numbers: it holds numbers, lists of them, or labels."""

import math
import re
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from pe_cli.readers.containers.nodes import Array
from pe_cli.readers.containers.numerals import (
    DISPUTED,
    TwoReadings,
    decimal_marks,
    parse_list,
    parse_number,
)
from pe_cli.readers.containers.spool import Spool, Spooled, blocks
from pe_cli.system.errors import InputError

# These are missing in any column. Among numbers, so are some words that could be labels.
MISSING = frozenset(("", "nan", "NaN", "NaT", "<NA>"))
MISSING_NUMBERS = frozenset(("", "nan", "na", "n/a", "#n/a", "null", "none", "<na>"))
# As programs spell those. "None" is left out, since it may be a category beside 1 and 2.
USUAL_GAPS = ("", "NA", "N/A", "#N/A", "n/a", "NULL", "null", "<NA>")
BRACKETED_PAIR = re.compile(r"\(\d+(\.\d+)?,\d+(\.\d+)?\)")
# A state may be called NA, but an action or an episode that is has not been recorded.
UNRECORDED = frozenset(("NA", "N/A", "#N/A", "NULL", "\\N"))
IN_THOUSANDS = re.compile(r"\([1-9]\d{0,2},\d{3}(\.\d+)?\)")
MOST_CATEGORIES = 20
SAMPLE_CELLS = 200
MOST_REMEMBERED = 100_000


class Use(Enum):
    """What a column is for, which bears on whether its text stands for numbers."""

    AMOUNTS = auto()
    STATES = auto()  # 1, 2 and 3+ are categories
    CHOICES = auto()  # the same, and "10%" and "$5" name offers
    NAMES = auto()  # "007" is not "7"


class Cells(NamedTuple):
    """Some rows of a column. With `picks`, row i holds values[picks[i]]."""

    values: np.ndarray
    picks: np.ndarray | None = None


class Decoded(Spooled):
    """The first cells decide what the column holds. A later cell that does not fit reads as NaN,
    and is refused if its row is used."""

    def __init__(self, spool: Spool, origin: Array, use: Use, mark: str | None = None) -> None:
        super().__init__(spool, origin)
        self.use, self.mark = use, mark
        self.codes: dict[str, int] | None = {} if use is Use.NAMES else None
        self.is_decided = use is Use.NAMES
        self.blank_rows = 0  # at the top, before anything says what a row looks like
        self.misfits: dict[int, str] = {}

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """Once it is finished."""
        return tuple(self.codes or ())

    def written(self, row: int) -> str | None:
        return self.misfits.get(row, self.origin.written(row))

    @property
    def has_misfits(self) -> bool:
        return bool(self.misfits) or self.origin.has_misfits

    def feed(self, cells: Cells) -> None:
        values, picks = cells
        if values.dtype.kind in "mM":
            if values.dtype.kind == "M":
                one, second = np.ones(1, np.int64).view(values.dtype), np.timedelta64(1, "s")
                self.tick = float((one - np.datetime64(0, "s"))[0] / second)
            values = _ticks(values)
        fits = not self.rows or values.shape[1:] == self.row_shape
        if values.dtype.kind in "biuf" and fits and not self.codes:
            self.codes, self.is_decided = None, True
            return self._add(values if picks is None else values[picks])
        distinct, picks = _distinct(values) if picks is None else (values.tolist(), picks)
        if not self.is_decided and not self._decide(distinct, picks):
            self.blank_rows += len(picks)
        elif (codes := self.codes) is not None:
            clean = text_of if self.use is Use.STATES else self._name
            texts = (cell if _is_clean(cell) else clean(cell) for cell in distinct)
            numbers = [codes.setdefault(text, len(codes)) if text else math.nan for text in texts]
            self._add(np.array(numbers, float)[picks])
        else:
            self._add(self._numbers(distinct, picks))

    def finish(self) -> None:
        self._add(np.empty((0, *self.row_shape), self.dtype))

    def _add(self, values: np.ndarray) -> None:
        if self.blank_rows:
            self.append(np.full((self.blank_rows, *values.shape[1:]), np.nan))
            self.blank_rows = 0
        self.append(values)

    def _decide(self, distinct: list[Any], picks: np.ndarray) -> bool:
        """By most of the distinct cells, so that a slip among numbers is named as one."""
        spread = distinct[:: 1 + len(distinct) // SAMPLE_CELLS]
        filled = [cell for cell in spread if not _is_blank(cell)]
        if not (filled := filled or [cell for cell in distinct if not _is_blank(cell)]):
            return False
        texts = [cell for cell in filled if isinstance(cell, str)]
        # Accountants' brackets are round the negative numbers only, and a tuple's round them all.
        are_pairs = len(texts) == len(filled) and all(map(BRACKETED_PAIR.fullmatch, texts))
        are_pairs &= not all(map(IN_THOUSANDS.fullmatch, texts))
        are_offers = self.use is Use.CHOICES and re.search("[%$€£¥₹]", "".join(texts))
        parsed = (_parse(cell, "point", are_pairs) for cell in filled)
        shapes = [np.shape(value) for value in parsed if value is not None]
        if (
            2 * len(shapes) > len(filled)
            and not are_offers
            and not self._are_categories(distinct, picks)
        ):
            self.row_shape = max(sorted(set(shapes)), key=shapes.count)
        elif not any(isinstance(cell, list | tuple | np.ndarray) for cell in filled):
            self.codes = {}
        self.is_decided = True
        return True

    def _are_categories(self, distinct: list[Any], picks: np.ndarray) -> bool:
        """A few whole numbers, beside a word that comes too often to be a slip."""
        if self.use is Use.AMOUNTS or len(distinct) > MOST_CATEGORIES:
            return False
        texts, counts = list(map(text_of, distinct)), np.bincount(picks, minlength=len(distinct))
        is_word = [
            text.lower() not in MISSING_NUMBERS - {"none"} and _parse(cell, "point", False) is None
            for cell, text in zip(distinct, texts, strict=True)
        ]
        are_whole = all(
            word or not text or text.isdigit() for word, text in zip(is_word, texts, strict=True)
        )
        return are_whole and bool((counts[is_word] > 1).any())

    def _name(self, cell: Any) -> str:
        """A column of whole numbers is written as 7.0 wherever it has a gap."""
        text = text_of(cell)
        is_whole = text.endswith(".0") and text[:-2].isdigit()
        return "" if text in UNRECORDED else text[:-2] if is_whole else text

    def _numbers(self, distinct: list[Any], picks: np.ndarray) -> np.ndarray:
        with suppress(TypeError, ValueError):
            if (values := np.array(self._for_numpy(distinct), float)).shape[1:] == self.row_shape:
                return values[picks]
        values = np.full((len(distinct), *self.row_shape), np.nan)
        first, is_misfit = self.rows + self.blank_rows, np.zeros(len(distinct), bool)
        for number, cell in enumerate(distinct):
            try:
                value = _parse(cell, self.mark, bool(self.row_shape))
            except TwoReadings:
                raise InputError(
                    f"{self.label} holds '{cell}' in "
                    f"{self.place(first + int(np.argmax(picks == number)))}, whose mark could "
                    "stand for thousands or for decimals. Pass `decimal='point'` if one and a half "
                    "would be 1.5 here, or `decimal='comma'` if 1,5."
                ) from None
            if value is not None and np.shape(value) == self.row_shape:
                values[number] = value
            else:
                is_misfit[number] = not _is_blank(cell)
        for row in np.flatnonzero(is_misfit[picks])[: MOST_REMEMBERED - len(self.misfits)].tolist():
            self.misfits[first + row] = text_of(distinct[picks[row]])[:60]
        return values[picks]

    def _for_numpy(self, cells: list[Any]) -> list[Any]:
        """NumPy parses plain numbers far sooner than `_parse`. Raises for any it would misread."""
        text = "".join(cell for cell in cells if isinstance(cell, str))
        if "_" in text or (self.mark in ("comma", DISPUTED) and "." in text):
            raise ValueError
        mark, gaps = "," if self.mark == "comma" else ".", dict.fromkeys(USUAL_GAPS, "nan")
        return [
            gaps.get(cell) or cell.replace(mark, ".") if isinstance(cell, str) else cell
            for cell in cells
        ]


def decoded(array: Array, spool: Spool, use: Use, mark: str | None) -> Array:
    """The array itself if it holds numbers."""
    if array.dtype.kind not in "OSUTmM" or not array.shape:
        return array
    head = array.read(np.s_[:SAMPLE_CELLS]).ravel().tolist()
    column = Decoded(spool, array, use, mark or decimal_marks([list(map(text_of, head))])[0])
    for _, block in blocks(array):
        column.feed(Cells(block.reshape(len(block)) if block.size == len(block) else block))
    column.finish()
    return column


def as_written(array: Array, start: int, stop: int) -> np.ndarray:
    """Some cells of a column, as its labels, numbers or UTC times. Missing ones are empty."""
    values = array.read(np.s_[start:stop])
    is_missing = np.isnan(values)
    whole = np.where(is_missing, 0, values).astype(np.int64)
    if labels := array.labels:
        cells = np.array([labels[code] for code in whole.tolist()], object)
    elif array.tick:
        cells = written_times(whole, array.tick)
    else:
        cells = np.where(values == whole, whole.astype(object), values.astype(object))
    return np.where(is_missing, "", cells)


def written_times(ticks: np.ndarray, tick: float) -> np.ndarray:
    """Times since 1970, in units of `tick` seconds, as text."""
    times = np.datetime64(0, "ns") + ticks.astype(np.int64) * np.timedelta64(
        round(tick * 1e9), "ns"
    )
    return np.datetime_as_string(times, "auto").astype(object)


def text_of(cell: Any) -> str:
    """Empty for a missing cell."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace")
    elif isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    text = "" if cell is None else str(cell).strip()
    # An accent may be one character or two, depending on the system that wrote it.
    return "" if text in MISSING else text if text.isascii() else normalize("NFC", text)


def _is_clean(cell: Any) -> bool:
    """A quick test that passes most ids and times. Every word for a gap is shorter."""
    is_long = type(cell) is str and len(cell) > 4
    return is_long and cell.isascii() and cell == cell.strip() and cell[-2:] != ".0"


def _distinct(values: np.ndarray) -> tuple[list[Any], np.ndarray]:
    cells, places = values.tolist(), dict[Any, int]()
    try:
        picks = np.array([places.setdefault(cell, len(places)) for cell in cells], np.int64)
    except TypeError:  # lists, which seldom repeat
        return cells, np.arange(len(cells))
    return list(places), picks


def _ticks(times: np.ndarray) -> np.ndarray:
    ticks, is_missing = times.view(np.int64), np.isnat(times)
    return np.where(is_missing, np.nan, ticks) if is_missing.any() else ticks


def _is_blank(cell: Any) -> bool:
    is_list = isinstance(cell, list | tuple | np.ndarray)
    return not is_list and text_of(cell).lower() in MISSING_NUMBERS


def _parse(cell: Any, mark: str | None, prefers_list: bool) -> float | np.ndarray | None:
    """None if it is neither a number nor a list of them."""
    if isinstance(cell, str | bytes):
        number = None if prefers_list else parse_number(text_of(cell), mark)
        return parse_list(text_of(cell)) if number is None else number
    try:
        return None if cell is None else np.array(np.asarray(cell).tolist(), float)
    except (TypeError, ValueError):
        return None
