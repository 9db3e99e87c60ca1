"""pe rank"""

import importlib.util
from typing import Any

import click

from pe_cli.api.settings import RankSettings
from pe_cli.commands.common import (
    PATH,
    data_options,
    finish,
    json_option,
    overwrite_option,
    policy_options,
    prints_to_stderr,
    setting_option,
)
from pe_cli.commands.run import with_config
from pe_cli.commands.run_options import data_paths, question_options
from pe_cli.store.folder import new_folder_name
from pe_cli.store.rankings import FIGURE
from pe_cli.system.errors import InputError
from pe_cli.system.progress import Display


@click.command()
@data_paths
@click.option(
    "--policy",
    "policies",
    multiple=True,
    metavar="NAME=SPEC",
    help="A policy, as for pe run. Repeatable.  [required]",
)
@click.option("--out", type=PATH, metavar="DIR", help="The folder.  [default: a new one in runs/]")
@question_options
@policy_options
@data_options
@setting_option("algo", "The algorithm for fixed features.")
@setting_option("lam", "λ, for fixed features.")
@setting_option("reg", "ρ, for fixed features.")
@setting_option("seed", "The same seed gives the same bits.")
@setting_option("threads", "[default: the CPUs this process may use]")
@click.option(
    "--scheduler", metavar="ADDRESS", help="Spread the models and the policies over Dask."
)
@click.option(
    "--config", type=PATH, metavar="FILE", help="A TOML file of flags. The command line wins."
)
@overwrite_option
@json_option
@click.pass_context
def rank(context: click.Context, /, **flags: Any) -> None:
    """Say which of several policies is best, and which differences are real.

    It exits 3 if the logs cannot give some policy's value. The others' rows still hold.

    \b
    Example:
      pe rank --data logs.csv --gamma 0.99 --policy new=net.onnx --policy rule=rules.py:act
    """
    from pe_cli.api.job import Caller, Destination
    from pe_cli.api.ranking import ranked

    flags, specs = with_config(context, flags), dict[str, str]()
    for written in flags["policies"]:
        name, _, spec = (piece.strip() for piece in written.partition("="))
        if not name or name in specs:
            raise InputError(
                f"--policy {written}: write NAME=SPEC, with a name of its own for each policy."
            )
        specs[name] = spec or name
    out = flags["out"] or new_folder_name("rank")
    data, settings = flags["data"] + flags["more_data"], RankSettings.among(flags)
    with prints_to_stderr():
        ranking = ranked(
            data, specs, settings, Destination(out, flags["overwrite"]), Caller(Display.BY_TERMINAL)
        )
    footer = f"results.csv is in {out}. A figure needs the extra pe-cli[plot]"
    if importlib.util.find_spec("matplotlib"):
        from pe_cli.report.figures import Drawing
        from pe_cli.report.figures.intervals import draw_ranking

        draw_ranking(ranking.record, Drawing(out / FIGURE))
        footer = f"results.csv and {FIGURE} are in {out}"
    finish(ranking, flags["as_json"], f"\n{footer}\n")
