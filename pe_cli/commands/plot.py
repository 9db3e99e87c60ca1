"""pe plot"""

from pathlib import Path
from typing import Any

import click

from pe_cli.commands.common import PATH, Checked, overwrite_option, prepare_output
from pe_cli.report.figures import X_AXES, Y_AXES, Drawing
from pe_cli.system.errors import InputError
from pe_cli.system.rules import OneOf, Several, text


@click.command()
@click.argument("folders", nargs=-1, required=True, type=PATH, metavar="DIR...")
@click.option("--out", type=PATH, required=True, metavar="FILE", help="A .png, .svg or .pdf file.")
@click.option(
    "--x",
    type=Checked(Several(OneOf(*X_AXES))),
    help=f"From {', '.join(X_AXES)}.  [default: passes, and seconds too for a single problem]",
)
@click.option(
    "--y",
    type=click.Choice(Y_AXES, case_sensitive=False),
    help="[default: gap, or residual where that is unknown]",
)
@click.option("--linear-x", is_flag=True, help="A linear x axis in place of a logarithmic one.")
@click.option("--title", help="A title above the figure.")
@click.option("--surface", is_flag=True, help="Draw one run's values over two-dimensional states.")
@click.option(
    "--fit", is_flag=True, help="Draw one run's predictions against returns, and its estimates."
)
@click.option(
    "--dims",
    type=Checked(Several(text)),
    help="For an improved policy: the two dimensions to draw.  [default: those that sway it most]",
)
@overwrite_option
def plot(
    folders: tuple[Path, ...],
    surface: bool,
    fit: bool,
    dims: tuple[str, ...] | None,
    overwrite: bool,
    **flags: Any,
) -> None:
    """Draw runs, comparisons, sweeps or an improved policy.

    Each problem gets a panel. Runs that differ only in their seed become one line, their
    geometric mean, in a band from the least to the greatest.

    \b
    Examples:
      pe plot runs/a runs/b --out gap.png
      pe plot results/grid --x seconds --y rmse --out rmse.pdf
      pe plot runs/a --fit --out fit.png
      pe plot runs/a --surface --out values.png
    """
    from pe_cli.results.improvement import ImprovementSummary
    from pe_cli.store.rankings import FIGURE, RANKING
    from pe_cli.store.summaries import load_summary

    drawing = Drawing(**flags)
    if (surface or fit) and (len(folders) > 1 or drawing.x or drawing.y or surface == fit):
        raise InputError("--surface and --fit each draw one run, and take no --x or --y.")
    for folder in folders:
        if (folder / RANKING).exists():
            raise InputError(
                f"{folder} holds a ranking. pe rank draws that itself, as {FIGURE}, and pe report "
                "makes a page of it."
            )
    prepare_output(drawing.out, overwrite)
    if fit:
        from pe_cli.report.figures.intervals import draw_fit

        draw_fit(folders[0], drawing)
    elif surface:
        from pe_cli.report.figures.surface import draw_surface

        draw_surface(folders[0], drawing)
    elif dims or any(isinstance(load_summary(folder), ImprovementSummary) for folder in folders):
        from pe_cli.report.figures.policy import draw_policy

        if len(folders) > 1 or drawing.x or drawing.y:
            raise InputError("An improved policy is drawn alone, and takes no --x or --y.")
        draw_policy(folders[0], drawing, dims)
    else:
        from pe_cli.experiments.curves.drawing import draw_curves
        from pe_cli.experiments.sweeps.results import read_results

        draw_curves([result for folder in folders for result in read_results(folder)], drawing)
    click.echo(drawing.out)
