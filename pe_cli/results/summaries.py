"""All that each call found."""

from dataclasses import dataclass, field
from typing import Any

from pe_cli.results.answers import AnswerReport, Value
from pe_cli.results.data import DataReport
from pe_cli.results.solves import SolveReport
from pe_cli.solvers.status import Status

LOGGED = "logged"


@dataclass(frozen=True, kw_only=True)
class Context:
    """What was asked, of which logs, and how."""

    question: str | None = None
    gamma: float | None = None
    horizon: int | None = None
    minimize: bool = False  # lower is better. Every figure still has the rewards' own sign
    confounding: float | None = None  # the intervals allow for a hidden factor of this strength
    warnings: tuple[str, ...]
    data: DataReport
    settings: dict[str, Any]  # the flags, as resolved
    identity: dict[str, Any] = field(default_factory=dict)  # what resuming compares
    checksum: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    out: str | None = None


@dataclass(frozen=True)
class MeanReturn:
    mean: float
    episodes: int


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    context: Context
    answer: AnswerReport
    solve: SolveReport
    policy: str | None = None
    mean_return: MeanReturn | None = None

    @property
    def status(self) -> Status:
        return Status.UNDETERMINED if self.answer.is_undetermined else self.solve.solver_status

    @property
    def message(self) -> str:
        return self.answer.advice or self.solve.solver_message


@dataclass(frozen=True)
class Ranked:
    name: str
    answer: AnswerReport
    beats: list[str]
    """The policies that it is surely better than. All such claims hold together at 95%."""

    @property
    def status(self) -> Status:
        return Status.UNDETERMINED if self.answer.is_undetermined else Status.CONVERGED

    @property
    def value(self) -> Value:
        return self.answer.value

    @property
    def gain(self) -> Value:
        """The paired difference from the logging policy."""
        return self.answer.gain or Value(0.0, 0.0, 0.0)

    @property
    def unsupported(self) -> float:
        return self.answer.unsupported or 0.0


@dataclass(frozen=True)
class RankingSummary:
    context: Context
    policies: list[Ranked]  # best first, and the undetermined last

    @property
    def logged(self) -> Ranked:
        return next(each for each in self.policies if each.name == LOGGED)

    @property
    def undetermined(self) -> list[Ranked]:
        return [each for each in self.policies if each.answer.is_undetermined]

    @property
    def status(self) -> Status:
        return Status.UNDETERMINED if self.undetermined else Status.CONVERGED

    @property
    def message(self) -> str:
        doubts = (f"{each.name}: {each.answer.advice}" for each in self.undetermined)
        return " ".join(doubts) or "every policy has a value."
