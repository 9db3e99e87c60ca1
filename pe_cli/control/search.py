"""The candidates that have been tried, so that a search can be logged and resumed."""

import csv
import hashlib
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pe_cli.data.policy import Policy
from pe_cli.features.base import FeatureMap
from pe_cli.policies.acting import Acting
from pe_cli.policies.learned import LearnedPolicy
from pe_cli.solvers.status import Status
from pe_cli.system.spreading import on_calling_thread

LOG_HEAD = "iteration,candidate,changed,score\n"
MOST_ITERATIONS = 40
ROUNDS = 4  # of teaching a rule, in sequences
WITHOUT_FOLD = "without fold"
CLONE = "a clone of the logging policy"
LIKELIEST = "the clone's likeliest action"

# Arrays and numbers. "changes" has each iteration's share of states whose action changed, and
# "score" what the candidate is thought to be worth.
Record = dict[str, Any]


class ActionValues(NamedTuple):
    """A search's own model of its policy's action values."""

    feature_map: FeatureMap | None
    weights: np.ndarray  # (state features, actions)
    seen: np.ndarray  # of the same shape


class Tutor(NamedTuple):
    """What a rule needs to learn from a found policy."""

    # From a pupil, to states that it visits, and what the teacher makes of each: every discrete
    # action's gain, or its own continuous action.
    lessons: Callable[[LearnedPolicy], tuple[np.ndarray, np.ndarray]]
    score: Callable[[LearnedPolicy], float]
    rounds: int = ROUNDS


@dataclass(frozen=True)
class Found:
    name: str
    policy: LearnedPolicy | Policy  # the second is a user's controller, with `parameters`
    reason: str
    values: ActionValues | None = None
    status: Status = Status.CONVERGED
    tutor: Tutor | None = None
    teacher: LearnedPolicy | None = None  # the policy that a rule was learned from
    parameters: dict[str, float] | None = None

    @property
    def actor(self) -> Policy:
        return Acting(self.policy) if isinstance(self.policy, LearnedPolicy) else self.policy

    @property
    def teaching(self) -> Policy:
        assert self.teacher
        return Acting(self.teacher)


@dataclass
class Search:
    records: dict[str, Record] = field(default_factory=dict)
    on_record: Callable[["Search"], None] = lambda search: None
    sign: int = 1  # −1 if the search was given costs, negated
    prefix: str = ""

    def without(self, fold: int) -> "Search":
        """The search that leaves a fold out. Its records stand among these, marked so."""
        return replace(self, prefix=f"{WITHOUT_FOLD} {fold + 1}: ")

    def tried(self, name: str, work: Callable[[], Record]) -> Record:
        """The work is done unless the search did it before it was resumed."""
        if self.prefix + name not in self.records:
            on_calling_thread(partial(self.add, {self.prefix + name: work()}))
        return self[name]

    def add(self, records: dict[str, Record]) -> None:
        if records.keys() - self.records.keys():
            self.records.update(records)
            self.on_record(self)

    def __reduce__(self) -> tuple:
        """A copy on another machine saves nothing. Its records are added when it returns."""
        return partial(Search, sign=self.sign, prefix=self.prefix), (self.records,)

    def __getitem__(self, name: str) -> Record:
        return self.records[self.prefix + name]

    def best_of(self, names: Sequence[str], least_lead: float) -> str:
        """A later one must be better by this share of the gain so far over the first."""
        scores, best = {name: self[name]["score"] for name in names}, names[0]
        for name, score in scores.items():
            if score > scores[best] + least_lead * (scores[best] - scores[names[0]]):
                best = name
        return best

    @property
    def own_records(self) -> dict[str, Record]:
        """Of the search whose policy is kept."""
        records = self.records.items()
        return {name: each for name, each in records if not name.startswith(WITHOUT_FOLD)}

    @property
    def scores(self) -> dict[str, float]:
        """With the sign of the user's rewards."""
        return {name: self.sign * record["score"] for name, record in self.own_records.items()}

    @property
    def log(self) -> str:
        rows = [
            (
                name,
                "" if np.isnan(changed) else f"{changed:.6g}",
                self.sign * record["score"] if last == len(record["changes"]) else "",
            )
            for name, record in self.own_records.items()
            for last, changed in enumerate(record["changes"], 1)
        ]
        text = io.StringIO()
        numbered = ((number, *row) for number, row in enumerate(rows, 1))
        csv.writer(text, lineterminator="\n").writerows(numbered)
        return LOG_HEAD + text.getvalue()


def fingerprint(actions: np.ndarray) -> str:
    """A digest of a policy's actions, to notice when policy iteration enters a cycle."""
    return hashlib.sha256(np.ascontiguousarray(actions, np.int32).data).hexdigest()
