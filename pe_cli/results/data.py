"""What was understood of a data set, and what looks wrong with it."""

from dataclasses import dataclass, field
from typing import Any, Self

from pe_cli.data.annotations import AnnotationTally
from pe_cli.data.episodes import Episodes
from pe_cli.data.survey import Spread
from pe_cli.features.base import FeatureMap
from pe_cli.results.answers import finite
from pe_cli.system.errors import listed

# The share of the rows below which an effective sample size draws a warning.
LOW_SAMPLE_SHARE = 0.1


@dataclass(frozen=True)
class Range:
    min: float
    mean: float
    max: float

    @classmethod
    def of(cls, spread: Spread, count: int) -> Self:
        return cls(spread.low, spread.total / count, spread.high)


@dataclass(frozen=True)
class RatioRange(Range):
    effective_sample_size: float = 0.0


@dataclass(frozen=True)
class ObservedRange:
    name: str
    min: float
    max: float
    labels: int | None = None  # how many, if it holds words. The range is then of their ids


@dataclass(frozen=True)
class MetricRange(Range):
    is_counted_once: bool = False  # as an episode's outcome


@dataclass(frozen=True)
class SegmentColumn:
    """In the episodes' first rows."""

    labels: tuple[str, ...]
    min: float | None
    max: float | None
    missing: int


@dataclass(frozen=True)
class ActionRange:
    width: int
    discrete: bool
    labels: tuple[str, ...] | None
    min: float
    max: float


@dataclass(frozen=True)
class FeatureReport:
    form: str
    map: str | None
    chosen: bool
    visited: int
    entries_per_row: float
    smallest_scale: float
    largest_scale: float
    example: bool = False  # `pe inspect` built them, and a run would choose its own


@dataclass(frozen=True, kw_only=True)
class DataReport:
    """Counts are of all the rows, held out or not."""

    layout: str
    files: int
    n: int
    episodes: int
    terminated: int
    truncated: int
    starts: int | None = None
    dropped: int
    dropped_by_reason: dict[str, int] = field(default_factory=dict)
    missing: dict[str, int] = field(default_factory=dict)  # cells, by the observation's column
    unmarked_resets: int = 0
    columns: dict[str, list[str]] = field(default_factory=dict)  # their names, by role
    conventions: tuple[dict[str, Any], ...] = ()  # the settled fields of each `Convention`
    notes: tuple[str, ...] = ()
    gamma: float | None
    observations: tuple[ObservedRange, ...]
    actions: ActionRange | None = None
    behavior_probs: Range | None = None
    rewards: Range
    ratios: RatioRange | None
    weights: RatioRange | None = None  # of the episodes
    clusters: int | None = None
    censored: int | None = None  # episodes, which count as terminated too
    # The action that each column allows. A lone column's 0 forces its action.
    available: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, MetricRange] = field(default_factory=dict)
    segments: dict[str, SegmentColumn] = field(default_factory=dict)
    d: int | None = None
    features: FeatureReport | None = None


def describe_data(
    stored: Episodes,
    encoded: Episodes | None = None,
    feature_map: FeatureMap | None = None,
    is_chosen: bool = False,
) -> DataReport:
    """`encoded` has the same episodes as features, if there are any to describe."""
    header, survey, counts = stored.header, stored.survey, stored.survey.counts
    names, gammas = header.observations.names if header.observations else [], header.gammas
    lows, highs = (map(float, each) for each in (survey.columns.low, survey.columns.high))
    dimensions = header.observations.dimensions if header.observations else []
    ranges = zip(
        names, lows, highs, (len(each.labels) or None for each in dimensions), strict=False
    )
    with_chances = counts["rows_with_behavior"]
    at_horizon = min(header.at_horizon, counts["terminated"])
    available = header.observations.available if header.observations else None
    tally = AnnotationTally.of(stored)
    return DataReport(
        layout=header.layout,
        files=header.files,
        n=stored.n,
        episodes=counts["episodes"],
        terminated=counts["terminated"] - at_horizon,
        truncated=survey.truncated + at_horizon,
        starts=counts["starts"],
        dropped=sum(header.dropped.values()),
        dropped_by_reason=header.dropped,
        missing=header.missing,
        unmarked_resets=counts["unmarked_resets"],
        columns=header.columns,
        conventions=tuple(convention.record() for convention in header.conventions),
        notes=header.notes,
        gamma=gammas[0] if len(gammas) == 1 and 0 <= gammas[0] <= 1 else None,
        observations=tuple(ObservedRange(*each) for each in ranges),
        actions=_actions(stored),
        behavior_probs=Range.of(survey.behavior, with_chances) if with_chances else None,
        rewards=Range.of(survey.rewards, stored.n),
        ratios=_ratios(stored) if survey.off_policy else None,
        weights=_weight_range(tally.weights, stored.count) if "weights" in header.columns else None,
        clusters=len(tally.clusters) or None,
        censored=tally.lost if "censored" in header.columns else None,
        available={
            names[column]: action
            for column, action in zip(available.columns, available.actions, strict=False)
        }
        if available
        else {},
        metrics={
            name: MetricRange(
                **vars(Range.of(spread, stored.n)), is_counted_once=name in header.counted_once
            )
            for name, spread in zip(header.metrics, tally.metrics, strict=True)
        },
        segments={
            each.name: SegmentColumn(each.labels, finite(spread.low), finite(spread.high), gaps)
            for each, spread, gaps in zip(
                header.segments, tally.segments, tally.segment_gaps.tolist(), strict=True
            )
        },
        d=encoded.header.width if encoded else None,
        features=_features(encoded, feature_map, is_chosen) if encoded else None,
    )


