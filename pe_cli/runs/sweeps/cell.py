"""Running one cell, wherever that happens."""

import traceback
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pe_cli.errors import PeError
from pe_cli.locking import exclusive
from pe_cli.problems import generate_file
from pe_cli.runs import folder as files
from pe_cli.runs.report import exit_code
from pe_cli.runs.settings import RunSettings
from pe_cli.runs.sweeps.plan import Cell, digest


@dataclass(frozen=True)
class Ending:
    status: str
    code: int
    message: str = ""


@dataclass(frozen=True)
class Job:
    cell: Cell
    out: Path  # the sweep's folder, absolute
    directory: Path  # where relative paths start
    threads: int | None
    overwrite: bool

    def __call__(self) -> Ending:
        """A failure is reported, and never raised, so that the other cells go on."""
        from pe_cli.runs.run import run

        folder = self.out / self.cell.folder
        try:
            (folder / files.ERROR).unlink(missing_ok=True)
            summary = run(
                self.settings(), folder, self.overwrite, not self.overwrite, in_sweep=True
            )
            return Ending(summary["status"], exit_code(summary["status"]), summary["message"])
        except PeError as error:
            return self.fail(str(error), error.exit_code)
        except Exception as error:
            return self.fail("".join(traceback.format_exception_only(error)).strip())

    def fail(self, message: str, code: int = 1) -> Ending:
        """Leave the reason in the cell's folder, where every shard's table will find it."""
        folder = self.out / self.cell.folder
        with suppress(OSError, PeError):
            folder.mkdir(parents=True, exist_ok=True)
            record = {"message": message, "code": code, "format_version": files.FORMAT_VERSION}
            files.write_json(folder / files.ERROR, record)
        return Ending("failed", code, message)

    def settings(self) -> RunSettings:
        flags = {"threads": self.threads} | self.cell.flags
        if self.cell.generator:
            flags["data"] = (str(self._generated()),)
        settings = RunSettings.from_flags(flags).anchored(self.directory)
        return replace(settings, init=settings.init and self.directory / settings.init)

    def _generated(self) -> Path:
        options = self.cell.generator
        path = self.out / "data" / f"{options['problem']}-{digest(options)}.h5"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with exclusive(path.with_name(f".{path.name}.lock"), wait=True):
                if not path.exists():
                    generate_file(options.pop("problem"), path, options)
        return path
