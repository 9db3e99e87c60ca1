"""pe inspect"""

import json
from typing import Any

import click

from pe_cli.commands.common import UNIT, data_options, echo_facts, json_option
from pe_cli.data.options import DataOptions


@click.command()
@click.argument("data", nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--gamma", type=UNIT, help="A discount to check against the data.  [default: the file's]"
)
@data_options
@json_option
def inspect(gamma: float | None, as_json: bool, **flags: Any) -> None:
    """Check a data set, and show what pe understands of it.

    \b
    Examples:
      pe inspect mc.h5
      pe inspect demos.hdf5 --key terminals=dones --json
    """
    from pe_cli.data.dataset import open_dataset
    from pe_cli.data.description import describe, lines

    dataset = open_dataset(DataOptions.from_flags(flags))
    description = describe(dataset)
    if gamma is not None or dataset.header.gammas:
        description["gamma"] = dataset.discount(gamma)
    if as_json:
        click.echo(json.dumps(description, indent=2, allow_nan=False))
        return
    echo_facts(lines(description))
    for warning in description["warnings"]:
        echo_facts({"warning": warning})
