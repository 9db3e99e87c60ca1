"""What was understood of a data set, by heading."""

from collections.abc import Iterator
from typing import Any

from pe_cli.results.data import DataReport, FeatureReport
from pe_cli.system.errors import listed


def data_lines(data: DataReport) -> dict[str, str | None]:
    features, rewards, ratios = data.features, data.rewards, data.ratios
    ranges = (
        f"{each.name} "
        + (f"({each.labels} labels)" if each.labels else f"{each.min:.4g} to {each.max:.4g}")
        for each in data.observations
    )
    conventions = "; ".join(filter(None, map(_convention, data.conventions)))
    ended = f"{data.terminated - (data.censored or 0)} terminated"
    ended += "" if data.censored is None else f", {data.censored} lost"
    lines: dict[str, str | None] = {
        "data": f"{data.n} rows in {data.episodes} episodes: {ended}, "
        f"{data.truncated} truncated; {data.dropped} rows dropped ({data.layout} layout)",
        "columns": "; ".join(f"{role} = {listed(each, 8)}" for role, each in data.columns.items()),
        "dropped": "; ".join(f"{rows} rows: {why}" for why, rows in data.dropped_by_reason.items()),
        "missing": listed((f"{name} in {rows} rows" for name, rows in data.missing.items()), 8),
        "read as": "\n".join(filter(None, (conventions, *_annotations(data)))),
        "because": " ".join(data.notes),
    }
    if features:
        lines["features"] = (
            f"{data.d} {features.form}{_origin(features)}, {features.visited} visited"
        )
        lines["entries"] = (
            f"{features.entries_per_row:.3g} a row; columns peak between "
            f"{features.smallest_scale:.3g} and {features.largest_scale:.3g}"
        )
    lines["rewards"] = f"from {rewards.min:.6g} to {rewards.max:.6g}, mean {rewards.mean:.6g}"
    lines["gamma"] = "none: pass `gamma`" if data.gamma is None else str(data.gamma)
    if ratios:
        lines["ratios"] = (
            f"mean {ratios.mean:.4g}, maximum {ratios.max:.4g}, effective sample size "
            f"{ratios.effective_sample_size:.0f}"
        )
    return lines | {"observed": listed(ranges, 24), "actions": _actions(data)}


def _convention(record: dict[str, Any]) -> str:
    def shown(value: Any) -> str:
        return "+".join(value) if isinstance(value, list | tuple) else str(value)

    return ", ".join(f"{name.replace('_', ' ')} = {shown(each)}" for name, each in record.items())


def _annotations(data: DataReport) -> Iterator[str]:
    named = {role: f"'{names[0]}'" for role, names in data.columns.items()}
    if weights := data.weights:
        yield (
            f"{named['weights']} weights the episodes, from {weights.min:.4g} to "
            f"{weights.max:.4g}, so they count as {weights.effective_sample_size:.0f}"
        )
    if data.clusters:
        yield f"{named['cluster']} puts the episodes in {data.clusters} clusters"
    if data.censored is not None:
        yield f"{named['censored']} marks {data.censored} episodes as lost before their outcome"
    if len(data.available) > 1:
        pairs = (f"{action} by '{name}'" for name, action in data.available.items())
        yield f"actions are marked as available: {listed(pairs, 6)}"
    for name, action in data.available.items() if len(data.available) == 1 else ():
        yield f"where '{name}' is 0, every policy takes the action {action}"
    for name, metric in data.metrics.items():
        counted = "once an episode" if metric.is_counted_once else "at every step"
        yield f"'{name}' is a metric" + f", counted {counted}" * (data.n > data.episodes)
    for name, column in data.segments.items():
        values = listed(column.labels, 6)
        if not values and column.min is not None:
            values = f"{column.min:.4g} to {column.max:.4g}"
        gaps = f"missing in {column.missing} episodes" * bool(column.missing)
        yield f"'{name}' gives the segments: {'; '.join(filter(None, (values, gaps)))}"


def _origin(features: FeatureReport) -> str:
    origin = f" from {features.map}" if features.map else ""
    if features.example:
        return f"{origin} (the classic map; a run chooses its own)"
    return f"{origin} (chosen for these observations)" if features.chosen else origin


def _actions(data: DataReport) -> str | None:
    actions, chances, text = data.actions, data.behavior_probs, None
    if actions and actions.labels:
        are_joint = len(data.columns.get("actions", ())) > 1 or ", " in actions.labels[0]
        text = listed(f"({each})" if are_joint else each for each in actions.labels)
    elif actions:
        kind = "whole numbers" if actions.discrete else "numbers"
        text = f"{actions.width} a row, {kind} from {actions.min:.4g} to {actions.max:.4g}"
    if not chances:
        return text
    return f"{text or 'not logged'}; taken with probability {chances.min:.3g} to {chances.max:.3g}"
