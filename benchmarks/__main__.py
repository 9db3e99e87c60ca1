import importlib
import os
import platform
import tempfile
from pathlib import Path

import click

from pe_cli.main import BLAS_THREAD_VARIABLES
from pe_cli.system.startup import collect_garbage_seldom

SPEED = (
    "steps",
    "ilstd",
    "assembly",
    "commands",
    "large",
    "dense",
    "reading",
    "tables",
    "growth",
    "ranking",
    "ranking_growth",
    "spreading",
    "release",
)
SOLVERS = ("tuning", "one_pass")
ACCURACY = (
    "values",
    "targets",
    "ratios",
    "traps",
    "findings",
    "ablations",
    "improve",
    "coverage",
    "decisions",
)
GROUPS = {"speed": SPEED, "solvers": SOLVERS, "accuracy": ACCURACY}


@click.command()
@click.argument(
    "sections",
    nargs=-1,
    type=click.Choice([*SPEED, *SOLVERS, *ACCURACY, "fqe", "mushroom", *GROUPS]),
)
@click.option(
    "--folder", type=Path, help="Keep the generated data, about 6 GB, here for next time."
)
def main(sections: tuple[str, ...], folder: Path | None) -> None:
    """Print each section as a Markdown table. The default is every speed section."""
    # Peers get threads only where a section gives them some.
    os.environ.update(dict.fromkeys(BLAS_THREAD_VARIABLES, "1"))
    # pip leaves bytecode. Without any, each timed command would compile its imports again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    collect_garbage_seldom()  # as the pe command does
    from benchmarks.harness import Bench

    names = [name for section in sections or ("speed",) for name in GROUPS.get(section, [section])]
    click.echo(f"{platform.machine()}, {os.cpu_count()} CPUs, Python {platform.python_version()}")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(folder or Path(scratch), Path(scratch))
        for name in names:
            click.echo(f"\n## {name}")
            importlib.import_module(f"benchmarks.{name}").measure(bench)


if __name__ == "__main__":
    main()
