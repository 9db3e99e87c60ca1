"""pe predict"""

from pathlib import Path
from typing import Any

import click

from pe_cli.commands.common import (
    PATH,
    layout_options,
    overwrite_option,
    prepare_output,
)
from pe_cli.data.options import DataOptions


@click.command()
@click.option("--run", "folder", type=PATH, required=True, metavar="DIR", help="A run's folder.")
@click.option(
    "--data",
    multiple=True,
    required=True,
    metavar="FILE",
    help="Observations or features to value.",
)
@click.option("--out", type=PATH, required=True, metavar="FILE.csv", help="The table to write.")
@layout_options
@overwrite_option
def predict(folder: Path, out: Path, overwrite: bool, **flags: Any) -> None:
    """Value new states with a run's weights.

    The table has a row for each input row: its `value`, and `unseen`, which is 1 where the value
    rests on features or ranges that training never saw.

    \b
    Example:
      pe predict --run runs/cartpole --data states.h5 --out values.csv
    """
    from pe_cli.runs.prediction import write_predictions
    from pe_cli.runs.weights import read_model

    model = read_model(folder)
    prepare_output(out, overwrite)
    rows, unseen = write_predictions(model, DataOptions.from_flags(flags), out)
    if model.status not in ("converged", "finished"):
        click.echo(f"Warning: the run in {folder} ended as {model.status}.", err=True)
    click.echo(f"{out}: {rows} rows, of which {unseen} rest on what training never saw")
