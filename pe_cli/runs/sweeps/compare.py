"""Several algorithms on one data set, one after another so that their times are fair."""

import math
from pathlib import Path
from typing import Any

from pe_cli import signals
from pe_cli.errors import InputError
from pe_cli.runs import folder as files
from pe_cli.runs.plots import Drawing
from pe_cli.runs.report import exit_code
from pe_cli.runs.settings import RunSettings
from pe_cli.runs.sweeps.plan import Cell, Plan, share_flags
from pe_cli.runs.sweeps.results import MANIFEST, Result, aligned, write_manifest
from pe_cli.runs.sweeps.sweep import require_claimable, tabulate, worst

FIGURE = "compare.png"


def compare(
    flags: dict[str, Any], algos: list[str], out: Path, overwrite: bool, resume: bool, draw: bool
) -> tuple[list[Result], int]:
    """The results, best first, and the exit code."""
    from pe_cli.runs.run import run

    cells = [
        Cell(each["algo"], each) for each in share_flags(flags | {"algo": algo} for algo in algos)
    ]
    settings = [RunSettings.from_flags(cell.flags) for cell in cells]
    plan = Plan(cells, drawings=[Drawing(Path(FIGURE))] if draw else [])
    if (out / MANIFEST).exists() and not (overwrite or resume):
        raise InputError(
            f"{out} already holds results. Choose another --out, or pass --overwrite or --resume."
        )
    require_claimable(out, plan, overwrite)
    for cell in cells:
        files.require_free(out / cell.folder, overwrite or resume)
    codes = []
    for cell, each in zip(cells, settings, strict=True):
        codes.append(exit_code(run(each, out / cell.folder, overwrite, resume)["status"]))
        if len(codes) == 1:  # only now is the data known to be good
            write_manifest(out, plan)
        if signals.received:
            codes.append(signals.exit_code())
            break
    results = tabulate(out, plan)
    if draw and not signals.received:
        from pe_cli.runs.plots.curves import draw_curves

        draw_curves(results, Drawing(out / FIGURE))
    return sorted(results, key=_rank), worst(codes)


def ranked_table(results: list[Result]) -> str:
    figures = ("solve_seconds", "passes", "gap", "residual", "rmse")
    rows = [["rank", "algo", "status", *figures, "value"]]
    for rank, result in enumerate(results, 1):
        rows.append([str(rank), result.flags["algo"], *result.printed(figures)])
    return aligned(rows)


def _rank(result: Result) -> tuple[int, float]:
    """The converged by their time, then the rest by how close they came."""
    summary = result.summary
    if result.status == "converged":
        return 0, summary["solve_seconds"]
    if result.status in ("finished", "not_converged"):
        return 1, summary["residual" if summary["gap"] is None else "gap"] or 0
    return 2, math.inf
