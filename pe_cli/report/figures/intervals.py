"""Estimates with their intervals: of several policies, or of one by several means."""

import textwrap
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from pe_cli.report.figures import Drawing
from pe_cli.report.figures.style import literal, new_figure
from pe_cli.report.standings import Standing, Standings
from pe_cli.results.answers import AnswerReport, Value
from pe_cli.results.summaries import RankingSummary
from pe_cli.store.summaries import load_summary
from pe_cli.store.weights import read_model
from pe_cli.system.errors import InputError

PLAIN, CHOSEN, BETTER, WORSE, UNSURE = "#0072B2", "#000000", "#009E73", "#D55E00", "#808080"


def draw_ranking(summary: RankingSummary, drawing: Drawing) -> None:
    policies = summary.policies
    names = [each.name + _doubt(each.answer) for each in policies]
    colours = list(map(_colour, Standings.of(summary).policies))
    with new_figure(drawing, 8.5, 1.3 + 0.4 * len(policies)) as figure:
        values, gains = figure.subplots(1, 2, sharey=True)
        _draw_rows(values, names, [each.value for each in policies], colours)
        _draw_rows(gains, names, [each.gain for each in policies], colours)
        gains.axvline(0, color=CHOSEN, linewidth=0.7)
        values.set(title="Value, with its 95% interval", xlabel=summary.context.question)
        gains.set(
            title="Gain over the logging policy",
            xlabel="green is surely better, and orange surely worse",
        )


def draw_fit(run: Path, drawing: Drawing) -> None:
    summary = load_summary(run)
    if not summary or not summary.answer.estimates:
        raise InputError(
            f"{run} holds no run with estimates to draw. Run it to its tolerance, with this "
            "release."
        )
    rows: list[Value] = [*summary.answer.estimates, summary.answer.value]
    names = [*(each.method for each in summary.answer.estimates), "the answer"]
    fit = read_model(run).picture
    with new_figure(drawing, 11.5 if fit else 7, max(4, 1 + 0.6 * len(rows))) as figure:
        axes = figure.subplots(1, 1 + bool(fit), squeeze=False)[0]
        _draw_rows(axes[-1], names, rows, [PLAIN] * (len(rows) - 1) + [CHOSEN])
        axes[-1].set(
            title=f"Value at the start states, with 95% intervals{_doubt(summary.answer)}",
            xlabel=summary.context.question,
        )
        if fit:
            predicted, targets = np.array([fit["predicted"], fit["targets"]], float)
            axes[0].scatter(predicted, targets, s=7, color=PLAIN, alpha=0.4, linewidths=0)
            axes[0].axline((predicted[0], predicted[0]), slope=1, color=CHOSEN, linewidth=0.7)
            groups = np.array_split(np.argsort(predicted), max(1, min(10, len(predicted) // 20)))
            means = np.array([(predicted[own].mean(), targets[own].mean()) for own in groups]).T
            axes[0].plot(*means, "o", color=WORSE, markersize=5, label="means of like predictions")
            error = np.sqrt(np.mean((predicted - targets) ** 2))
            axes[0].set(
                title=f"RMS error {error:.3g}", xlabel="predicted value", ylabel=fit["against"]
            )
            axes[0].legend(frameon=True)


def _doubt(answer: AnswerReport) -> str:
    return " (undetermined)" if answer.is_undetermined else ""


def _colour(policy: Standing) -> str:
    if policy.answer.is_undetermined:
        return UNSURE
    return (
        CHOSEN if policy.is_logged else {"better": BETTER, "worse": WORSE}.get(policy.merit, PLAIN)
    )


def _draw_rows(axes: Axes, names: list[str], rows: list[Value], colours: list[str]) -> None:
    for place, (row, colour) in enumerate(zip(rows, colours, strict=True)):
        if row.low is not None and row.high is not None:
            axes.plot([row.low, row.high], [place, place], "-|", color=colour, linewidth=1.5)
        axes.plot(np.array(row.estimate, float), place, "o", color=colour, markersize=5)
    labels = ["\n".join(textwrap.fill(line, 52) for line in name.splitlines()) for name in names]
    axes.set_yticks(range(len(rows)), list(map(literal, labels)))
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(axis="x", alpha=0.25, linewidth=0.5)
