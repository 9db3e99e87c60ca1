"""A request for a feature map, such as `tiles:bins=8`, and fitting it to some episodes."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from pe_cli.data.episodes import Episodes
from pe_cli.features.base import FeatureMap, Frame, Observed
from pe_cli.features.classic import MOST_TABLE_STATES, classic_choice
from pe_cli.features.kernel import Kernel
from pe_cli.features.onehot import OneHot
from pe_cli.features.smooth import Fourier, Polynomial, Radial, Raw
from pe_cli.features.tiles import Tiles
from pe_cli.system.errors import InputError

KINDS: dict[str, type[FeatureMap]] = {
    kind.kind: kind for kind in (Tiles, OneHot, Fourier, Radial, Polynomial, Raw, Kernel)
}
CLASSIC = "classic"
LARGEST_SETTING = 2**31 - 1

Bounds = tuple[float, ...] | None


@dataclass(frozen=True)
class Spec:
    kind: type[FeatureMap] | None  # None leaves it to the classic rule
    settings: dict[str, float]

    @classmethod
    def parse(cls, text: str) -> Self:
        """`KIND` or `KIND:NAME=VALUE,…`."""
        name, _, pairs = (piece.strip() for piece in text.lower().partition(":"))
        label = f"`features={text!r}`"
        if name not in (*KINDS, CLASSIC):
            raise InputError(f"{label}: the kind must be one of {', '.join(KINDS)}, {CLASSIC}.")
        kind = KINDS.get(name)
        defaults = kind.defaults if kind else {}
        settings = dict(defaults)
        for pair in filter(str.strip, pairs.split(",")):
            setting, _, written = (piece.strip() for piece in pair.partition("="))
            if setting not in settings:
                known = ", ".join(settings) or "no settings"
                raise InputError(f"{label}: unknown setting '{setting}'. {name} takes {known}.")
            whole = isinstance(defaults[setting], int)
            try:
                value = float(written)
            except ValueError:
                value = math.nan
            if not 0 < value <= LARGEST_SETTING or (whole and not value.is_integer()):
                rule = "a whole number" if whole else "a number"
                raise InputError(f"{label}: {setting} must be {rule} above 0 and below 2^31.")
            settings[setting] = value
        return cls(kind, settings)

    def fit(self, episodes: Episodes, low: Bounds = None, high: Bounds = None) -> FeatureMap:
        frame = frame_of(episodes, low, high)
        observed = frame.observed
        kind, settings = (
            (self.kind, self.settings) if self.kind else classic_choice(frame, episodes)
        )
        if kind in (Polynomial, Raw):
            # Bounds do not change what these span, and loose ones would ruin their conditioning.
            tight = np.array([observed.low, observed.high])
            frame = Frame(observed, *_with_given(tight, low, high, observed))
        is_one_number = low is None and observed.discrete.tolist() == [False]
        if kind is OneHot and is_one_number and observed.high[0] < MOST_TABLE_STATES:
            # So that theta[s] is the value of state s.
            frame = Frame(observed, np.minimum(frame.low, 0), frame.high)
        return kind.build(frame, settings)


def frame_of(episodes: Episodes, low: Bounds, high: Bounds) -> Frame:
    """Bounds are as given, else the file's where those are finite, else the data's."""
    observed = Observed.of(episodes)
    declared = np.array([(dimension.low, dimension.high) for dimension in observed.dimensions]).T
    bounds = np.where(np.isfinite(declared), declared, [observed.low, observed.high])
    lower, upper = _with_given(bounds, low, high, observed)
    return Frame(observed, lower, upper, episodes)


def _with_given(bounds: np.ndarray, low: Bounds, high: Bounds, observed: Observed) -> np.ndarray:
    names = [dimension.name for dimension in observed.dimensions]
    bounds = bounds.copy()
    for side, (name, given) in enumerate((("low", low), ("high", high))):
        if given and len(given) not in (1, len(names)):
            raise InputError(
                f"`{name}` has {len(given)} numbers. Give one, or one for each of the "
                f"{len(names)} dimensions: {', '.join(names[:24])}."
            )
        bounds[side] = given or bounds[side]
    varies = observed.high > observed.low
    for axis in np.flatnonzero((bounds[0] > bounds[1]) | ((bounds[0] == bounds[1]) & varies)):
        raise InputError(
            f"The bounds of {names[axis]} are {bounds[0, axis]:g} to {bounds[1, axis]:g}. "
            "Make `low` less than `high`."
        )
    return bounds
