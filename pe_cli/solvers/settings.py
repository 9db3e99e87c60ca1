"""Which algorithm to run, with what steps, and for how long."""

from dataclasses import dataclass

from pe_cli.solvers.registry import ALGORITHMS, NAMES, OPTIONAL_SETTINGS, Algorithm, resolve
from pe_cli.system.errors import InputError
from pe_cli.system.rules import COUNT, POSITIVE, Number, OneOf, Settings, Whole, setting

TOLERANCE_SETTINGS = ("tol", "criterion", "max_epochs", "max_seconds")


@dataclass(frozen=True)
class SolverSettings(Settings):
    """None means the algorithm's own default."""

    algo: str = setting("auto", OneOf(*NAMES))
    step: float | None = setting(None, POSITIVE)
    dual_step: float | None = setting(None, POSITIVE)
    inner: int | None = setting(None, COUNT)
    descents: int | None = setting(None, Whole(1, 10**6))
    select: str | None = setting(None, OneOf("greedy", "random"))
    decay: float | None = setting(None, Number(0))
    order: str | None = setting(None, OneOf("file", "random"))
    tol: float | None = setting(None, Number(0))
    criterion: str | None = setting(None, OneOf("gap", "residual"))
    max_epochs: int | None = setting(None, COUNT)
    max_seconds: float | None = setting(None, POSITIVE)
    epochs: int | None = setting(None, Whole(0))
    seed: int = setting(0, Whole(0))
    log_every: int | None = setting(None, COUNT)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in sorted(OPTIONAL_SETTINGS - self.algorithm.takes - {"reg"}):
            if getattr(self, name) is not None:
                raise self.cannot_honour(name)
        given = [name for name in TOLERANCE_SETTINGS if getattr(self, name) is not None]
        if given and self.epochs is not None:
            raise InputError(f"`epochs` does a fixed amount of work, so it excludes `{given[0]}`.")
        if given and self.algorithm.is_online and self.tol is None and not self.criterion:
            raise InputError(
                f"`{given[0]}` is a budget for reaching a tolerance, and {self.algo} has none by "
                "default. Add `tol`, or use `epochs`."
            )
        if self.log_every and self.order == "random":
            raise InputError("`log_every` counts episodes, so it needs `order='file'`.")

    def cannot_honour(self, name: str) -> InputError:
        takers = ", ".join(other for other, each in ALGORITHMS.items() if name in each.takes)
        return InputError(
            f"{self.algo} cannot honour `{name}`. Drop it, or pick an `algo` that takes it: "
            f"{takers}."
        )

    @property
    def algorithm(self) -> Algorithm:
        return ALGORITHMS[resolve(self.algo)]

    @property
    def is_direct(self) -> bool:
        return resolve(self.algo) == "lstd" and not self.log_every

    @property
    def asks_for_the_gap(self) -> bool:
        return self.criterion == "gap" or (self.tol is not None and not self.criterion)

    @property
    def row_order(self) -> str:
        return self.order or ("file" if self.algorithm.is_online else "random")
