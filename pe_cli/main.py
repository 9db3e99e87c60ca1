"""The `pe` command: dispatch, messages and exit codes."""

import importlib
import io
import logging
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

from pe_cli.system import signals, startup
from pe_cli.system.errors import RAISED_BY, InputError, PeError
from pe_cli.system.version import __version__
from pe_cli.system.wording import as_flags

# With their summaries here, `pe --help` imports none of them.
COMMANDS = {
    "run": "Evaluate a policy from its trajectories.",
    "rank": "Say which of several policies is best.",
    "improve": "Find a better policy from logs.",
    "export": "Write an improved policy as an ONNX graph.",
    "report": "Write a result as a page for others to read.",
    "generate": "Write a test problem, with its true values.",
    "inspect": "Check a data set, and show what was understood.",
    "predict": "Value new states with a run's weights.",
    "compare": "Run several algorithms on the same data, and draw them.",
    "sweep": "Run a grid of experiments from a TOML file.",
    "plot": "Draw runs, comparisons, sweeps or an improved policy.",
}
BLAS_THREAD_VARIABLES = (
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


@contextmanager
def _policy_errors() -> Iterator[None]:
    """An exception from a policy's own code is shown with that code's frames, and none of ours."""
    try:
        yield
    except Exception as error:
        if isinstance(error, PeError) or not (name := getattr(error, RAISED_BY, None)):
            raise
        report, ours = traceback.TracebackException.from_exception(error), os.path.dirname(__file__)
        inside = [
            number for number, frame in enumerate(report.stack) if frame.filename.startswith(ours)
        ]
        theirs = report.stack[inside[-1] + 1 :]
        report.stack[:] = [frame for frame in theirs if not frame.filename.startswith("<frozen")]
        click.echo("".join(report.format()), err=True, nl=False)
        raise InputError(f"the policy {name} raised the exception above.") from None


class Commands(click.Group):
    """Finds each command in its own module, and turns failures into exit codes."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(importlib.import_module(f"pe_cli.commands.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _policy_errors():
                return super().invoke(ctx)
        except PeError as error:
            message, code = as_flags(str(error)), error.exit_code
        except BrokenPipeError:
            raise
        except OSError as error:
            message, code = str(error), 1
        except MemoryError as error:
            message, code = f"out of memory. {error}", 1
        except KeyboardInterrupt:
            message, code = "interrupted", signals.exit_code()
        except Exception as error:
            # An interrupt that lands inside the compiler can come out as some other error.
            if not signals.received or isinstance(error, click.exceptions.Exit):
                raise
            message, code = "interrupted", signals.exit_code()
        click.echo(f"Error: {message}", err=True)
        ctx.exit(code)


@click.group(
    cls=Commands,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "show_default": True,
        "max_content_width": 100,
    },
)
@click.version_option(__version__, prog_name="pe")
def pe() -> None:
    """What a policy is worth, from logs.

    \b
    Examples:
      pe generate mountain-car --out mc.h5
      pe run --algo saga --data mc.h5
      pe run --data my-minari-dataset --gamma 0.99
    """


@startup.with_roomy_stack
def main() -> None:
    # pe runs BLAS calls side by side itself, so that the bits ignore the thread count.
    os.environ.update(dict.fromkeys(BLAS_THREAD_VARIABLES, "1"))
    # It may be set for the user's own code, but pe's kernels only run compiled.
    os.environ.pop("NUMBA_DISABLE_JIT", None)
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may have no Greek
        sys.stdout.reconfigure(errors="backslashreplace")
    signals.install()
    handler = logging.StreamHandler()
    for package in ("pe_cli", "pe_kernels"):
        logger = logging.getLogger(package)
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
    startup.collect_garbage_seldom()
    try:
        if sys.argv[2:] and not {"-h", "--help"} & set(sys.argv):  # help needs no NumPy
            startup.defer_unused_imports()
        pe(prog_name="pe")
    finally:
        # The result is complete, but a policy's exit handlers and threads may still print.
        if sys.stdout and sys.stderr:
            with suppress(OSError):
                sys.stdout.flush()
                os.dup2(2, 1)
