"""What the library's calls return."""

import csv
import io
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar, Unpack, overload

import numpy as np

from pe_cli.api.job import Caller, Destination, Job, folder_path
from pe_cli.api.keywords import Location, PredictKeywords
from pe_cli.api.prediction import predictions, states_to_value
from pe_cli.api.session import resources
from pe_cli.estimators.model import Model, Predictions
from pe_cli.readers.options import ReadOptions
from pe_cli.report.summaries import improvement_text, ranking_text, run_text
from pe_cli.results.answers import AnswerReport, Value
from pe_cli.results.improvement import ImprovementSummary
from pe_cli.results.solves import SolveReport
from pe_cli.results.summaries import Ranked, RankingSummary, RunSummary
from pe_cli.solvers.status import Status
from pe_cli.store.folder import LAST_ITERATE, LOG, SUMMARY, WEIGHTS, RunFolder, read_summary
from pe_cli.store.json_files import write_json
from pe_cli.store.rankings import RankingFolder, write_ranking
from pe_cli.store.summaries import load_summary, summary_json
from pe_cli.store.weights import read_model, write_model
from pe_cli.system.errors import InputError, PeError
from pe_cli.system.files import atomic_path

Summary = TypeVar("Summary", bound=RunSummary | ImprovementSummary | RankingSummary)
ModelSummary = TypeVar("ModelSummary", bound=RunSummary | ImprovementSummary)


@dataclass(frozen=True, repr=False, eq=False)
class Outcome(Generic[Summary]):
    """It prints as the command's report."""

    record: Summary
    """All that was found, as typed fields."""

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The same, as the command stores it in JSON."""
        return summary_json(self.record)

    @property
    def status(self) -> Status:
        return self.record.status

    @property
    def message(self) -> str:
        """Why it has that status, and what to do about it."""
        return self.record.message

    @property
    def warnings(self) -> list[str]:
        return list(self.record.context.warnings)

    def __repr__(self) -> str:
        return str(self)

    def html(self, whole: bool = True) -> str:
        """The page that `pe report` writes, or a piece to embed in another."""
        from pe_cli.report.page import page_html

        return page_html(self.record, whole)

    def _repr_html_(self) -> str:
        return self.html(whole=False)


@dataclass(frozen=True, repr=False, eq=False)
class Result(Outcome[ModelSummary]):
    """A policy's value, with a model that values new states."""

    model: Model
    log_text: str
    stored: dict[str, Any] = field(default_factory=dict)
    """The summary as it was loaded, with any keys that only an earlier release wrote."""

    @cached_property
    def summary(self) -> dict[str, Any]:
        return self.stored or summary_json(self.record)

    @property
    def answer(self) -> AnswerReport:
        """What the logs say, and by which methods."""
        return self.record.answer

    @property
    def value(self) -> Value:
        """The policy's value at the start states."""
        return self.answer.value

    @property
    def gain(self) -> Value | None:
        """The paired difference from the logging policy, if the policy is another."""
        return self.answer.gain

    @property
    def unsupported(self) -> float | None:
        """The discounted chance that the policy goes where the logs say nothing."""
        return self.answer.unsupported

    @property
    def policy(self) -> Any:
        raise InputError("Only the result of improving has a policy.")

    @property
    def theta(self) -> np.ndarray:
        return self.model.theta

    @cached_property
    def history(self) -> np.recarray:
        """The rows of log.csv, with NaN for what is unknown. Index it by a column's name."""
        names, *rows = csv.reader(io.StringIO(self.log_text))
        columns = np.array(rows, str).reshape(-1, len(names)).T
        typed = [
            cells if name == "candidate" else np.where(cells == "", "nan", cells).astype(float)
            for name, cells in zip(names, columns, strict=True)
        ]
        return np.rec.fromarrays(
            typed, [(name, each.dtype) for name, each in zip(names, typed, strict=True)]
        )

    @overload
    def predict(
        self,
        observations: Any,
        with_unseen: Literal[False] = False,
        **reading: Unpack[PredictKeywords],
    ) -> np.ndarray: ...

    @overload
    def predict(
        self, observations: Any, with_unseen: Literal[True], **reading: Unpack[PredictKeywords]
    ) -> tuple[np.ndarray, np.ndarray]: ...

    def predict(
        self, observations: Any, with_unseen: bool = False, **reading: Unpack[PredictKeywords]
    ) -> Any:
        """The value of each state, given as an array, a mapping of its parts, or any form of data.

        `with_unseen` adds a mask of the values that rest on what training never saw.
        """
        batches = self._predictions(observations, reading)
        values = np.concatenate([batch.values for batch in batches])
        return (
            (values, np.concatenate([batch.unseen for batch in batches])) if with_unseen else values
        )

    def action_values(
        self, observations: Any, actions: Any = None, **reading: Unpack[PredictKeywords]
    ) -> np.ndarray:
        """(states, actions) for discrete actions, with NaN where the logs say nothing. For
        continuous ones, the value of each state with its row of `actions`."""
        if not self.model.acting:
            raise InputError("Only a run with a `policy` has action values.")
        data = (
            observations if actions is None else {"observations": observations, "actions": actions}
        )
        found = [
            batch.action_values
            for batch in self._predictions(data, reading)
            if batch.action_values is not None
        ]
        if not found:
            raise InputError("The actions are continuous, so give the `actions` to value.")
        return (
            np.concatenate(found)
            if self.model.acting.actions.count
            else np.concatenate(found)[:, 0]
        )

    def _predictions(self, data: Any, reading: PredictKeywords) -> list[Predictions]:
        if self.status is Status.DIVERGED:
            raise InputError("The run diverged, so it has no weights. Run it again.")
        for name in reading.keys() - PredictKeywords.__optional_keys__:
            raise InputError(f"Valuing states takes no `{name}`. Drop it.")
        with resources():
            return list(
                predictions(self.model, states_to_value(self.model, data, ReadOptions.of(reading)))
            )

    def save(self, folder: Location, overwrite: bool = False) -> None:
        """Write a run's folder, as the command does."""
        with Job(Destination.of(folder, overwrite), [], Caller()) as job:
            job.begin()
            job.log(self.log_text, append=False)
            job.commit(replace(self, stored=self.summary | {"out": job.out}))

    def write(self, folder: RunFolder) -> None:
        write_model(folder.file(_model_file(self.status)), self.model)
        write_json(folder.file(SUMMARY), self.summary)