def data_warnings(stored: Episodes) -> list[str]:
    survey, n, ratios = stored.survey, stored.n, _ratios(stored)
    resets, gaps = survey.counts["unmarked_resets"], survey.counts["gaps"]
    ratio_error = (max(survey.ratios.squares / n - ratios.mean**2, 0) / n) ** 0.5
    warnings = list(stored.header.doubts)
    if resets:
        warnings.append(
            f"{resets} rows have a next state that is not the next row's state, with no end flag. "
            "Each was read as a reset that ends its episode."
        )
    if gaps:
        warnings.append(
            f"{gaps} rows have a next state that is not the state of their episode's following "
            "row, as if steps were missing. Both were taken as logged."
        )
    if abs(ratios.mean - 1) > 0.1 + 4 * ratio_error:
        warnings.append(
            f"The ratios average {ratios.mean:.3g}, where true importance ratios average 1. Check "
            "that they are target over behaviour probabilities of the actions taken."
        )
    if ratios.effective_sample_size < LOW_SAMPLE_SHARE * n:
        warnings.append(
            f"The ratios leave an effective sample size of {ratios.effective_sample_size:.3g} from "
            f"{n} rows, so a few rows decide the answer."
        )
    if not (survey.rewards.low or survey.rewards.high):
        warnings.append("Every reward is zero, so every value is zero.")
    return warnings


def feature_warnings(
    stored: Episodes, encoded: Episodes, feature_map: FeatureMap | None
) -> list[str]:
    """For features that the user has fixed."""
    space, columns, warnings = stored.header.observations, stored.survey.columns, []
    if (visited := int(encoded.survey.columns.seen.sum())) > encoded.n:
        warnings.append(
            f"There are {visited} visited features for {encoded.n} rows, so values will fit noise. "
            "Use fewer features."
        )
    if space and feature_map and (axes := feature_map.clipped(columns.low, columns.high)):
        names = listed(space.names[axis] for axis in axes)
        warnings.append(
            f"Observations pass the bounds of the features in {names}, and were clipped."
        )
    return warnings


def _features(encoded: Episodes, feature_map: FeatureMap | None, is_chosen: bool) -> FeatureReport:
    columns, counts = encoded.survey.columns, encoded.survey.counts
    scales = columns.scales[columns.seen]
    return FeatureReport(
        encoded.survey.form.form,
        feature_map.spec if feature_map else None,
        is_chosen,
        len(scales),
        counts["entries"] / counts["states"],
        float(scales.min()),
        float(scales.max()),
    )


def _actions(stored: Episodes) -> ActionRange | None:
    if not (space := stored.header.actions):
        return None
    survey, labels = stored.survey, space.dimensions[0].labels or None
    width = len(space.dimensions)
    return ActionRange(
        width, survey.integral_actions, labels, survey.actions.low, survey.actions.high
    )


def _ratios(stored: Episodes) -> RatioRange:
    return _weight_range(stored.survey.ratios, stored.n)


def _weight_range(weights: Spread, count: int) -> RatioRange:
    effective = weights.total**2 / weights.squares if weights.squares else 0.0
    return RatioRange(weights.low, weights.total / count, weights.high, effective)
