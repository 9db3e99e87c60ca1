"""What was understood of a data set, and what looks wrong with it."""

from typing import Any

from pe_cli.data.dataset import Dataset

# The share of n below which an effective sample size draws a warning.
LOW_SAMPLE_SHARE = 0.1


def describe(dataset: Dataset) -> dict[str, Any]:
    """Plain values, ready for JSON. Counts are of all the rows, held out or not."""
    header, stored, survey = dataset.header, dataset.stored, dataset.survey
    counts, n = stored.counts, stored.counts["rows"]
    ratios = stored.ratios
    scales = survey.scales[survey.seen]
    return {
        "layout": header.layout,
        "files": counts["files"],
        "n": n,
        "d": header.width,
        "episodes": counts["episodes"],
        "terminated": counts["terminated"],
        "truncated": stored.truncated,
        "dropped": counts["dropped"],
        "unmarked_resets": counts["unmarked_resets"],
        "gamma": header.gammas[0]
        if len(header.gammas) == 1 and 0 <= header.gammas[0] <= 1
        else None,
        "observations": [
            {"name": dimension.name, "min": float(low), "max": float(high)}
            for dimension, low, high in zip(
                header.dimensions, stored.low, stored.high, strict=False
            )
        ],
        "features": {
            "form": survey.form,
            "map": header.feature_map and header.feature_map.spec,
            "chosen": dataset.features_chosen,
            "visited": int(survey.seen.sum()),
            "entries_per_row": survey.counts["entries"] / survey.counts["states"],
            "smallest_scale": float(scales.min()),
            "largest_scale": float(scales.max()),
        },
        "rewards": {
            "min": stored.rewards.low,
            "mean": stored.rewards.total / n,
            "max": stored.rewards.high,
        },
        "ratios": {
            "min": ratios.low,
            "mean": ratios.total / n,
            "max": ratios.high,
            "effective_sample_size": _effective_size(dataset),
        }
        if stored.off_policy
        else None,
        "warnings": _warnings(dataset),
    }


def _effective_size(dataset: Dataset) -> float:
    ratios = dataset.stored.ratios
    return ratios.total**2 / ratios.squares if ratios.squares else 0.0


def _warnings(dataset: Dataset) -> list[str]:
    stored, header = dataset.stored, dataset.header
    counts, n = stored.counts, stored.counts["rows"]
    mean_ratio, effective = stored.ratios.total / n, _effective_size(dataset)
    ratio_error = (max(stored.ratios.squares / n - mean_ratio**2, 0) / n) ** 0.5
    visited = int(dataset.survey.seen.sum())
    clipped = ""
    if header.dimensions and header.feature_map:
        axes = header.feature_map.clipped(stored.low, stored.high)
        clipped = ", ".join(header.dimensions[axis].name for axis in axes)
    checks = {
        "No row has a terminal or timeout flag. If episodes end inside the data, add the flags "
        "or name them with --key, or each end is bridged into the next episode.": (
            not counts["flagged_ends"] and header.layout in ("pe", "d4rl", "matlab")
        ),
        f"{counts['unmarked_resets']} rows have a next state that is not the next row's state, "
        "with no end flag. Each was read as a reset that ends its episode.": counts[
            "unmarked_resets"
        ],
        f"{counts['reset_steps']} zero-reward rows start from the previous terminal's next state. "
        "If an auto-reset logged them as fake steps, remove them: they count as start states.": (
            counts["reset_steps"]
        ),
        f"{counts['repeated_terminals']} terminal rows follow another terminal, and each counts as "
        "a new episode. If the environment ran on without a reset, as in Antmaze, pass "
        "--drop-after-terminal.": (
            counts["repeated_terminals"] and not dataset.options.drop_after_terminal
        ),
        f"The ratios average {mean_ratio:.3g}, where true importance ratios average 1. "
        "Check that they are target over behaviour probabilities of the actions taken.": (
            abs(mean_ratio - 1) > 0.1 + 4 * ratio_error
        ),
        f"The ratios leave an effective sample size of {effective:.3g} from {n} rows, so a few "
        "rows decide the answer.": effective < LOW_SAMPLE_SHARE * n,
        "Every reward is zero, so every value is zero.": stored.rewards.low
        == stored.rewards.high
        == 0,
        f"There are {visited} visited features for {dataset.n} rows, so values will fit noise. "
        "Use fewer features, or --reg.": visited > dataset.n,
        f"Observations pass the bounds of the features in {clipped}, and were clipped.": clipped,
    }
    return [warning for warning, applies in checks.items() if applies]


def lines(description: dict[str, Any]) -> dict[str, str]:
    """The same facts for people, by heading."""
    features, rewards, ratios = (description[key] for key in ("features", "rewards", "ratios"))
    origin = f" from {features['map']}" if features["map"] else ""
    origin += " (chosen for these observations; see --features)" * features["chosen"]
    text = {
        "data": "{n} rows in {episodes} episodes: {terminated} terminated, {truncated} truncated; "
        "{dropped} rows dropped ({layout} layout)".format(**description),
        "features": f"{description['d']} {features['form']}{origin}, {features['visited']} visited",
        "entries": "{entries_per_row:.3g} a row; columns peak between {smallest_scale:.3g} and "
        "{largest_scale:.3g}".format(**features),
        "rewards": "from {min:.6g} to {max:.6g}, mean {mean:.6g}".format(**rewards),
        "gamma": "none: pass --gamma"
        if description["gamma"] is None
        else str(description["gamma"]),
    }
    if ratios:
        text["ratios"] = (
            "mean {mean:.4g}, maximum {max:.4g}, effective sample size {effective_sample_size:.0f}"
        ).format(**ratios)
    if observations := description["observations"]:
        ranges = ("{name} {min:.4g} to {max:.4g}".format(**each) for each in observations[:24])
        text["observed"] = ", ".join(ranges) + ", …" * (len(observations) > 24)
    return text