class Evaluation(Result[RunSummary]):
    @property
    def solve(self) -> SolveReport:
        """What the solver did. Its status says nothing of whether the logs can answer."""
        return self.record.solve

    def __str__(self) -> str:
        return run_text(self.record)


@dataclass(frozen=True, repr=False, eq=False)
class Improvement(Result[ImprovementSummary]):
    tuned: Any = None
    """The user's own controller, with the `parameters`. It is code, so no folder holds it."""

    @property
    def policy(self) -> Any:
        """A function from observations to probabilities, or to continuous actions."""
        if not (self.model.policy or self.tuned):
            raise InputError(
                "A folder holds no code. Give your controller the result's `parameters`: "
                f"{self.record.policy}."
            )
        return self.model.policy or self.tuned

    def export(self, path: Location, overwrite: bool = False) -> None:
        """Write the policy as an ONNX graph, as `pe export` does."""
        from pe_cli.api.export import graph_of

        graph = graph_of(self, out := Path(path))
        if out.exists() and not overwrite:
            raise InputError(f"{out} already exists. Choose another path, or pass `overwrite`.")
        out.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(out) as scratch:
            scratch.write_bytes(graph)

    @property
    def parameters(self) -> dict[str, float]:
        """The best that `tune` found."""
        return dict(self.record.parameters)

    def __str__(self) -> str:
        return improvement_text(self.record)


class Ranking(Outcome[RankingSummary]):
    """Index it by a policy's name."""

    @property
    def policies(self) -> list[Ranked]:
        """Best first, with the logging policy as `logged`. The undetermined come last."""
        return list(self.record.policies)

    def __getitem__(self, name: str) -> Ranked:
        return {each.name: each for each in self.policies}[name]

    def save(self, folder: Location, overwrite: bool = False) -> None:
        """Write ranking.json and results.csv."""
        with Job(Destination.of(folder, overwrite), [], Caller(), RankingFolder) as job:
            job.begin()
            job.commit(self)

    def write(self, folder: RunFolder) -> None:
        write_ranking(folder, self.summary, self.policies)

    def __str__(self) -> str:
        return ranking_text(self.record)


class Unreliable(PeError):
    """A run that the command would not end with exit code 0. Its `result` is here all the same."""

    def __init__(self, result: Any) -> None:
        super().__init__(result)
        self.result, self.exit_code = result, result.status.exit_code

    def __str__(self) -> str:
        return f"{self.result.status.replace('_', ' ')}: {self.result.message}"


SomeOutcome = TypeVar("SomeOutcome", bound=Outcome[Any])


def checked(outcome: SomeOutcome, check: bool) -> SomeOutcome:
    if check and not outcome.status.is_success:
        raise Unreliable(outcome)
    return outcome


def load(folder: Location) -> Evaluation | Improvement:
    """The result in a run's folder. No code that the folder names is run."""
    path = folder_path(folder)
    if not (record := load_summary(path)):
        raise InputError(f"{path} has no {SUMMARY}. Name the folder of a run that has ended.")
    log = (path / LOG).read_text() if (path / LOG).exists() else "epoch\n"
    rest = read_model(path / _model_file(record.status)), log, read_summary(path) or {}
    return (
        Evaluation(record, *rest) if isinstance(record, RunSummary) else Improvement(record, *rest)
    )


def _model_file(status: Status) -> str:
    return LAST_ITERATE if status is Status.DIVERGED else WEIGHTS
