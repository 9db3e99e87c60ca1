"""What is known of a data set besides its rows."""

from dataclasses import dataclass, field

import numpy as np

from pe_cli.data.convention import Convention
from pe_cli.data.matrices import FeatureMatrix
from pe_cli.data.schema import Dimension, Space
from pe_cli.system.errors import InputError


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
    files: int = 1
    conventions: tuple[Convention, ...] = ()  # each one that some file follows
    notes: tuple[str, ...] = ()  # the evidence for what the rows alone have settled
    doubts: tuple[str, ...] = ()  # signs that suggest another reading
    missing: dict[str, int] = field(default_factory=dict)  # cells, by the observation's column
    at_horizon: int = 0  # episodes that were cut at the horizon. Their last rows are terminal
    metrics: tuple[str, ...] = ()  # the columns' names
    counted_once: tuple[str, ...] = ()  # the metrics that are an episode's outcome, not a step's
    # A segment's column holds the numbers of its labels if it has any, and NaN where it is missing.
    segments: tuple[Dimension, ...] = ()

    def discount(self, given: float | None, name: str) -> float:
        gammas = self.gammas if given is None else (given,)
        if not gammas and any(each.one_step for each in self.conventions):
            return 1.0  # no reward is ever discounted
        if not gammas:
            raise InputError(
                f"{name} has no discount. Pass `gamma`, or set the root attribute gamma."
            )
        if len(gammas) > 1:
            raise InputError(f"{name}: the files differ in gamma, {gammas}. Pass `gamma`.")
        if not 0 <= gammas[0] <= 1:
            raise InputError(f"{name}: gamma is {gammas[0]}. Pass a `gamma` from 0 to 1.")
        return gammas[0]
