"""An estimate of a value, with its sampling noise and bounds on its bias. Estimates subtract."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple, Self, TypeAlias

import numpy as np

from pe_cli.data.roster import effective_size
from pe_cli.models.crossfit import FOLDS
from pe_cli.models.target import Target

if TYPE_CHECKING:
    from pe_cli.models.history.findings import Findings

LEVEL = 0.95


class Method(StrEnum):
    RETURNS = "the logged returns"
    COMPLETED_RETURNS = "the logged returns, completed by a model"
    COUNTED = "the counted model"
    LSTD = "LSTD on kernels"
    SIMULATOR = "a learned simulator"
    HISTORY = "a simulator of histories, corrected"
    ONE_STEP = "doubly robust"
    STAGEWISE = "doubly robust, step by step"
    IMPORTANCE = "weighted importance sampling"
    DOUBLY_ROBUST = "weighted doubly robust"
    FITTED = "the fitted model"


class Reason(StrEnum):
    """Why an estimate may be further from the truth than its standard error says."""

    SKEW = "skew"  # the mean of skewed terms is not yet normal
    RARE = "rare"  # all episodes agree, but a rare one might not
    TAIL = "tail"  # what would have followed a timeout
    DRIFT = "drift"  # the states were still changing at the timeouts
    UNSUPPORTED = "unsupported"  # states and actions that the logs never show
    MODEL_SPREAD = "model spread"  # fits of one method differ
    SHRINKAGE = "shrinkage"  # linear fits pull a policy's value towards the logged one
    EXTRAPOLATION = "extrapolation"  # a simulator errs more, the further a policy is from the logs
    MISSES = "misses"  # a few logged steps on its way all went otherwise than a simulator says
    SOLVER = "solver"  # the equations were solved only to a tolerance
    DISAGREEMENT = "disagreement"  # another method's estimate lies elsewhere
    CONFOUNDING = "confounding"  # a hidden cause of the logged actions, of the strength asked for
    OFFSET = "offset"  # the number was moved, and its interval was not


class Allowance(NamedTuple):
    """A bound on one bias: the truth may lie this far below or above the estimate."""

    reason: Reason
    below: float
    above: float

    @classmethod
    def towards(cls, reason: Reason, *offsets: float) -> Self:
        """It reaches each of these signed distances from the estimate."""
        return cls(reason, max(0.0, -min(offsets)), max(0.0, *offsets))

    @classmethod
    def unknown(
        cls, reason: Reason, share: float, assumed: float, bounds: tuple[float, float]
    ) -> Self:
        """A `share` of the value may be anything within `bounds`. The estimate took that part of
        its sum to be `assumed`."""
        return cls.towards(reason, *(share * bound - assumed if share else 0 for bound in bounds))


class Interval(NamedTuple):
    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low

    def meets(self, other: "Interval") -> bool:
        slack = 1e-9 * min(map(abs, (*self, *other)))  # for rounding, where there is no noise
        return self.low <= other.high + slack and other.low <= self.high + slack


@dataclass(frozen=True)
class Influence:
    """The influence function at each independent unit, which is usually an episode.

    `effects` are scaled so that their squares add up to the estimate's variance.
    """

    units: np.ndarray  # their numbers
    effects: np.ndarray
    freedom: float  # the degrees of freedom of that variance
    variance: float = field(init=False)

    @classmethod
    def of(cls, units: np.ndarray, effects: np.ndarray) -> Self:
        """From first-order effects on the estimate. Those of one unit add up."""
        effects = effects - effects.mean()
        if not (units[1:] > units[:-1]).all():
            units, effects = _by_unit(units, effects)
        count = len(units)
        return cls(units, math.sqrt(count / max(count - 1, 1)) * effects, count - 1)

    def __post_init__(self) -> None:
        object.__setattr__(self, "variance", float(self.effects @ self.effects))

    def __add__(self, other: "Influence") -> "Influence":
        return self._joined(np.add, other)

    def __sub__(self, other: "Influence") -> "Influence":
        return self._joined(np.subtract, other)

    def _joined(self, join: np.ufunc, other: "Influence") -> "Influence":
        freedom = min(self.freedom, other.freedom)
        if self.units is other.units or np.array_equal(self.units, other.units):
            return Influence(self.units, join(self.effects, other.effects), freedom)
        units = np.concatenate([self.units, other.units])
        effects = np.concatenate([self.effects, join(0, other.effects)])
        return Influence(*_by_unit(units, effects), freedom)

    def with_leverages(self, shares: np.ndarray) -> "Influence":
        """A unit with a large share of the population pulls the estimate towards itself, and so
        hides its own noise. This undoes that, after Bell and McCaffrey (2002)."""
        own = np.append(shares, 0)[np.minimum(self.units, len(shares))]
        scales = np.sqrt((1 - 1 / len(own)) / np.maximum(1 - own, 1e-9))
        freedom = min(self.freedom, max(effective_size(shares) - 1, 1))
        return Influence(self.units, scales * self.effects, freedom)


def _by_unit(units: np.ndarray, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct = np.flatnonzero(np.bincount(units))
    return distinct, np.bincount(units, effects)[distinct]


@dataclass(frozen=True)
class SimulatorCheck:
    passed: bool
    unexplained: float  # the share of a step's variance that it misses
    miss: float | None  # its error in the logging policy's value, unless its steps are exact


@dataclass(frozen=True)
class Checks:
    """What methods found out on the way. Each is None until a method has measured it."""

    simulator: SimulatorCheck | None = None
    effective_episodes: float | None = None
    drifts: bool | None = None
    findings: "Findings | None" = None  # on the past, and on what the logger saw


@dataclass(frozen=True, eq=False)
class Footprint:
    """How a policy departs from the logs: how much more than usual it makes some rows count.

    A model's errors reach a value through these weights. So two policies share those errors as far
    as their footprints in that model are alike.
    """

    model: Hashable  # names it among the models of one set of logs, in any process
    weights: np.ndarray

    def distance(self, other: "Footprint | None") -> float:
        """From 0 for the same policy, to 1 for unrelated ones or another model."""
        if not other or other.model != self.model or other.weights.shape != self.weights.shape:
            return 1.0
        sizes = math.hypot(np.linalg.norm(self.weights), np.linalg.norm(other.weights))
        return min(float(np.linalg.norm(self.weights - other.weights)) / (sizes or 1), 1.0)


@dataclass(frozen=True)
class Estimate:
    method: Method
    value: float
    influence: Influence
    # For models with no influence function: each fold's effect, by leaving it out. Their squares
    # add up to a variance too.
    jackknife: np.ndarray = field(default_factory=lambda: np.zeros(FOLDS))
    extra_variance: float = 0.0  # noise that only an estimate with a like footprint shares
    footprint: Footprint | None = None
    allowances: tuple[Allowance, ...] = ()
    unsupported: float = 0.0  # the discounted chance of going where the logs say nothing
    is_check: bool = False  # it may widen the answer, but gives the number only if nothing else can
    checks: Checks = Checks()

    @property
    def variance(self) -> float:
        return sum(variance for variance, _ in self._noises) + self.extra_variance

    @property
    def _noises(self) -> list[tuple[float, float]]:
        """Each estimated variance, with its degrees of freedom."""
        influence, folds = self.influence, self.jackknife
        return [(influence.variance, influence.freedom), (folds @ folds, len(folds) - 1)]

    def margin(self, level: float = LEVEL) -> float:
        """Half of Student's interval, with Welch and Satterthwaite's degrees of freedom."""
        if not self.influence.freedom:
            return math.inf
        if not (total := self.variance):
            return 0.0
        scarcity = sum((variance / total) ** 2 / freedom for variance, freedom in self._noises)
        return student(1 / max(scarcity, 1e-9), level) * math.sqrt(total)

    def interval(self, level: float = LEVEL) -> Interval:
        """The noise, and beyond it all the allowances at their worst."""
        margin = self.margin(level)
        return Interval(
            self.value - margin - sum(each.below for each in self.allowances),
            self.value + margin + sum(each.above for each in self.allowances),
        )

    def allowing(self, *allowances: Allowance) -> Self:
        added = (each for each in allowances if each.below or each.above)
        return replace(self, allowances=(*self.allowances, *added))

    def moved_to(self, value: float) -> Self:
        """Another number, with the same interval."""
        offset = value - self.value
        return replace(self, value=value).allowing(Allowance(Reason.OFFSET, offset, -offset))

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The gain over `other`. Noise that the two share cancels. Their biases may not, but for a
        simulator's, as far as their footprints are alike."""
        distance = self.footprint.distance(other.footprint) if self.footprint else 1.0
        mirrored = (Allowance(each.reason, each.above, each.below) for each in other.allowances)
        allowances = [*self.allowances, *mirrored]
        if distance < 1:
            errors = [each.below for each in allowances if each.reason is Reason.EXTRAPOLATION]
            error = max(distance * sum(errors), 2 * max(errors, default=0) - sum(errors))
            # Both were run in the one world where the misses are real, so those shifts subtract.
            shift = sum(e.above - e.below for e in allowances if e.reason is Reason.MISSES)
            allowances = [
                *(e for e in allowances if e.reason not in (Reason.EXTRAPOLATION, Reason.MISSES)),
                Allowance(Reason.EXTRAPOLATION, error, error),
                Allowance.towards(Reason.MISSES, shift),
            ]
        gain = Estimate(
            self.method,
            self.value - other.value,
            self.influence - other.influence,
            self.jackknife - other.jackknife,
            distance**2 * (self.extra_variance + other.extra_variance),
        )
        return gain.allowing(*allowances)


