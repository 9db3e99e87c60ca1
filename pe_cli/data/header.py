"""What is known of a data set besides its rows."""

import math
from dataclasses import dataclass, field

import numpy as np

from pe_cli.data.matrices import FeatureMatrix
from pe_cli.system.errors import InputError


@dataclass(frozen=True)
class Dimension:
    """A discrete dimension holds ids from `low` to `high`, which have no order or distance."""

    name: str
    low: float = -math.inf
    high: float = math.inf
    discrete: bool = False
    labels: tuple[str, ...] = ()  # the text that each id stands for, if it was logged as text


@dataclass(frozen=True)
class Space:
    """Observations or actions. A row holds the numbers of each part in turn."""

    parts: dict[str, tuple[int, ...]]  # each part's shape as logged, by its name
    dimensions: list[Dimension]

    @property
    def names(self) -> list[str]:
        return [dimension.name for dimension in self.dimensions]

    @property
    def vocabulary(self) -> dict[str, tuple[str, ...]]:
        return {each.name: each.labels for each in self.dimensions if each.labels}


@dataclass(frozen=True)
class Reference:
    """States whose true values are known."""

    states: FeatureMatrix
    values: np.ndarray


@dataclass(frozen=True)
class Header:
    layout: str
    role: str  # of the states as stored: features, feature_indices or observations
    width: int
    observations: Space | None = None  # None for stored features
    actions: Space | None = None
    gammas: tuple[float, ...] = ()  # each discount that a file states
    initial_theta: np.ndarray | None = None
    reference: Reference | None = None
    has_ratios: bool = False
    columns: dict[str, list[str]] = field(default_factory=dict)  # their names, by role
    dropped: dict[str, int] = field(default_factory=dict)  # rows, by the reason
    notes: tuple[str, ...] = ()  # how the signs of the episodes were read
    doubts: tuple[str, ...] = ()  # signs that suggest another reading

    def discount(self, given: float | None, name: str) -> float:
        gammas = self.gammas if given is None else (given,)
        if not gammas:
            raise InputError(
                f"{name} has no discount. Pass `gamma`, or set the root attribute gamma."
            )
        if len(gammas) > 1:
            raise InputError(f"{name}: the files differ in gamma, {gammas}. Pass `gamma`.")
        if not 0 <= gammas[0] <= 1:
            raise InputError(f"{name}: gamma is {gammas[0]}. Pass a `gamma` from 0 to 1.")
        return gammas[0]
