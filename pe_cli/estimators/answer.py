"""What the logs say of one policy, and of one policy beside another."""

from dataclasses import dataclass, field, replace
from enum import Enum

from pe_cli.estimators.allowances import skew
from pe_cli.estimators.estimate import (
    LEVEL,
    Allowance,
    Checks,
    Declined,
    Estimate,
    Interval,
    Method,
    Reason,
)


class Verdict(Enum):
    """Whether the logs can answer. The value is the template of the reason why not."""

    DETERMINED = ""
    NO_ESTIMATE = "no method passes its checks. More episodes, or more varied ones, would help."
    CONFOUNDED = (
        "the logged probabilities show that the logging policy saw something that matters and is "
        "not in the logs, and they are too uneven to answer alone. Log what it saw. {more}"
    )
    NOT_MARKOV = (
        "earlier steps matter beyond the present observation, and no model of them could be "
        "fitted. Give the `policy` itself, with logs of its actions, or more episodes."
    )
    UNSUPPORTED = "the policy has a {unsupported:.0%} chance of leaving what the logs show. {more}"
    TOO_WIDE = (
        "the interval, {low:.4g} to {high:.4g}, covers most of the possible range, {least:.4g} to "
        "{most:.4g}. {more}"
    )
    IMPOSSIBLE_MODEL = (
        "these rewards allow values from {least:.4g} to {most:.4g}, and these features give "
        "{model:.4g}. Leave the features to pe, or use fewer."
    )


@dataclass(frozen=True)
class Answer:
    estimate: Estimate  # the one that gave the number, with all of its allowances
    limits: Interval  # the values that the rewards allow
    verdict: Verdict
    is_logging_policy: bool
    estimates: tuple[Estimate, ...]  # all that were weighed
    declined: tuple[Declined, ...] = ()
    checks: Checks = field(default_factory=Checks)
    model_value: float | None = None  # of the model that a solver fitted
    is_model_poor: bool = False  # the user fixed it, and its value is far from the logs' answer

    @property
    def value(self) -> float:
        return self.estimate.value

    @property
    def method(self) -> Method:
        return self.estimate.method

    @property
    def allowances(self) -> tuple[Allowance, ...]:
        return self.estimate.allowances

    @property
    def unsupported(self) -> float:
        return self.estimate.unsupported

    @property
    def is_determined(self) -> bool:
        return self.verdict is Verdict.DETERMINED

    def interval(self, level: float = LEVEL) -> Interval:
        """For the true value. It holds `value`, and is infinite where nothing bounds it."""
        return _within(self.estimate, self.limits, level)

    @property
    def advice(self) -> str | None:
        """Why the logs cannot answer, and what data would help."""
        more = "Logs from a policy more like it, or from one that explores more, would help."
        if self.is_logging_policy:
            more = "Longer episodes would help, or a `horizon` that they cover."
        (low, high), (least, most) = self.interval(), self.limits
        facts = {"low": low, "high": high, "least": least, "most": most, "more": more}
        text = self.verdict.value
        return text.format(**facts, unsupported=self.unsupported, model=self.model_value) or None

    def __sub__(self, other: "Answer") -> "Gain":
        gain = self.estimate - other.estimate
        # Skew is a trait of the noise, so the gain has its own, whatever each side had.
        biases = tuple(each for each in gain.allowances if each.reason is not Reason.SKEW)
        if len(biases) < len(gain.allowances):
            gain = replace(gain, allowances=biases).allowing(skew(gain))
        return Gain(self, other, gain)


@dataclass(frozen=True)
class Gain:
    """`answer - baseline`."""

    answer: Answer
    baseline: Answer
    estimate: Estimate

    @property
    def value(self) -> float:
        return self.estimate.value

    def interval(self, level: float = LEVEL) -> Interval:
        ours, theirs = self.answer.interval(level), self.baseline.interval(level)
        possible = Interval(ours.low - theirs.high, ours.high - theirs.low)
        return _within(self.estimate, possible, level)


def _within(estimate: Estimate, limits: Interval, level: float) -> Interval:
    low, high = estimate.interval(level)
    return Interval(
        min(max(low, limits.low), estimate.value), max(min(high, limits.high), estimate.value)
    )
