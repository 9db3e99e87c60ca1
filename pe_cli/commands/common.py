"""Flag types and groups of flags that several commands share."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from pe_cli.api.settings import RunSettings
from pe_cli.solvers.status import Status
from pe_cli.store.json_files import strict_json
from pe_cli.system import rules, signals
from pe_cli.system.errors import InputError
from pe_cli.system.files import refuse_inputs, require_writable
from pe_cli.system.wording import as_flags, flag

if TYPE_CHECKING:
    from pe_cli.api.result import Outcome

Command = TypeVar("Command", bound=Callable[..., Any])


class Checked(click.ParamType):
    """Text as the value that a rule takes, so that no limit is stated twice."""

    def __init__(self, rule: rules.Rule) -> None:
        self.rule = rule
        self.takes_list = isinstance(rule, rules.Several)
        self.item = rule.item if isinstance(rule, rules.Several) else rule
        kinds = {rules.Number: "number", rules.Whole: "integer", rules.Several: "a,b,…"}
        self.name = kinds.get(type(rule), "text")

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str | None:
        if isinstance(self.rule, rules.OneOf):
            return f"[{'|'.join(self.rule.names)}]"
        return self.name if self.takes_list else None

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        is_list = self.takes_list and isinstance(value, str)
        pieces = [piece.strip() for piece in value.split(",")] if is_list else value
        try:
            return self.rule(
                list(map(self._parse, pieces)) if self.takes_list else self._parse(value)
            )
        except ValueError as error:
            self.fail(f"it must be {error}, not '{value}'.", param, ctx)

    def _parse(self, text: Any) -> Any:
        if isinstance(text, str) and isinstance(self.item, rules.Number | rules.Whole):
            for kind in (int, float):
                try:
                    return kind(text)
                except ValueError:
                    pass
        return text


PATH = Checked(rules.path)
COUNT = Checked(rules.COUNT)


def setting_option(name: str, help: str, **extras: Any) -> Callable[[Any], Any]:
    """The flag of one of `RunSettings`."""
    extras = {
        "type": Checked(RunSettings.rule(name)),
        "default": getattr(RunSettings, name),
    } | extras
    return click.option(flag(name), name, help=help, **extras)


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
        help="Read the dataset or columns PATH as ROLE, such as terminals=dones. Repeatable.",
    ),
    setting_option(
        "obs_keys",
        "The parts or columns of an observation, with wildcards.  [default: all, sorted]",
        type=Checked(rules.Several(rules.text)),
    ),
    setting_option(
        "row_axis",
        "The axis of a matrix that counts rows, as h5py lists them.  [default: by shape]",
    ),
    setting_option("decimal", "The decimal mark of numbers in text.  [default: by the cells]"),
)

sequence_options = options(
    setting_option(
        "time_limit",
        "An episode of this many steps was cut off, and an unflagged shorter one terminated.",
    ),
    setting_option("envs", "The number of environments whose rows are interleaved."),
    setting_option(
        "autoreset", "How a vector environment logged its resets.  [default: by the rows]"
    ),
    setting_option(
        "time_format",
        "How times are written, such as %d/%m/%Y.  [default: by the cells]",
        metavar="FORMAT",
    ),
    setting_option(
        "episode_ids",
        "Whether an id that comes back, as in another file, names the same episode.  [default: by "
        "the steps and flags]",
    ),
    setting_option("padding", "Whether rows of zeros after the episodes' ends are padding."),
    click.option(
        "--drop-after-terminal/--no-drop-after-terminal",
        default=None,
        help="Whether the rows from a terminal to the next reset are run-on, as in Antmaze.",
    ),
)

episode_options = options(
    sequence_options,
    setting_option("ends", "How the episodes ended, where the log does not say."),
    setting_option(
        "reward_timing",
        "Whether a row's reward is for leaving its state or arriving there.  [default: by the "
        "rows]",
    ),
    setting_option("action_timing", "The same for a row's action."),
    setting_option(
        "late_starts", "Whether an episode that is first logged at a later step began there."
    ),
    click.option("--one-step", is_flag=True, help="Each row is a whole episode."),
    click.option(
        "--shuffled", is_flag=True, help="Take each row on its own, and value all logged states."
    ),
)

data_options = options(
    click.option(
        "--metric",
        multiple=True,
        metavar="COLUMN[:min]",
        help="Value this column too, as a guardrail. With :min, lower is better. Repeatable.",
    ),
    click.option(
        "--by",
        multiple=True,
        metavar="COLUMN",
        help="Break the answer down by this column in an episode's first row. Repeatable.",
    ),
    layout_options,
    episode_options,
    setting_option(
        "features",
        "Build features from observations: kernel, onehot, raw, "
        "tiles:tilings=8,bins=8[,hash=SIZE], poly:degree=2, fourier:order=3, rbf:bins=5 or "
        "classic.  [default: the file's, else chosen]",
        metavar="SPEC",
    ),
    setting_option("low", "Lower bounds.  [default: the file's, else the data's]"),
    setting_option("high", "Upper bounds.  [default: as for --low]"),
    setting_option(
        "chunk_rows", "Stream the data this many rows at a time.  [default: stream past 256 MB]"
    ),
)

action_type_option = setting_option(
    "action_type", "Whether whole-number actions are ids or amounts.  [default: ids, up to 1024]"
)

policy_options = options(
    action_type_option,
    click.option(
        "--network-output",
        multiple=True,
        metavar="[NAME=]STEPS",
        help="What makes an ONNX policy's output an action: softmax, argmax, sigmoid, binary, "
        "mean, gaussian, tanh, unscale, clip or as-is, or several by commas. Repeatable.  "
        "[default: by the graph]",
    ),
    setting_option("action_low", "The environment's least action.  [default: the file's]"),
    setting_option("action_high", "Its greatest action.  [default: the file's]"),
    click.option(
        "--scaled-actions/--no-scaled-actions",
        default=None,
        help="Whether the logs hold actions rescaled to ±1, as stable-baselines3's buffer does.",
    ),
)

resume_option = click.option(
    "--resume", is_flag=True, help="Go on from the checkpoint in --out, if there is one."
)
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace what --out holds.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")


def prepare_output(out: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse to replace an input, or any other file unasked, and make the file's folder."""
    require_writable(out, out.parent)
    if out.is_dir():
        raise InputError(f"`out` {out} is a folder. Name a file.")
    if out.exists() and not out.is_file():
        raise InputError(f"`out` {out} is a device or a pipe. Name an ordinary file.")
    refuse_inputs([out], inputs)
    if out.exists() and not overwrite:
        raise InputError(f"{out} already exists. Choose another `out`, or pass `overwrite`.")
    out.parent.mkdir(parents=True, exist_ok=True)


