"""The flags that describe one run, which `run`, `compare` and `sweep` share."""

import click

from pe_cli.commands.common import COUNT, PATH, POSITIVE, UNIT, Count, Finite, data_options, options
from pe_cli.solvers.registry import NAMES


class AlgorithmName(click.Choice):
    def __init__(self) -> None:
        super().__init__(NAMES, case_sensitive=False)

    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        return str(choice).strip().lower().replace("_", "-")


def _choice(*names: str) -> click.Choice:
    return click.Choice(names, case_sensitive=False)


data_paths = options(
    click.option(
        "--data",
        multiple=True,
        metavar="FILE...",
        help="HDF5 files, Minari folders or a quoted glob. Each holds whole episodes.  [required]",
    ),
    # The files after the first, as a shell expands an unquoted glob.
    click.argument("more_data", nargs=-1, metavar=""),
)

run_options = options(
    click.option("--gamma", type=UNIT, help="The discount.  [default: the file's gamma]"),
    click.option("--reg", type=Finite(0), default=0.0, help="ρ, the weight of ½‖θ‖²."),
    click.option("--lambda", "lam", type=UNIT, default=0.0, help="λ, for eligibility traces."),
    click.option(
        "--holdout",
        type=Finite(0, 1, min_open=True, max_open=True),
        help="Keep this share of the episodes back, and report the error on them.",
    ),
    data_options,
    click.option(
        "--step", type=POSITIVE, help="The step for θ, used as given.  [default: automatic]"
    ),
    click.option("--dual-step", type=POSITIVE, help="The step for w.  [default: automatic]"),
    click.option("--inner", type=COUNT, help="SVRG's steps in an epoch.  [default: 2n]"),
    click.option("--descents", type=Count(1, 10**6), help="iLSTD's descents a step.  [default: 1]"),
    click.option(
        "--select", type=_choice("greedy", "random"), help="iLSTD's coordinate.  [default: greedy]"
    ),
    click.option(
        "--decay",
        type=Finite(0),
        metavar="N0",
        help="Scale an online method's step by (N0 + 1) / (N0 + episode).",
    ),
    click.option(
        "--order",
        type=_choice("file", "random"),
        help="The order of rows.  [default: file for the online methods, else random]",
    ),
    click.option(
        "--tol",
        type=Finite(0),
        help="Stop at this gap, or at this --criterion.  [default: gap 1e-8; residual 1e-4 past "
        "4096 visited features; none for the online methods]",
    ),
    click.option(
        "--criterion", type=_choice("gap", "residual"), help="The figure that --tol bounds."
    ),
    click.option(
        "--max-epochs", type=COUNT, help="Give up after this.  [default: 100000 on small data]"
    ),
    click.option("--max-seconds", type=POSITIVE, help="Give up after this much solving."),
    click.option(
        "--epochs",
        type=Count(0),
        help="Do exactly this much, with no tolerance.  [default: 1 for the online methods]",
    ),
    click.option("--seed", type=Count(0), default=0, help="The same seed gives the same bits."),
    click.option("--init", type=PATH, metavar="FILE", help="Start from the dataset theta in FILE."),
    click.option(
        "--log-every",
        type=COUNT,
        metavar="EPISODES",
        help="Log along the pass of an online method or lstd, this many episodes apart.",
    ),
    click.option("--threads", type=Count(1, 4096), help="[default: the CPUs this process may use]"),
    click.option(
        "--checkpoint-seconds", type=Finite(0), default=60.0, help="Time between checkpoints."
    ),
)
