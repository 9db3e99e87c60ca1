"""pe_cli.evaluate"""

from typing import Unpack

from pe_cli.api.keywords import Data, Keywords, Location
from pe_cli.api.result import Result, Unreliable, folder_path
from pe_cli.api.runs import Caller, Destination, run
from pe_cli.api.settings import RunSettings
from pe_cli.system.errors import InputError
from pe_cli.system.progress import Display


def evaluate(
    data: Data,
    *,
    check: bool = True,
    progress: bool = False,
    out: Location | None = None,
    overwrite: bool = False,
    resume: bool = False,
    **settings: Unpack[Keywords],
) -> Result:
    """What a policy is worth, from logs.

    Args:
        data: A path or glob, several of them, a mapping of arrays under the file format's names,
            a pandas or Polars frame, or a MinariDataset.
        check: Whether to raise `Unreliable` for a run that the command would not end with 0.
        progress: Whether to show a progress bar.
        out: A folder to write as the run goes, which `resume` can then go on from. Without it
            nothing is written.
        **settings: The flags of `pe run`, such as `gamma=0.99`, with `lam` for --lambda.

    Raises:
        InputError: The data or a setting is bad. The message names the cause.
    """
    result = run(
        data,
        RunSettings.of(settings),
        destination(out, overwrite, resume),
        Caller(Display.BAR if progress else Display.NONE),
    )
    if check and not result.status.is_success:
        raise Unreliable(result)
    return result


def destination(out: Location | None, overwrite: bool, resume: bool) -> Destination | None:
    if resume and out is None:
        raise InputError("`resume` needs an `out` to resume.")
    return None if out is None else Destination(folder_path(out), overwrite, resume)
