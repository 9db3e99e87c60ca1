"""The page's charts: a line for each policy or segment, with its interval drawn to one scale."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from pe_cli.report.standings import Merit, effect_merit
from pe_cli.results.answers import Metric, Segment, Value

MARGIN = 3  # in per cent of a bar's room, at each end


class Bar(NamedTuple):
    """Places on a chart's scale, in per cent."""

    low: float
    estimate: float
    high: float
    mark: float | None  # of no gain


@dataclass(frozen=True)
class Line:
    label: str
    value: Value
    gain: Value | None = None
    merit: Merit = "undecided"
    note: str = ""
    advice: str | None = None  # why it has no figures
    bar: Bar | None = None

    @classmethod
    def of(cls, label: str, effect: Metric | Segment, minimize: bool, note: str = "") -> Self:
        merit = effect_merit(effect, minimize)
        return cls(label, effect.value, effect.gain, merit, note, effect.advice)


@dataclass(frozen=True)
class Chart:
    """Of gains, or of values where there is no other policy than the logging one."""

    heading: str
    lines: list[Line]
    has_gains: bool

    @classmethod
    def of(cls, heading: str, lines: list[Line]) -> Self:
        has_gains = any(line.gain for line in lines if not line.advice)
        drawn = [None if each.advice else each.gain if has_gains else each.value for each in lines]
        reach = [x for each in drawn if each for x in vars(each).values() if x is not None]
        reach += [0.0] * has_gains
        if has_gains or len(lines) > 1:
            lines = [
                replace(line, bar=_bar(own, min(reach), max(reach), has_gains))
                if own and own.estimate is not None
                else line
                for line, own in zip(lines, drawn, strict=True)
            ]
        return cls(heading, lines, has_gains)


def strength_place(strength: float, most: float) -> float:
    """On a scale of odds ratios from 1 to `most`, in per cent."""
    return _place(math.log(max(strength, 1)), 0, math.log(most))


def _bar(value: Value, least: float, most: float, has_mark: bool) -> Bar:
    ends = least if value.low is None else value.low, most if value.high is None else value.high
    low, high, estimate, zero = (
        _place(each, least, most) for each in (*ends, value.estimate or 0, 0)
    )
    return Bar(low, estimate, high, zero if has_mark else None)


def _place(number: float, least: float, most: float) -> float:
    return round(MARGIN + (100 - 2 * MARGIN) * (number - least) / (most - least or 1), 2)
