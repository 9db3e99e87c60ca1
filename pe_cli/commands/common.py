"""Flag types and groups of flags that several commands share."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from pe_cli.errors import InputError

Command = TypeVar("Command", bound=Callable[..., Any])


class Finite(click.FloatRange):
    """Click's range lets NaN through."""

    name = "number"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


class CommaList(click.ParamType):
    def __init__(self, item: click.ParamType, name: str) -> None:
        self.item, self.name = item, name

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple:
        pieces = [piece.strip() for piece in value.split(",")] if isinstance(value, str) else value
        return tuple(self.item.convert(piece, param, ctx) for piece in pieces)


class Count(click.IntRange):
    """A whole number, which may be written as 1e6."""

    name = "integer"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if isinstance(value, str) and not value.strip().isdigit():
            number = click.FLOAT(value, param, ctx) or 0.0
            value = int(number) if number.is_integer() else value
        return super().convert(value, param, ctx)


UNIT = Finite(0, 1)
POSITIVE = Finite(0, min_open=True)
COUNT = Count(1)
NUMBERS = CommaList(Finite(-1e60, 1e60), "a,b,…")
NAMES = CommaList(click.STRING, "a,b,…")
PATH = click.Path(path_type=Path, readable=False)


def options(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


layout_options = options(
    click.option(
        "--key",
        multiple=True,
        metavar="ROLE=[FILE:]PATH",
        help="Read the dataset PATH as ROLE, such as terminals=dones. Repeatable.",
    ),
    click.option(
        "--obs-keys", type=NAMES, help="The parts of an observation to use.  [default: all, sorted]"
    ),
    click.option(
        "--row-axis",
        type=click.Choice(["first", "last"], case_sensitive=False),
        help="The axis of a matrix that counts rows, as h5py lists them.  [default: by shape]",
    ),
)

data_options = options(
    layout_options,
    click.option(
        "--drop-after-terminal",
        is_flag=True,
        help="Drop the rows between a terminal and the next timeout, for files such as Antmaze.",
    ),
    click.option(
        "--features",
        metavar="SPEC",
        help="Build features from observations: onehot, raw, tiles:tilings=8,bins=8[,hash=SIZE], "
        "poly:degree=2, fourier:order=3 or rbf:bins=5.  [default: the file's, else chosen]",
    ),
    click.option(
        "--low", type=NUMBERS, help="Lower bounds.  [default: the file's, else the data's]"
    ),
    click.option("--high", type=NUMBERS, help="Upper bounds.  [default: as for --low]"),
    click.option(
        "--chunk-rows",
        type=COUNT,
        help="Stream the data this many rows at a time.  [default: stream past 256 MB]",
    ),
)

overwrite_option = click.option("--overwrite", is_flag=True, help="Replace what --out holds.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")


def prepare_output(out: Path, overwrite: bool) -> None:
    """Refuse to replace a file unasked, and make its folder."""
    if out.is_dir():
        raise InputError(f"--out {out} is a folder. Name a file.")
    if out.exists() and not out.is_file():
        raise InputError(f"--out {out} is a device or a pipe. Name an ordinary file.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} already exists. Choose another --out, or pass --overwrite.")
    out.parent.mkdir(parents=True, exist_ok=True)


def check_resume(resume: bool, overwrite: bool, out: Path | None) -> None:
    if resume and (overwrite or not out):
        raise InputError("--resume needs an --out to resume, and excludes --overwrite.")


def echo_facts(facts: dict[str, str]) -> None:
    for heading, text in facts.items():
        click.echo(f"{heading + ':':<10}{text}")
