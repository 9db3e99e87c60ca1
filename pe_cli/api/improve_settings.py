"""The settings of a search for a better policy. Importing this imports nothing heavy."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pe_cli.api.keywords import ImproveKeywords, Keywords
from pe_cli.api.settings import FIXED_MODEL_SETTINGS, RunSettings
from pe_cli.system.errors import InputError
from pe_cli.system.rules import Number, Several, Whole, setting, switch

MOST_DEPTH = 8
MOST_PARAMETERS = 20


def ranges(value: Any) -> dict[str, tuple[float, ...]]:
    wanted = f"a mapping from 1 to {MOST_PARAMETERS} names to ranges, as in {{'gain': (0, 2)}}"
    if not isinstance(value, Mapping) or not 0 < len(value) <= MOST_PARAMETERS:
        raise ValueError(wanted)
    try:
        found = {str(name): Several(Number())(each) for name, each in value.items()}
    except ValueError:
        raise ValueError(wanted) from None
    if not all(len(each) == 2 and each[0] < each[1] for each in found.values()):
        raise ValueError(f"{wanted}, each from low to high")
    return found


@dataclass(frozen=True)
class ImproveSettings(RunSettings):
    is_plain: bool = setting(False, switch)
    holdout: float | None = setting(None, Number(0, 0.9))
    depth: int | None = setting(None, Whole(1, MOST_DEPTH))  # of a `rule`
    memory: bool = setting(False, switch)
    tune: dict[str, tuple[float, float]] | None = setting(None, ranges)

    @classmethod
    def checked(cls, name: str, value: Any) -> Any:
        try:
            return super().checked(name, value)
        except InputError as error:
            raise InputError(str(error).replace("`depth`", "`rule`")) from None

    def __post_init__(self) -> None:
        super().__post_init__()
        others = Keywords.__optional_keys__ - ImproveKeywords.__optional_keys__
        self.refuse(others, "Improving a policy takes no `{}`. Drop it.")
        if self.algorithm.is_online:
            raise InputError(f"Each iteration needs a batch `algo`, and {self.algo} is online.")
        if not self.is_plain:
            self.refuse(
                FIXED_MODEL_SETTINGS, "`{}` applies only with `plain`. Add that, or drop it."
            )
        else:
            self.refuse(["horizon"], "`plain` is LSPI with no time limit. Drop it, or `{}`.")
        if bool(self.tune) != (self.policy is not None):
            raise InputError(
                "Pass `policy` and `tune` together: a controller, and its parameters' ranges."
            )
        forms = {
            "plain": self.is_plain,
            "rule": self.depth,
            "memory": self.memory,
            "tune": self.tune,
        }
        if len(asked := [name for name, each in forms.items() if each]) > 1:
            raise InputError(f"`{asked[0]}` and `{asked[1]}` ask for different policies. Drop one.")
