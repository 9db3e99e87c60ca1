"""What the logs say of one policy, in the figures that are shown and stored."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from pe_cli.data.schema import Space
from pe_cli.estimators.answer import Answer, Gain, Verdict
from pe_cli.estimators.appraisal import Appraisal, Effect
from pe_cli.estimators.estimate import LEVEL, Checks, Estimate
from pe_cli.results.assumptions import Assumption, assumptions_of


@dataclass(frozen=True)
class Value:
    """An estimate with its 95% interval. What the run could not give is None."""

    estimate: float | None = None
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, source: Answer | Gain | Estimate, level: float = LEVEL) -> Self:
        return cls(*map(finite, (source.value, *source.interval(level))))

    @property
    def is_surely_positive(self) -> bool:
        return self.low is not None and self.low > 0

    @property
    def is_surely_negative(self) -> bool:
        return self.high is not None and self.high < 0

    def merit(self, minimize: bool) -> "Value":
        """With the sign that makes more better."""
        if not minimize:
            return self
        return Value(*(each and -each for each in (self.estimate, self.high, self.low)))


@dataclass(frozen=True)
class BiasBound:
    reason: str
    below: float | None  # None where nothing bounds it
    above: float | None


@dataclass(frozen=True)
class Weighed(Value):
    """One method's own estimate."""

    method: str = ""
    standard_error: float | None = None
    allowances: tuple[BiasBound, ...] = ()


@dataclass(frozen=True)
class Metric:
    """A policy's effect on another column. The logging policy has no `gain`."""

    value: Value
    gain: Value | None = None
    minimize: bool = False
    advice: str | None = None  # why the logs cannot answer, if they cannot


@dataclass(frozen=True)
class Segment:
    """A policy's effect on some of the episodes."""

    episodes: int
    value: Value
    gain: Value | None = None
    advice: str | None = None


@dataclass(frozen=True)
class ObservedStrength:
    """The column that moves the odds of the logged actions most, on the scale of `robustness`."""

    column: str
    strength: float


@dataclass(frozen=True)
class AnswerReport:
    """With no `verdict`, the solver stopped short, and `value` is only that of its last iterate."""

    value: Value = Value()
    method: str | None = None  # the one that gave the number
    verdict: Verdict | None = None
    advice: str | None = None  # why the logs cannot answer, and what data would help
    trusted: bool | None = None
    model_value: float | None = None
    gain: Value | None = None  # over the logging policy, if the policy is another
    unsupported: float | None = None
    allowances: tuple[BiasBound, ...] = ()
    estimates: tuple[Weighed, ...] = ()
    declined: dict[str, str] = field(default_factory=dict)  # the reasons, by method
    checks: dict[str, Any] = field(default_factory=dict)  # figures, only to be looked up
    remarks: tuple[str, ...] = ()  # the checks that a reader should know of
    metrics: dict[str, Metric] = field(default_factory=dict)  # by column
    segments: dict[str, dict[str, Segment]] = field(default_factory=dict)  # by column and label
    agreement: float | None = None  # the share of the logged actions that the policy would take
    effective_episodes: float | None = None
    unused_propensities: str | None = None  # why the logged ones did not give the number
    episodes_needed: int | None = None  # in all, to decide an undecided gain four times in five
    robustness: float | None = None  # the least `confounding` at which the gain may be zero
    observed_strength: ObservedStrength | None = None
    assumptions: tuple[Assumption, ...] = ()

    @classmethod
    def of(cls, answer: Answer, gain: Gain | None, observations: Space | None) -> Self:
        return cls(
            Value.of(answer),
            str(answer.method),
            answer.verdict,
            answer.advice,
            answer.is_determined,
            finite(answer.model_value),
            Value.of(gain) if gain else None,
            float(answer.unsupported),
            _bounds(answer.estimate),
            tuple(map(_weighed, answer.estimates)),
            {str(each.method): each.reason for each in answer.declined},
            {name: each for name, each in asdict(answer.checks).items() if each is not None},
            _remarks(answer.checks, observations),
        )

    @classmethod
    def in_full(cls, appraisal: Appraisal) -> Self:
        target, level, strongest = appraisal.target, appraisal.level, appraisal.strongest_column
        observations = target.models.logs.header.observations
        metrics = {
            name: Metric(**_figures(each, level), minimize=name in appraisal.minimized)
            for name, each in appraisal.metrics.items()
        }
        segments = {
            column: {
                k: Segment(each.episodes, **_figures(each.effect, level))
                for k, each in parts.items()
            }
            for column, parts in appraisal.segments.items()
        }
        name = strongest and (
            observations.names[strongest[0]] if observations else f"feature {strongest[0]}"
        )
        return replace(
            cls.of(*appraisal.effect, observations),
            metrics=metrics,
            segments=segments,
            **appraisal.overlap._asdict(),
            episodes_needed=appraisal.episodes_needed,
            robustness=appraisal.robustness,
            observed_strength=ObservedStrength(str(name), strongest[1]) if strongest else None,
            assumptions=assumptions_of(target, appraisal.effect.answer),
        )

    @property
    def is_undetermined(self) -> bool:
        return self.verdict not in (None, Verdict.DETERMINED)


def model_warnings(answer: Answer | None) -> list[str]:
    if not (answer and answer.is_model_poor):
        return []
    return [
        f"This model values the start states at {answer.model_value:.6g}, but the logs put their "
        f"value near {answer.value:.6g}. Its features or its penalty do not suit them."
    ]


def finite(number: float | None) -> float | None:
    return float(number) if number is not None and math.isfinite(number) else None


def _figures(effect: Effect | None, level: float) -> dict[str, Any]:
    if not effect:
        return {"value": Value(), "advice": "there are too few episodes to judge by."}
    gain = Value.of(effect.gain, level) if effect.gain else None
    return {"value": Value.of(effect.answer, level), "gain": gain, "advice": effect.answer.advice}


def _remarks(checks: Checks, observations: Space | None) -> tuple[str, ...]:
    remarks = []
    if checks.simulator and not checks.simulator.passed:
        remarks.append(
            "a learned simulator could not reproduce the logged returns, so it was left out"
        )
    if checks.drifts:
        remarks.append("the states still drift when episodes are cut off, so the interval is wider")
    if checks.findings and (found := checks.findings.history):
        remarks.append(
            f"earlier steps predict {found.subject(observations)} beyond the present "
            "observation, so no estimate takes that for the whole state"
        )
    if checks.findings and (found := checks.findings.confounding):
        remarks.append(
            f"the logging policy saw something that is not logged and predicts "
            f"{found.subject(observations)}, so the answer rests on its logged probabilities"
        )
    return tuple(remarks)


def _weighed(estimate: Estimate) -> Weighed:
    value, error = Value.of(estimate), finite(math.sqrt(estimate.variance))
    return Weighed(
        value.estimate, value.low, value.high, str(estimate.method), error, _bounds(estimate)
    )


def _bounds(estimate: Estimate) -> tuple[BiasBound, ...]:
    return tuple(
        BiasBound(str(each.reason), finite(each.below), finite(each.above))
        for each in estimate.allowances
    )