@dataclass(frozen=True)
class Declined:
    """A method that applies to such logs, but not to these."""

    method: Method
    reason: str  # for people to read
    checks: Checks = Checks()


# It takes the policy to value, and a baseline: the logging policy's value. It returns None if it is
# not meant for this kind of logs.
Estimator: TypeAlias = Callable[[Target, Estimate], Estimate | Declined | None]


def pooled(members: list[Estimate]) -> Estimate:
    """The median of several fits of one method, with an interval that spans all of theirs."""
    median = sorted(members, key=lambda each: each.value)[len(members) // 2]
    return spanning(median, members)


def spanning(estimate: Estimate, others: list[Estimate]) -> Estimate:
    """The estimate, with an allowance that takes in the others' intervals."""
    own, intervals = estimate.interval(), [each.interval() for each in others]
    below = max(0.0, *(own.low - each.low for each in intervals))
    above = max(0.0, *(each.high - own.high for each in intervals))
    return estimate.allowing(Allowance(Reason.MODEL_SPREAD, below, above))


def student(freedom: float, level: float = LEVEL) -> float:
    """The two-sided quantile of Student's t."""
    if level == 0.95 and freedom >= 20:
        # Fisher's series is good to six digits here, and spares a small run a slow import.
        series = 1.959964, 2.3722712, 2.8224986, 2.5558497, 1.5895341
        return float(sum(term / freedom**power for power, term in enumerate(series)))
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + level) / 2))
