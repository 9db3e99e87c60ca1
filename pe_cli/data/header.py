"""What is known of a data set besides its rows."""

import math
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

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
    dtypes: dict[str, str] = field(default_factory=dict)  # by part
    is_nested: bool = False  # the parts were a dictionary or a tuple, rather than columns

    @property
    def names(self) -> list[str]:
        return [dimension.name for dimension in self.dimensions]

    @property
    def vocabulary(self) -> dict[str, tuple[str, ...]]:
        return {each.name: each.labels for each in self.dimensions if each.labels}

    def shaped(self, rows: np.ndarray) -> Any:
        """A new copy of some rows, in the form in which they were logged."""
        parts, start = {}, 0
        for name, shape in self.parts.items():
            values = rows[:, start : start + math.prod(shape)].reshape(len(rows), *shape)
            if labels := self.dimensions[start].labels:
                parts[name] = np.array(labels)[values.astype(np.int64)]
            else:
                parts[name] = values.astype(self.dtypes.get(name, "float64"))
            start += math.prod(shape)
        if not self.is_nested and len(parts) == 1:
            return next(iter(parts.values()))
        if not self.is_nested and not self.vocabulary:
            return np.column_stack([each.reshape(len(rows), -1) for each in parts.values()])
        nested: dict[str, Any] = {}
        for name, values in parts.items():
            *groups, leaf = name.split("/")
            reduce(lambda level, group: level.setdefault(group, {}), groups, nested)[leaf] = values
        return (
            tuple(nested.values()) if all(name.startswith("_index_") for name in nested) else nested
        )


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
    extras: dict[str, slice] = field(default_factory=dict)  # where each lies in a row's extras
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
