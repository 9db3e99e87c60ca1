"""Reading `--features`, and choosing a map where the user names none."""

import math
from dataclasses import dataclass

import numpy as np

from pe_cli.errors import InputError
from pe_cli.features.base import FeatureMap, Frame, Observed, spans
from pe_cli.features.onehot import OneHot
from pe_cli.features.smooth import Polynomial, Raw
from pe_cli.features.storage import KINDS
from pe_cli.features.tiles import Tiles

LARGEST_SETTING = 2**31 - 1
# A chosen map has a feature for about this many rows, and stays small enough to solve directly.
ROWS_PER_FEATURE = 15
MOST_TILES = 3200
MOST_TERMS = 256
SAFE_GROWTH = 0.005
MOST_TABLE_STATES = 1 << 22


@dataclass(frozen=True)
class Spec:
    kind: type[FeatureMap]
    settings: dict[str, float]


def parse_spec(text: str) -> Spec:
    """`KIND` or `KIND:NAME=VALUE,…`."""
    name, _, pairs = (piece.strip() for piece in text.lower().partition(":"))
    if name not in KINDS:
        raise InputError(f"--features {text}: the kind must be one of {', '.join(KINDS)}.")
    kind = KINDS[name]
    settings = dict(kind.defaults)
    for pair in filter(str.strip, pairs.split(",")):
        setting, _, written = (piece.strip() for piece in pair.partition("="))
        if setting not in settings:
            known = ", ".join(settings) or "no settings"
            raise InputError(
                f"--features {text}: unknown setting '{setting}'. {name} takes {known}."
            )
        whole = isinstance(kind.defaults[setting], int)
        try:
            value = float(written)
        except ValueError:
            value = math.nan
        if not 0 < value <= LARGEST_SETTING or (whole and not value.is_integer()):
            rule = "a whole number" if whole else "a number"
            raise InputError(f"--features {text}: {setting} must be {rule} above 0 and below 2^31.")
        settings[setting] = value
    return Spec(kind, settings)


def build_map(
    spec: Spec | None,
    observed: Observed,
    low: tuple[float, ...] | None,
    high: tuple[float, ...] | None,
) -> FeatureMap:
    """Bounds come from the flags, else from the file where finite, else from the data."""
    declared = np.array([(dimension.low, dimension.high) for dimension in observed.dimensions]).T
    fallback = np.array([observed.low, observed.high])
    bounds = _with_flags(np.where(np.isfinite(declared), declared, fallback), low, high, observed)
    spec = spec or _choose(Frame(observed, *bounds))
    if spec.kind in (Polynomial, Raw):
        # Bounds do not change what these span, and loose ones would ruin their conditioning.
        bounds = _with_flags(fallback, low, high, observed)
    is_one_number = low is None and observed.discrete.tolist() == [False]
    if spec.kind is OneHot and is_one_number and observed.high[0] < MOST_TABLE_STATES:
        bounds[0] = min(bounds[0, 0], 0)  # so that theta[s] is the value of state s
    return spec.kind.build(Frame(observed, *bounds), spec.settings)


def _with_flags(
    bounds: np.ndarray,
    low: tuple[float, ...] | None,
    high: tuple[float, ...] | None,
    observed: Observed,
) -> np.ndarray:
    names = [dimension.name for dimension in observed.dimensions]
    bounds = bounds.copy()
    for side, (flag, given) in enumerate((("--low", low), ("--high", high))):
        if given and len(given) not in (1, len(names)):
            raise InputError(
                f"{flag} has {len(given)} numbers. Give one, or one for each of the "
                f"{len(names)} dimensions: {', '.join(names[:24])}."
            )
        bounds[side] = given or bounds[side]
    varies = observed.high > observed.low
    for axis in np.flatnonzero((bounds[0] > bounds[1]) | ((bounds[0] == bounds[1]) & varies)):
        raise InputError(
            f"The bounds of {names[axis]} are {bounds[0, axis]:g} to {bounds[1, axis]:g}. "
            "Make --low less than --high."
        )
    return bounds


def _choose(frame: Frame) -> Spec:
    """A table for few discrete states, tiles up to three dimensions, and a polynomial beyond."""
    observed = frame.observed
    discrete, affordable = observed.discrete, observed.rows / ROWS_PER_FEATURE
    levels = np.where(discrete, frame.high - frame.low, observed.high - observed.low) + 1
    states = math.prod(map(int, frame.high - frame.low + 1))
    is_table = discrete.all() or len(levels) == 1 or states <= max(1000, observed.rows)
    if discrete.tolist() == [True] or (
        observed.integral and is_table and states <= MOST_TABLE_STATES
    ):
        return Spec(OneHot, {})

    continuous, ids = np.flatnonzero(~discrete), math.prod(map(int, levels[discrete]))
    if 1 <= len(continuous) <= 3 and ids <= MOST_TABLE_STATES >> 10:
        tilings = 8
        cells = np.clip(affordable, tilings, MOST_TILES) / tilings / ids
        # Loose bounds leave most tiles empty, which costs nothing.
        filled = ((observed.high - observed.low) / spans(frame.low, frame.high))[continuous]
        share = np.clip(filled[filled > 0], 1e-6, 1).prod()
        bins = np.clip((cells / share) ** (1 / len(continuous)), 2, None)
        bins = min(bins, (MOST_TABLE_STATES / tilings / ids) ** (1 / len(continuous)))
        return Spec(Tiles, Tiles.defaults | {"tilings": tilings, "bins": int(bins)})

    # Whole groups of terms, so that no dimension is favoured: linear, then squares, then degrees.
    dimensions = len(levels)
    groups = [(1, dimensions + 1), (2, 2 * dimensions + 1)]
    groups += [(degree, math.comb(dimensions + degree, degree)) for degree in (2, 3, 4)]
    # A timeout's next state is valued by extrapolation. Where states spread, a term of degree p
    # grows p times as fast, and once that nears 1 − γ its weight runs wild.
    groups = groups[:1] + [
        group for group in groups[1:] if group[0] * observed.spreading < SAFE_GROWTH
    ]
    fitting = [group for group in groups if group[1] <= min(affordable, MOST_TERMS)]
    degree, terms = fitting[-1] if fitting else groups[0]
    return Spec(Polynomial, {"degree": degree, "terms": terms})
