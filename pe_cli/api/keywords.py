"""The types of the library's keywords. Each is the flag of the same name; `lam` is --lambda."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypedDict

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Location: TypeAlias = str | PathLike[str]
# Any stands for a pandas or Polars frame and a MinariDataset, whose packages are optional.
Data: TypeAlias = Location | Iterable[Location] | Mapping[str, Any] | Any


class FittedModel(Protocol):
    @property
    def predict(self) -> Callable[..., Any]: ...


PolicySpec: TypeAlias = (
    "Callable[..., Any] | FittedModel | Location | ArrayLike | Mapping[Any, Any]"
)


class PredictKeywords(TypedDict, total=False):
    key: str | Sequence[str] | Mapping[str, str | Sequence[str] | None] | None
    obs_keys: str | Sequence[str] | None
    row_axis: Literal["first", "last"] | None
    decimal: Literal["point", "comma"] | None
    chunk_rows: int | None


class SharedKeywords(PredictKeywords, total=False):
    metric: str | Sequence[str] | Mapping[str, Literal["min", "max"]] | None
    by: str | Sequence[str] | None
    time_format: str | None
    time_limit: int | None
    ends: Literal["terminal", "timeout"] | None
    envs: int | None
    autoreset: Literal["next-step", "same-step", "none"] | None
    reward_timing: Literal["leaving", "arriving"] | None
    action_timing: Literal["leaving", "arriving"] | None
    episode_ids: Literal["unique", "reused"] | None
    late_starts: Literal["start", "midway"] | None
    padding: Literal["zeros", "none"] | None
    shuffled: bool
    one_step: bool
    minimize: bool
    confounding: float | None
    drop_after_terminal: bool | None
    gamma: float | None
    action_type: Literal["discrete", "continuous"] | None
    seed: int
    threads: int | None
    scheduler: str | None
    # A ranking takes these only with fixed features, and improving only with `plain`.
    lam: float | None
    reg: float | None
    features: str | None
    low: float | Sequence[float] | None
    high: float | Sequence[float] | None
    algo: str
    step: float | None
    dual_step: float | None
    inner: int | None
    descents: int | None
    select: Literal["greedy", "random"] | None
    decay: float | None
    order: Literal["file", "random"] | None
    tol: float | None
    criterion: Literal["gap", "residual"] | None
    max_epochs: int | None
    max_seconds: float | None
    epochs: int | None


class RankKeywords(SharedKeywords, total=False):
    horizon: int | None
    action_low: float | Sequence[float] | None
    action_high: float | Sequence[float] | None
    scaled_actions: bool | None
    network_output: str | Sequence[str] | Mapping[str, str] | None


class ImproveKeywords(SharedKeywords, total=False):
    horizon: int | None
    policy: "PolicySpec | None"
    holdout: float | None
    checkpoint_seconds: float


class Keywords(RankKeywords, ImproveKeywords, total=False):
    log_every: int | None
    init: "Location | ArrayLike | None"
