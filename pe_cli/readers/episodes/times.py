"""Dates and times of day that were written as text."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

DAY = 86400
CLOCK = re.compile(
    r"(?P<date>.*?)(?:^|[\sT,]+)(?P<hour>[0-9]{1,2})(?=:|\s*[ap]\.?m)"
    r"(?::(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]+))?)?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*"
    r"(?P<zone>[a-z]{0,5})\s*(?:(?P<sign>[+-])(?P<hours>[0-9]{2}):?(?P<minutes>[0-9]{2})?)?",
    re.IGNORECASE,
)
ZEROED = bytes.maketrans(b"123456789", b"0" * 9)
BLOCK_TEXTS = 1 << 16
ELAPSED_DAYS = re.compile(r"(\d+) days?")
WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", re.IGNORECASE)
# Whatever separates the fields is read as a space.
DATE_FORMATS = (
    *("%Y %m %d", "%Y%m%d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"),
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%d%b%Y", "%Y %b %d"),
    *("%Y %m", "%m %Y", "%b %Y", "%B %Y", "%b %y"),
)


class Times(NamedTuple):
    """One reading of some texts."""

    ticks: np.ndarray
    is_absolute: bool = False  # dates or a stated order, which never start again
    has_offsets: bool = True
    is_time_of_day: bool = False
    unit: float = 1.0  # the seconds in one of `ticks`
    origin: float = 0.0  # the seconds from a midnight, which starts a Sunday if there are dates

    @property
    def seconds(self) -> np.ndarray:
        return self.ticks * self.unit + self.origin


def readings(texts: tuple[str, ...]) -> list[Times]:
    """One for each order of day, month and year that fits them all. Empty if they are not times."""
    dates, zones, has_offsets = dict[str, int](), set(), True
    numbers, clocks = np.empty(len(texts), np.int64), np.zeros(len(texts))
    for places in _alike_but_for_digits(texts):
        own = [texts[place] for place in places]
        if match := CLOCK.fullmatch(own[0]):
            zones.add(match["zone"].upper() if not match["sign"] else "")
            clocks[places], end = _seconds(match, own), match.end("date")
            own = [text[:end] for text in own]
        has_offsets &= bool(match and (match["sign"] or match["zone"]))
        numbers[places] = [dates.setdefault(date, len(dates)) for date in own]
    if len(zones - {"", "Z", "UTC", "GMT"}) > 1:  # such as CET and CEST, which give no offsets
        return []
    if list(dates) == [""]:
        return [Times(clocks, is_time_of_day=True)]
    found = []
    for days in map(np.array, _days(list(dates))):
        sunday = days.min() // 7 * 7  # the numbers stay small, so fractions of a second survive
        found.append(Times((days - sunday)[numbers] * DAY + clocks, True, has_offsets))
    return found


def lacks_half_of_day(text: str) -> bool:
    """Whether it could be a time of the morning, or of the afternoon."""
    clock = CLOCK.fullmatch(text)
    is_bare = clock and not any(clock.group("half", "zone", "sign")) and "T" not in text[10:11]
    return bool(clock and is_bare and 1 <= int(clock["hour"]) <= 12)


def since_1970(ticks: np.ndarray, unit: float) -> Times:
    """That year began on a Thursday."""
    return Times(ticks, is_absolute=True, has_offsets=False, unit=unit, origin=4 * DAY)


def in_format(texts: tuple[str, ...], time_format: str) -> Times:
    """Raises a ValueError that names the text that does not fit."""
    moments = (datetime.strptime(text, time_format) for text in texts)
    seconds = [each.replace(tzinfo=each.tzinfo or UTC).timestamp() for each in moments]
    return Times(np.array(seconds), is_absolute=True)


def _alike_but_for_digits(texts: tuple[str, ...]) -> Iterator[list[int]]:
    """The places of texts that have their fields in the same columns, a block at a time."""
    for start in range(0, len(texts), BLOCK_TEXTS):
        groups = defaultdict[bytes, list[int]](list)
        for place, text in enumerate(texts[start : start + BLOCK_TEXTS], start):
            groups[text.encode(errors="replace").translate(ZEROED)].append(place)
        yield from groups.values()


def _seconds(clock: re.Match[str], texts: list[str]) -> np.ndarray:
    """Since midnight, for texts that are like the one that was matched."""
    digits = np.array(texts).view(np.int32).reshape(len(texts), -1) - ord("0")

    def field(name: str) -> np.ndarray:
        start, stop = clock.span(name)
        return digits[:, start:stop] @ 10.0 ** np.arange(stop - start)[::-1]

    hour, half = field("hour"), clock["half"]
    hour = hour % 12 + 12 * (half in "pP") if half else hour
    second = field("second") + field("fraction") / 10.0 ** len(clock["fraction"] or "")
    offset = (3600 * field("hours") + 60 * field("minutes")) * (-1 if clock["sign"] == "-" else 1)
    return 3600 * hour + 60 * field("minute") + second - offset


def _days(dates: list[str]) -> list[list[int]]:
    if all(elapsed := list(map(ELAPSED_DAYS.fullmatch, dates))):
        return [[int(match[1]) for match in elapsed if match]]
    spaced = [" ".join(re.findall(r"[^\W_]+", WEEKDAY.sub("", date))) for date in dates]
    found = []
    for date_format in DATE_FORMATS:
        with suppress(ValueError):
            found.append([datetime.strptime(date, date_format).toordinal() for date in spaced])
    return found
