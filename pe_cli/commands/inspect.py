"""pe inspect"""

from typing import Any

import click

from pe_cli.api.settings import RunSettings
from pe_cli.commands.common import action_type_option, data_options, json_option, setting_option
from pe_cli.store.json_files import strict_json
from pe_cli.system.wording import as_flags


@click.command()
@click.argument("data", nargs=-1, required=True, metavar="FILE...")
@setting_option("gamma", "A discount to check against the data.  [default: the file's]")
@setting_option("horizon", "The steps that a run would sum.")
@action_type_option
@data_options
@json_option
def inspect(data: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Check a data set, and show what pe understands of it.

    \b
    Examples:
      pe inspect mc.h5
      pe inspect demos.hdf5 --key terminals=dones --json
    """
    from pe_cli.api import inspection
    from pe_cli.report.data import data_lines
    from pe_cli.report.text import headed
    from pe_cli.store.summaries import inspection_json

    described, warnings = inspection.inspect(data, RunSettings.among(flags))
    if as_json:
        click.echo(strict_json(inspection_json(described, warnings)), nl=False)
        return
    click.echo(as_flags(headed(data_lines(described))))
    for warning in warnings:
        click.echo(as_flags(headed({"warning": warning})))
