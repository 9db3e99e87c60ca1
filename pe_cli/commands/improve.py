"""pe improve"""

from typing import Any

import click

from pe_cli.api.improve_settings import ImproveSettings
from pe_cli.commands.common import (
    PATH,
    Checked,
    action_type_option,
    check_resume,
    data_options,
    finish,
    json_option,
    overwrite_option,
    resume_option,
    setting_option,
)
from pe_cli.commands.run import with_config
from pe_cli.commands.run_options import data_paths, question_options
from pe_cli.store.folder import new_folder_name
from pe_cli.system.progress import Display
from pe_cli.system.signals import Signals


@click.command()
@data_paths
@click.option("--out", type=PATH, metavar="DIR", help="The folder.  [default: a new one in runs/]")
@question_options
@click.option(
    "--rule",
    "depth",
    type=Checked(ImproveSettings.rule("depth")),
    metavar="DEPTH",
    help="Find a decision tree of this depth, and say what it gives up.",
)
@click.option("--memory", is_flag=True, help="Let the policy remember its episode.")
@setting_option(
    "holdout",
    "Keep this share of the episodes back to judge the policy.  [default: cross-fit the search, "
    "so that all of them judge it]",
    type=Checked(ImproveSettings.rule("holdout")),
)
@click.option("--plain", is_flag=True, help="Greedy LSPI on fixed features, with no caution.")
@action_type_option
@data_options
@setting_option("algo", "With --plain: the batch algorithm for each iteration.")
@setting_option("reg", "With --plain: ρ, the weight of ½‖θ‖².")
@setting_option("tol", "With --plain: the gap that each solve must reach.")
@setting_option("max_epochs", "With --plain: the budget of each solve.")
@setting_option("seed", "The same seed gives the same bits.")
@setting_option("threads", "[default: the CPUs this process may use]")
@click.option(
    "--scheduler", metavar="ADDRESS", help="Spread the models and the searches over Dask."
)
@setting_option("checkpoint_seconds", "Time between checkpoints.")
@click.option("--config", type=PATH, metavar="FILE", help="A TOML file of flags.")
@overwrite_option
@resume_option
@json_option
@click.pass_context
def improve(context: click.Context, /, **flags: Any) -> None:
    """Find a better policy from logs.

    No episode judges a policy that it helped to find. The folder works as a --policy, and with
    pe export, pe predict and pe plot.

    \b
    Example:
      pe improve --data logs.csv --gamma 0.99 --out runs/better
    """
    flags = with_config(context, flags)
    settings = ImproveSettings.among(flags | {"is_plain": flags["plain"]})
    check_resume(flags["resume"], flags["overwrite"], flags["out"])

    from pe_cli.api.improvement import improved
    from pe_cli.api.job import Caller, Destination

    result = improved(
        flags["data"] + flags["more_data"],
        settings,
        Destination(
            flags["out"] or new_folder_name("improve"), flags["overwrite"], flags["resume"]
        ),
        Caller(Display.BY_TERMINAL, interrupts=Signals()),
    )
    finish(result, flags["as_json"])
