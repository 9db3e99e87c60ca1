"""pe inspect"""

from typing import Any

import click

from pe_cli.api.settings import RunSettings
from pe_cli.commands.common import data_options, json_option, setting_option
from pe_cli.commands.wording import as_flags
from pe_cli.store.json_files import strict_json


@click.command()
@click.argument("data", nargs=-1, required=True, metavar="FILE...")
@setting_option("gamma", "A discount to check against the data.  [default: the file's]")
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
    from pe_cli.estimators.description import lines
    from pe_cli.estimators.report import headed

    description = inspection.inspect(data, RunSettings.among(flags))
    description["warnings"] = list(map(as_flags, description["warnings"]))
    if as_json:
        click.echo(strict_json(description), nl=False)
        return
    click.echo(as_flags(headed(lines(description))))
    for warning in description["warnings"]:
        click.echo(headed({"warning": warning}))
