"""The question to answer, and the model to answer it with."""

from dataclasses import dataclass

from pe_cli.system.rules import UNIT, Number, Settings, Several, Whole, setting, switch, text

MOST_STEPS = 100_000
BOUNDS = Several(Number(-1e60, 1e60))


@dataclass(frozen=True)
class ModelSettings(Settings):
    """What is None is taken from the data."""

    gamma: float | None = setting(None, UNIT)
    horizon: int | None = setting(None, Whole(1, MOST_STEPS))
    minimize: bool = setting(False, switch)
    confounding: float | None = setting(None, Number(1, 1000))
    lam: float | None = setting(None, UNIT)
    reg: float | None = setting(None, Number(0))
    features: str | None = setting(None, text)
    low: tuple[float, ...] | None = setting(None, BOUNDS)
    high: tuple[float, ...] | None = setting(None, BOUNDS)
    holdout: float | None = setting(None, Number(0, 1, is_open=True))

    @property
    def needs_observations(self) -> bool:
        return bool(self.features or self.low or self.high)