def check_resume(resume: bool, overwrite: bool, out: Path | None) -> None:
    if resume and (overwrite or not out):
        raise InputError("`resume` needs an `out` to resume, and excludes `overwrite`.")


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Standard output is for results, whatever a policy, its libraries or its children print."""
    if not ((stdout := sys.stdout) and sys.stderr):  # the shell closed one
        yield
        return
    stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        stdout.flush()
        if os.name == "posix":  # compiled code has a buffer of its own
            import ctypes

            ctypes.CDLL(None).fflush(None)
        os.dup2(kept, 1)
        os.close(kept)


def echo_warnings(warnings: Iterable[str]) -> None:
    for warning in dict.fromkeys(warnings):
        click.echo(f"Warning: {as_flags(warning)}", err=True)


def finish(outcome: "Outcome[Any]", as_json: bool, footer: str = "") -> None:
    """Print the result, and exit as its status says."""
    echo_warnings(outcome.warnings)
    text = strict_json(outcome.summary) if as_json else f"{as_flags(str(outcome))}\n{footer}"
    click.echo(text, nl=False)
    if not (status := outcome.status).is_success:
        click.echo(f"Error: {status.replace('_', ' ')}: {as_flags(outcome.message)}", err=True)
    code = signals.exit_code() if status is Status.INTERRUPTED else status.exit_code
    click.get_current_context().exit(code)
