"""One estimate of a value, and the answer that several of them come to."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np


def student(freedom: float) -> float:
    """The 97.5% point of Student's t."""
    if freedom >= 20:  # Fisher's series is good to six digits here, and saves a slow import
        return float(
            np.polyval([1.5895341, 2.5558497, 2.8224986, 2.3722712, 1.959964], 1 / freedom)
        )
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975)) if freedom >= 1 else math.inf


@dataclass(frozen=True)
class Estimate:
    method: str
    value: float
    margin: float  # half of its own 95% interval
    # How much each of the sample's independent units moved it, to pair it with another.
    shares: np.ndarray | None = None

    @classmethod
    def of(cls, method: str, value: float, shares: np.ndarray, variance: float = 0.0) -> Self:
        """`variance` is any more that the shares do not show."""
        count, shares = len(shares), shares - shares.mean()
        variance += float(shares @ shares) * count / max(count - 1, 1)
        return cls(
            method,
            float(value),
            student(count - 1) * math.sqrt(variance) if count > 1 else math.inf,
            shares,
        )

    @property
    def low(self) -> float:
        return self.value - self.margin

    @property
    def high(self) -> float:
        return self.value + self.margin

    def record(self) -> dict[str, Any]:
        return {"method": self.method, "estimate": self.value, "low": self.low, "high": self.high}


def hull(estimates: list[Estimate]) -> tuple[float, float]:
    return min(each.low for each in estimates), max(each.high for each in estimates)


@dataclass(frozen=True)
class Answer:
    """`low` and `high` bound the true value. They are infinite where nothing does."""

    lead: Estimate  # the best estimate, with its sampling noise alone
    low: float
    high: float
    unsupported: float = 0.0
    estimates: list[Estimate] = field(default_factory=list)
    doubt: str | None = None  # why the logs cannot answer, and what data would help
    checks: dict[str, Any] = field(default_factory=dict)
    is_observed: bool = False  # in the returns, so that only their number limits it

    @property
    def value(self) -> float:
        return self.lead.value
