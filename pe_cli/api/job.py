"""One call's dealings with its folder: the lock, resuming, checkpoints and the result."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

from pe_cli.api.keywords import Location
from pe_cli.results.improvement import ImprovementSummary
from pe_cli.results.summaries import RunSummary
from pe_cli.store.checkpoint import read_checkpoint, write_checkpoint
from pe_cli.store.folder import CHECKPOINT, RunFolder
from pe_cli.store.resume import require_same
from pe_cli.store.summaries import load_summary
from pe_cli.system import rules
from pe_cli.system.errors import InputError
from pe_cli.system.files import require_writable
from pe_cli.system.interrupts import Interrupts
from pe_cli.system.progress import Display, reporting


@dataclass(frozen=True)
class Destination:
    folder: Path
    overwrite: bool = False
    resume: bool = False
    wait: bool = False  # for a folder that another job holds, rather than refuse it

    def __post_init__(self) -> None:
        if self.resume and self.overwrite:
            raise InputError("`resume` excludes `overwrite`. Pass one of them.")
        require_writable(self.folder, self.folder)

    @classmethod
    def of(cls, out: Location | None, overwrite: bool, resume: bool = False) -> Self | None:
        if resume and out is None:
            raise InputError("`resume` needs an `out` to resume.")
        return None if out is None else cls(folder_path(out), overwrite, resume)


@dataclass(frozen=True)
class Caller:
    """How a job deals with whoever started it."""

    progress: Display = Display.NONE
    interrupts: Interrupts = field(default_factory=Interrupts)

    @classmethod
    def in_python(cls, progress: bool) -> Self:
        return cls(Display.BAR if progress else Display.NONE)


class Earlier(NamedTuple):
    """What a folder holds of the job that is being resumed."""

    checkpoint: dict[str, Any] | None
    summary: RunSummary | ImprovementSummary | None

    @property
    def identity(self) -> dict[str, Any]:
        if self.checkpoint:
            return self.checkpoint["identity"]
        return self.summary.context.identity if self.summary else {}


class Savable(Protocol):
    def write(self, folder: RunFolder) -> None: ...


class Job(ExitStack):
    """Nothing is written before `begin`, and with no destination nothing at all."""

    def __init__(
        self,
        to: Destination | None,
        inputs: list[Path],
        caller: Caller,
        kind: type[RunFolder] = RunFolder,
    ) -> None:
        super().__init__()
        self.to, self.caller = to, caller
        self.folder = kind(to.folder, to.overwrite or to.resume, inputs) if to else None
        self.out = str(to.folder) if to else None

    def __enter__(self) -> Self:
        if self.folder and self.folder.path.is_dir():  # a folder that is in use is refused at once
            self._lock()
        self.enter_context(reporting(self.caller.progress))
        return self

    def earlier(self, identity: dict[str, Any]) -> Earlier:
        """Empty unless the job is resumed. One with another `identity` is refused."""
        if not (self.to and self.to.resume and (folder := self.folder)):
            return Earlier(None, None)
        # A staged checkpoint is newer than the result that it will replace.
        is_staged = folder.checkpoint.parent == folder.staging
        summary = None if is_staged else load_summary(folder.path)
        earlier = Earlier(read_checkpoint(folder.checkpoint), summary)
        self.require_same(earlier, identity)
        return earlier

    def require_same(self, earlier: Earlier, identity: dict[str, Any]) -> None:
        if self.folder and earlier.identity:
            require_same(self.folder.path, earlier.identity, identity)

    def begin(self, keeps_checkpoint: bool = False) -> None:
        if self.folder:
            self._lock()
            self.folder.begin(keeps_checkpoint)

    def log(self, text: str, append: bool) -> None:
        if self.folder:
            self.folder.log(text, append)

    def checkpoint(self, state: dict[str, Any]) -> None:
        if self.folder:
            write_checkpoint(self.folder.file(CHECKPOINT), state)

    def commit(self, result: Savable, is_partial: bool = False) -> None:
        """A partial result is no replacement for a whole one."""
        with self.caller.interrupts.deferred():
            if self.folder and not (is_partial and self.folder.is_replacing):
                result.write(self.folder)
                self.folder.finish()

    def _lock(self) -> None:
        if self.to and self.folder:
            self.enter_context(self.folder.lock(self.to.wait))


def folder_path(folder: Location) -> Path:
    try:
        return rules.path(folder)
    except ValueError:
        raise InputError(f"{folder!r} is not the name of a folder.") from None
