"""A run's summary in a few plain lines."""

from typing import Any

from pe_cli.estimators.description import lines as data_lines


def headed(lines: dict[str, str]) -> str:
    return "\n".join(f"{heading + ':':<10}{text}" for heading, text in lines.items())


def lines(summary: dict[str, Any]) -> dict[str, str]:
    described = data_lines(summary["data"])
    text: dict[str, str] = {
        name: described[name]
        for name in ("data", "dropped", "read as", "features", "ratios")
        if name in described
    }
    if rows := summary["projected_rows"]:
        text["outside"] = f"{rows} next states lay outside the data, and were projected onto it"
    text["solver"] = summary["algo"]
    if summary["route"]:
        text["solver"] += " by {route}, since {reason}".format(**summary)
    figures = [
        f"{name} {summary[name]:.3g}"
        for name in ("gap", "residual", "rmse")
        if summary[name] is not None
    ]
    work = "{status} at epoch {epochs:g}, after {passes:.4g} passes in {solve_seconds:.3g} s"
    text["status"] = "; ".join([work.format(**summary), *figures])
    if summary["out"]:
        text["folder"] = summary["out"]

    value, held = summary["value"], summary["holdout"]
    if held:
        errors = {"returns": held["return_rmse"], "TD targets": held["td_rmse"]}
        known = [
            f"{error:.4g} against {name}" for name, error in errors.items() if error is not None
        ]
        text["holdout"] = (
            f"RMS error {', '.join(known) or 'unknown'}, on {held['episodes']} episodes"
        )
    if value["estimate"] is None:
        return text
    text["value"] = f"{value['estimate']:.6g} at the start states"
    if value["low"] is not None:
        text["value"] += "; 95% interval {low:.6g} to {high:.6g}, from {units}".format(**value)
    elif summary.get("solved", summary["status"] == "converged"):
        text["value"] += "; this data cannot give an interval"
    else:
        text["value"] += ", but of an unconverged iterate: it is not the policy's value"
    if observed := summary["mean_return"]:
        text["returns"] = (
            "{mean:.6g}, the mean discounted return of {episodes} complete episodes".format(
                **observed
            )
        )
    if value["low"] is not None:
        text["note"] = (
            "the interval covers sampling noise, not the bias of the features or of the penalty"
        )
    return text
