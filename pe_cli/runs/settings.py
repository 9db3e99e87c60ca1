"""Everything that the flags say about one run. Importing this imports nothing heavy."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pe_cli.data.options import DataOptions
from pe_cli.errors import InputError
from pe_cli.solvers.registry import ALGORITHMS, OPTIONAL_FLAGS, Algorithm, resolve

TOLERANCE_FLAGS = ("tol", "criterion", "max_epochs", "max_seconds")
STOPPING_FLAGS = (*TOLERANCE_FLAGS, "epochs")
# These leave every iterate as it is, so they may change when a run resumes. The data's checksum
# stands for its path, and the starting weights' for theirs.
FREE_FLAGS = (*STOPPING_FLAGS, "threads", "scheduler", "checkpoint_seconds", "data", "key", "init")


def flag(name: str) -> str:
    return "--lambda" if name == "lam" else f"--{name.replace('_', '-')}"


@dataclass(frozen=True)
class RunSettings(DataOptions):
    """One field a flag. None means the algorithm's default."""

    algo: str = "auto"
    gamma: float | None = None
    reg: float = 0.0
    lam: float = 0.0
    step: float | None = None
    dual_step: float | None = None
    inner: int | None = None
    descents: int | None = None
    select: str | None = None
    decay: float | None = None
    order: str | None = None
    tol: float | None = None
    criterion: str | None = None
    max_epochs: int | None = None
    max_seconds: float | None = None
    epochs: int | None = None
    seed: int = 0
    init: Path | None = None
    holdout: float | None = None
    log_every: int | None = None
    threads: int | None = None
    scheduler: str | None = None
    checkpoint_seconds: float = 60.0

    def __post_init__(self) -> None:
        if not self.data:
            raise InputError("No data was given. Pass --data FILE.")
        for name in sorted(OPTIONAL_FLAGS - self.algorithm.flags):
            if getattr(self, name) is not None and (name != "reg" or self.reg):
                takers = ", ".join(
                    other for other, each in ALGORITHMS.items() if name in each.flags
                )
                raise InputError(
                    f"{self.algo} cannot honour {flag(name)}. Drop it, or pick an --algo that "
                    f"takes it: {takers}."
                )
        given = [flag(name) for name in TOLERANCE_FLAGS if getattr(self, name) is not None]
        if given and self.epochs is not None:
            raise InputError(f"--epochs does a fixed amount of work, so it excludes {given[0]}.")
        if given and self.algorithm.is_online and self.tol is None and not self.criterion:
            raise InputError(
                f"{given[0]} is a budget for reaching a tolerance, and {self.algo} has none by "
                "default. Add --tol, or use --epochs."
            )
        if self.log_every and self.order == "random":
            raise InputError("--log-every counts episodes, so it needs --order file.")

    @property
    def algorithm(self) -> Algorithm:
        return ALGORITHMS[resolve(self.algo)]

    @property
    def row_order(self) -> str:
        return self.order or ("file" if self.algorithm.is_online else "random")

    def plain(self) -> dict[str, Any]:
        """As JSON would give it back."""
        values = asdict(self) | {"init": self.init and str(self.init)}
        return {
            name: list(each) if isinstance(each, tuple) else each for name, each in values.items()
        }
