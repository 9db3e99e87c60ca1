"""All that a decision needs to know of a policy: its gain, and what stands beside and behind it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from pe_cli.estimators.answer import Answer, Gain
from pe_cli.estimators.assessment import Assessor
from pe_cli.estimators.combine import SavedModel
from pe_cli.estimators.comparison import joint_level
from pe_cli.estimators.estimate import LEVEL, Reason
from pe_cli.estimators.overlap import Overlap, overlap
from pe_cli.estimators.segments import segments_of
from pe_cli.models.nuisances import Nuisances
from pe_cli.models.sample import LEAST_EPISODES
from pe_cli.models.target import Target
from pe_cli.system.once import cached_property

if TYPE_CHECKING:
    from pe_cli.estimators.sensitivity import Sensitivity

# A gain this many standard errors from 0 is found four times in five: the normal's 97.5% and 80%.
POWER_SCORE = 1.96 + 0.84
# These allowances shrink as the noise does. More of the same episodes leave the others.
SHRINKING = Reason.SKEW, Reason.RARE, Reason.MODEL_SPREAD, Reason.OFFSET


class Effect(NamedTuple):
    answer: Answer
    gain: Gain | None  # None for the logging policy


class Segment(NamedTuple):
    episodes: int
    effect: Effect | None  # None if there are too few


@dataclass(frozen=True)
class Appraisal:
    target: Target
    effect: Effect
    overlap: Overlap
    metrics: dict[str, Effect] = field(default_factory=dict)
    minimized: frozenset[str] = frozenset()  # the metrics of which less is better
    segments: dict[str, dict[str, Segment]] = field(default_factory=dict)
    level: float = LEVEL  # at which all the metrics' and segments' intervals hold together
    robustness: float | None = None
    strongest_column: tuple[int, float] | None = None

    @property
    def episodes_needed(self) -> int | None:
        """For an undecided gain, were it as estimated. None if its possible bias is as large."""
        gain, count = self.effect.gain, len(self.target.models.returns.totals)
        if not (gain and gain.answer.is_determined and gain.baseline.is_determined):
            return None
        low, high = gain.interval()
        room, noise = abs(gain.value), gain.estimate.margin() * POWER_SCORE / 1.96
        for reason, below, above in gain.estimate.allowances:
            towards_zero = below if gain.value > 0 else above
            noise += towards_zero * (reason in SHRINKING)
            room -= 0 if reason in SHRINKING else towards_zero
        if not low <= 0 <= high or room <= 1e-6 * noise or not math.isfinite(noise):
            return None
        return max(math.ceil(count * (noise / room) ** 2), count + 1)


class Appraiser:
    """It shares the models of each metric and segment among the policies."""

    def __init__(
        self,
        models: Nuisances,
        metric_goals: Mapping[str, bool] | None = None,
        confounding: float | None = None,
    ) -> None:
        """`metric_goals` says whether less is better. `confounding` widens every interval."""
        self.models, self.assessor, self.confounding = models, Assessor(models), confounding
        self.minimized = frozenset(name for name, less in (metric_goals or {}).items() if less)

    def appraise(
        self,
        target: Target,
        model: SavedModel | None = None,
        target_on: Callable[[Nuisances], Target] | None = None,
    ) -> Appraisal:
        """`target_on` gives the same policy for a metric's or a segment's models."""
        target_on = target_on or target.on

        def effect_on(assessor: Assessor) -> Effect:
            own = target_on(assessor.models)
            return self._effect(own, assessor.assess(own), assessor)[0]

        answer = self.assessor.assess(target, model)
        metrics = {name: effect_on(each) for name, each in self._metrics.items()}
        segments = {
            column: {
                name: Segment(size, effect_on(own) if own else None)
                for name, (size, own) in parts.items()
            }
            for column, parts in self._segments.items()
        }
        effects = [*metrics.values(), *(s.effect for by in segments.values() for s in by.values())]
        estimates = [
            each.estimate
            for effect in effects
            if effect and effect.answer.is_determined
            for each in effect
            if each
        ]
        effect, sensitivity = self._effect(target, answer, self.assessor)
        robustness = strongest = None
        if sensitivity and not target.has_true_ratios and answer.is_determined:
            robustness = sensitivity.robustness()
            if self.models.rows.propensities is not None:
                strongest = self.models.rows.strongest_column
        return Appraisal(
            target,
            effect,
            overlap(target, answer),
            metrics,
            self.minimized,
            segments,
            joint_level(estimates),
            robustness,
            strongest,
        )

    def _effect(
        self, target: Target, answer: Answer, assessor: Assessor
    ) -> tuple[Effect, "Sensitivity | None"]:
        if target.is_logging_policy:
            return Effect(answer, None), None
        from pe_cli.estimators.sensitivity import Sensitivity

        sensitivity = Sensitivity(target, answer, assessor.logged)
        gain = sensitivity.gain
        if (self.confounding or 1) > 1 and answer.estimates:
            answer = sensitivity.allowing(float(self.confounding or 1))
            gain = answer - gain.baseline
        return Effect(answer, gain), sensitivity

    @cached_property
    def _metrics(self) -> dict[str, Assessor]:
        names = self.models.logs.header.metrics
        return {name: Assessor(self.models.of_metric(k)) for k, name in enumerate(names)}

    @cached_property
    def _segments(self) -> dict[str, dict[str, tuple[int, Assessor | None]]]:
        models, header, found = self.models, self.models.logs.header, {}
        observed = header.observations.names if header.observations else []
        for place, column in enumerate(header.segments):
            values = models.logs.roster.segments
            assert values is not None
            shares_dynamics = models.logs.is_one_step or column.name in observed
            counted = models.rows.ledger.counted[models.rows.ledger.firsts] > 0
            found[column.name] = {
                name: (
                    int(part.sum()),
                    Assessor(models.within(part, shares_dynamics))
                    if (part & counted).sum() >= LEAST_EPISODES
                    else None,
                )
                for name, part in segments_of(values[:, place], column).items()
            }
        return found
