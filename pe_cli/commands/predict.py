"""pe predict"""

from pathlib import Path
from typing import Any

import click

from pe_cli.commands.common import (
    PATH,
    layout_options,
    overwrite_option,
    prepare_output,
    sequence_options,
)
from pe_cli.readers.options import ReadOptions
from pe_cli.store.folder import FILES
from pe_cli.system.files import require_writable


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
@sequence_options
@overwrite_option
def predict(folder: Path, data: tuple[str, ...], out: Path, overwrite: bool, **flags: Any) -> None:
    """Value new states with a run's weights.

    The table has a row for each input row: its `value`, and `unseen`, which is 1 where the value
    rests on features or ranges that training never saw. A table's episode and step are kept.
    A policy with a memory is run along each episode. Only then are the flags for episodes read.

    \b
    Example:
      pe predict --run runs/cartpole --data states.h5 --out values.csv
    """
    from pe_cli.api.prediction import states_to_value, write_predictions
    from pe_cli.api.session import resources
    from pe_cli.store.weights import read_model

    require_writable(out, out.parent)
    model = read_model(folder)
    has_memory = bool(model.policy and model.policy.has_memory)
    dataset = states_to_value(model, data, ReadOptions.among(flags), sequences=has_memory)
    prepare_output(out, overwrite, [*dataset.files, folder, *(folder / name for name in FILES)])
    with resources():
        rows, unseen = write_predictions(model, dataset, out)
    if model.status not in ("converged", "finished"):
        click.echo(f"Warning: the run in {folder} ended as {model.status}.", err=True)
    click.echo(f"{out}: {rows} rows, of which {unseen} rest on what training never saw")
