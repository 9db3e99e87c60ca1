"""Numbers as people and programs write them: 1,500.25, 1.500,25, (0.65), $3, 12% and [1, 2]."""

import re
from itertools import chain

import numpy as np

WORDS = {"true": 1.0, "false": 0.0}
DECORATED = re.compile(
    r"[$€£¥₹]?\s*(?P<open>\()?(?P<sign>[+-]?)\s*[$€£¥₹]?\s*(?P<later_sign>-?)"
    r"(?P<digits>[\d.,]+(?:[\s'’]\d[\d.,]*)*)(?P<exponent>e[+-]?\d+)?"
    r"\s*(?:[$€£¥₹]|(?P<percent>%))?(?P<last_sign>-?)(?(open)\))"
)
# The digits, by their decimal mark. Thousands come in threes, or in twos as in India.
DIGITS = {
    "point": re.compile(r"(\d*|[1-9]\d{0,2}(?:(?:,\d\d)*,\d{3}|[\s'’]\d{3})+)(?:\.(\d*))?"),
    "comma": re.compile(r"(\d*|[1-9]\d{0,2}(?:[.\s'’]\d{3})+)(?:,(\d+))?"),
}
# What NumPy and PyTorch put round a value when it is printed.
WRAPPER = re.compile(r"(?:np\.\w+|array|tensor)\(([^()]*?)(?:,\s*\w+=[^()]*)?\)")
LIST = re.compile(r"[\[(](.*)[\])]", re.DOTALL)


# As a decimal mark: a column's own cells speak against the mark that would apply to it.
DISPUTED = "disputed"


class TwoReadings(ValueError):
    """The mark in a number such as 1,500 could stand for decimals or for thousands."""


def decimal_marks(columns: list[list[str]]) -> list[str | None]:
    """For some cells of each column of one file, the mark that decides between two readings. One
    program wrote them all, so each column is evidence for the others."""
    marked = [[text for text in texts if "," in text or "." in text] for texts in columns]
    marks = set[str]()
    for text in chain.from_iterable(marked):
        # A lone mark can speak only for itself, so it need not be heard twice.
        is_lone = text.count(",") + text.count(".") == 1
        is_heard = is_lone and ("point" if "." in text else "comma") in marks
        if not is_heard and len(found := readings(text)) == 1:
            marks.update(found)
    common = marks.pop() if len(marks) == 1 else None
    return [
        DISPUTED
        if all(len(readings(text)) == 2 for text in own) and _mimics_decimals(texts, common)
        else common
        for texts, own in zip(columns, marked, strict=True)
    ]


def _mimics_decimals(texts: list[str], mark: str | None) -> bool:
    """A program that writes 36 with no decimals would not write one and a half as 1.500."""
    padded = re.compile(r",\d\d0(?!\d)" if mark == "comma" else r"\.\d\d0(?!\d)")
    is_plain = re.compile(r"-?\d+|.*[$€£¥₹].*").fullmatch  # money seldom has three decimals
    return any(map(padded.search, texts)) and any(map(is_plain, texts))


def readings(text: str) -> dict[str, float]:
    """The number under each decimal mark that the text allows."""
    if not (match := DECORATED.fullmatch(text.strip().lower().replace("−", "-"))):
        return {}
    sign = -1 if match["open"] or "-" in match.group("sign", "later_sign", "last_sign") else 1
    found = {}
    for mark, pattern in DIGITS.items():
        if (digits := pattern.fullmatch(match["digits"])) and any(digits.groups()):
            whole = re.sub(r"\D", "", digits[1])
            size = float(f"{whole}.{digits[2] or ''}{match['exponent'] or ''}")
            found[mark] = sign * (size / 100 if match["percent"] else size)
    return found


def parse_number(text: str, mark: str | None = None) -> float | None:
    """None if it is no number. `mark` decides between two readings. Without one a point marks
    decimals, and a comma raises `TwoReadings`."""
    text = WRAPPER.sub(r"\1", text.strip().lower())
    found = readings(text)
    if len(set(found.values())) == 2:
        if mark == DISPUTED or (not mark and "," in text):
            raise TwoReadings
        return found[mark or "point"]
    return next(iter(found.values())) if found else _plain_number(text)


def parse_list(text: str) -> np.ndarray | None:
    """The numbers of a list, a tuple or an array of any depth. None if it is not one."""
    if not (inner := LIST.fullmatch(WRAPPER.sub(r"\1", text.strip().lower()))):
        return None
    numbers = [_plain_number(piece) for piece in re.split(r"[\s,;\[\]()]+", inner[1]) if piece]
    return None if None in numbers else np.array(numbers, float)


def _plain_number(text: str) -> float | None:
    try:
        # Python would skip an underscore, as in the label 3_4.
        return None if "_" in text else WORDS[text] if text in WORDS else float(text)
    except ValueError:
        return None
