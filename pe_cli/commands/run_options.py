"""The flags that describe one run, which `run`, `compare` and `sweep` share."""

import click

from pe_cli.commands.common import data_options, options, policy_options, setting_option

data_paths = options(
    click.option(
        "--data",
        multiple=True,
        metavar="FILE...",
        help="HDF5, .npz, CSV, JSON Lines or Parquet files, Minari folders or a quoted glob."
        "  [required]",
    ),
    # The files after the first, as a shell expands an unquoted glob.
    click.argument("more_data", nargs=-1, metavar=""),
)

minimize_option = click.option(
    "--minimize", is_flag=True, help="The rewards are costs, so lower is better."
)

confounding_option = setting_option(
    "confounding",
    "Intervals allow for a hidden factor that moves the odds of each logged action by up to this "
    "factor, either way.",
)

question_options = options(
    setting_option("gamma", "The discount.  [default: the file's gamma]"),
    setting_option(
        "horizon",
        "Sum the rewards of this many steps. The discount then defaults to the file's, else 1.",
    ),
    minimize_option,
    confounding_option,
)

run_options = options(
    question_options,
    setting_option(
        "policy",
        "Value this policy instead: file.py:name, module:name, policy.onnx[:output], table.npy, "
        "table.csv, file.h5:group, column:NAME, or a folder of pe improve.",
        metavar="SPEC",
    ),
    policy_options,
    setting_option("reg", "ρ, the weight of ½‖θ‖².  [default: 0]"),
    setting_option(
        "lam", "λ, for eligibility traces.  [default: chosen with the features, else 0]"
    ),
    setting_option(
        "holdout", "Keep this share of the episodes back, and report the error on them."
    ),
    data_options,
    setting_option("step", "The step for θ, used as given.  [default: automatic]"),
    setting_option("dual_step", "The step for w.  [default: automatic]"),
    setting_option("inner", "SVRG's steps in an epoch.  [default: 2n]"),
    setting_option("descents", "iLSTD's descents a step.  [default: 1]"),
    setting_option("select", "iLSTD's coordinate.  [default: greedy]"),
    setting_option(
        "decay", "Scale an online method's step by (N0 + 1) / (N0 + episode).", metavar="N0"
    ),
    setting_option(
        "order", "The order of rows.  [default: file for the online methods, else random]"
    ),
    setting_option(
        "tol",
        "Stop at this gap, or at this --criterion.  [default: gap 1e-8; for large problems, "
        "residual 1e-4 and settled values; none for the online methods]",
    ),
    setting_option("criterion", "The figure that --tol bounds."),
    setting_option("max_epochs", "Give up after this.  [default: 100000 on small data]"),
    setting_option("max_seconds", "Give up after this much solving."),
    setting_option(
        "epochs", "Do exactly this much, with no tolerance.  [default: 1 for the online methods]"
    ),
    setting_option("seed", "The same seed gives the same bits."),
    setting_option("init", "Start from the dataset theta in FILE.", metavar="FILE"),
    setting_option(
        "log_every",
        "Log along the pass of an online method or lstd, this many episodes apart.",
        metavar="EPISODES",
    ),
    setting_option("threads", "[default: the CPUs this process may use]"),
    setting_option("checkpoint_seconds", "Time between checkpoints."),
)
