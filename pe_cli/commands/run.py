"""pe run"""

from typing import Any

import click
from click.core import ParameterSource

from pe_cli.commands.common import PATH, check_resume, echo_facts, json_option, overwrite_option
from pe_cli.commands.run_options import AlgorithmName, data_paths, run_options


@click.command()
@data_paths
@click.option("--algo", type=AlgorithmName(), default="auto", help="The algorithm.")
@click.option(
    "--out", type=PATH, metavar="DIR", help="The run's folder.  [default: a new one in runs/]"
)
@run_options
@click.option(
    "--scheduler", metavar="ADDRESS", help="Read and assemble the files on a Dask cluster."
)
@click.option(
    "--config", type=PATH, metavar="FILE", help="A TOML file of flags. The command line wins."
)
@overwrite_option
@click.option("--resume", is_flag=True, help="Go on from the checkpoint in --out, if there is one.")
@json_option
@click.pass_context
def run(context: click.Context, /, **flags: Any) -> None:
    """Evaluate a policy from its trajectories.

    \b
    Examples:
      pe run --algo saga --data mc.h5
      pe run --data my-minari-dataset --gamma 0.99
      pe run --data 'shards/*.h5' --lambda 0.8 --out runs/job --resume --json

    \b
    Exit codes: 0 converged or finished, 2 bad input, 3 not converged, 4 diverged,
    130 or 143 interrupted, 1 anything else.
    """
    from pe_cli.runs.settings import RunSettings

    flags = _with_config(context, flags)
    settings = RunSettings.from_flags(flags | {"data": flags["data"] + flags["more_data"]})
    check_resume(flags["resume"], flags["overwrite"], flags["out"])

    from pe_cli.runs import folder, report
    from pe_cli.runs.run import run as execute

    out = flags["out"] or folder.new_folder_name(settings.algo)
    summary = execute(settings, out, flags["overwrite"], flags["resume"])
    for warning in summary["warnings"]:
        click.echo(f"Warning: {warning}", err=True)
    if flags["as_json"]:
        click.echo(folder.strict_json(summary), nl=False)
    else:
        echo_facts(report.lines(summary))
    if code := report.exit_code(summary["status"]):
        click.echo(f"Error: {summary['status'].replace('_', ' ')}: {summary['message']}", err=True)
    context.exit(code)


def _with_config(context: click.Context, flags: dict[str, Any]) -> dict[str, Any]:
    if not flags["config"]:
        return flags
    from pe_cli.commands.config import read_flags
    from pe_cli.runs.settings import TOLERANCE_FLAGS

    typed = {
        name for name in flags if context.get_parameter_source(name) is ParameterSource.COMMANDLINE
    }
    # A flag also beats the settings that it excludes.
    for one, other in (({"epochs"}, set(TOLERANCE_FLAGS)), ({"overwrite"}, {"resume"})):
        typed |= other if typed & one else one if typed & other else set()
    configured = read_flags(flags["config"], context.command)
    return flags | {name: value for name, value in configured.items() if name not in typed}
