"""Dates and times of day that were written as text."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

DAY = 86400
CLOCK = re.compile(
    r"(?P<date>.*?)(?:^|[\sT,]+)(?P<hour>\d{1,2})(?=:|\s*[ap]\.?m)"
    r"(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?)?\s*(?:(?P<half>[ap])\.?m\.?)?\s*"
    r"(?P<zone>[a-z]{0,5})\s*(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?",
    re.IGNORECASE,
)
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
    dates, clocks, zones, has_offsets = [], [], set(), True
    for text in texts:
        if match := CLOCK.fullmatch(text):
            zones.add(match["zone"].upper() if not match["sign"] else "")
        has_offsets &= bool(match and (match["sign"] or match["zone"]))
        dates.append(match["date"] if match else text)
        clocks.append(_seconds(match) if match else 0.0)
    if len(zones - {"", "Z", "UTC", "GMT"}) > 1:  # such as CET and CEST, which give no offsets
        return []
    distinct = list(dict.fromkeys(dates))
    if distinct == [""]:
        return [Times(np.array(clocks), is_time_of_day=True)]
    found = []
    for days in _days(distinct):
        sunday = min(days) // 7 * 7  # the numbers stay small, so fractions of a second survive
        midnights = {date: (day - sunday) * DAY for date, day in zip(distinct, days, strict=True)}
        found.append(Times(np.add([midnights[date] for date in dates], clocks), True, has_offsets))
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


def _seconds(clock: re.Match[str]) -> float:
    hour, minute, second, half, sign, hours, minutes = clock.group(
        "hour", "minute", "second", "half", "sign", "hours", "minutes"
    )
    hour = int(hour) % 12 + 12 * (half in "pP") if half else int(hour)
    offset = int(f"{sign}1") * (3600 * int(hours) + 60 * int(minutes or 0)) if sign else 0
    return 3600 * hour + 60 * int(minute or 0) + float((second or "0").replace(",", ".")) - offset


def _days(dates: list[str]) -> list[list[int]]:
    if all(elapsed := list(map(ELAPSED_DAYS.fullmatch, dates))):
        return [[int(match[1]) for match in elapsed if match]]
    spaced = [" ".join(re.findall(r"[^\W_]+", WEEKDAY.sub("", date))) for date in dates]
    found = []
    for date_format in DATE_FORMATS:
        with suppress(ValueError):
            found.append([datetime.strptime(date, date_format).toordinal() for date in spaced])
    return found
