"""summary.json and ranking.json. A record's fields are stored side by side, under their names."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from pe_cli.estimators.answer import Verdict
from pe_cli.results.answers import AnswerReport
from pe_cli.results.data import DataReport
from pe_cli.results.improvement import ImprovementSummary
from pe_cli.results.solves import SolveReport
from pe_cli.results.summaries import Context, Ranked, RankingSummary, RunSummary
from pe_cli.store.folder import SUMMARY, read_summary
from pe_cli.store.json_files import FORMAT_VERSION, plain_values, read_json
from pe_cli.store.older import upgraded_ranked, upgraded_summary
from pe_cli.store.rankings import RANKING
from pe_cli.system.errors import InputError
from pe_cli.system.wording import as_flags

Record = TypeVar("Record")
# These are stored in the command line's words, whoever asked for them.
MESSAGES = ("message", "solver_message", "advice", "verdict")


def summary_json(summary: RunSummary | ImprovementSummary | RankingSummary) -> dict[str, Any]:
    stored: dict[str, Any] = {"status": summary.status, "message": summary.message}
    if isinstance(summary, RankingSummary):
        rows = [
            {"name": each.name, "status": each.status}
            | _answer_json(each.answer)
            | {"gain": asdict(each.gain), "beats": each.beats, "message": each.answer.advice}
            for each in summary.policies
        ]
        stored = {"policies": list(map(_worded, rows))} | stored
    else:
        own = asdict(summary)
        del own["context"], own["answer"]
        data = summary.context.data
        stored |= own.pop("solve", {}) | own | _answer_json(summary.answer)
        stored |= {
            "terminated": data.terminated,
            "truncated": data.truncated,
            "dropped": data.dropped,
        }
    stored |= asdict(summary.context) | {"format_version": FORMAT_VERSION}
    return plain_values(_worded(stored) | {"warnings": list(map(as_flags, stored["warnings"]))})


def inspection_json(data: DataReport, warnings: list[str]) -> dict[str, Any]:
    return asdict(data) | {"warnings": list(map(as_flags, warnings))}


def load_summary(folder: Path) -> RunSummary | ImprovementSummary | None:
    """None if the folder holds no result."""
    if not (stored := read_summary(folder)):
        return None
    with _undamaged(folder / SUMMARY):
        stored = upgraded_summary(stored)
        parts = {"context": _record(stored, Context), "answer": _answer_from(stored)}
        if "held_episodes" in stored:
            return _record(stored | parts, ImprovementSummary)
        return _record(stored | parts | {"solve": _record(stored, SolveReport)}, RunSummary)


def load_ranking(folder: Path) -> RankingSummary | None:
    if not (stored := read_json(folder / RANKING, "policies")):
        return None
    with _undamaged(folder / RANKING):
        rows = map(upgraded_ranked, stored["policies"])
        policies = [_record(row | {"answer": _answer_from(row)}, Ranked) for row in rows]
        return RankingSummary(_record(stored, Context), policies)


@contextmanager
def _undamaged(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error}). Move it away.") from None


def _answer_from(stored: dict[str, Any]) -> AnswerReport:
    verdict = stored["determination"] and Verdict[stored["determination"].upper()]
    own = {"verdict": verdict, "method": stored["value"].get("method")}
    return _record(stored | own, AnswerReport)


def _answer_json(answer: AnswerReport) -> dict[str, Any]:
    stored = asdict(answer)
    stored["value"]["method"], verdict = stored.pop("method"), stored.pop("verdict")
    return stored | {"determination": verdict.name.lower() if verdict else None}


def _worded(stored: dict[str, Any]) -> dict[str, Any]:
    return stored | {name: as_flags(stored[name]) for name in MESSAGES if stored.get(name)}


def _record(stored: dict[str, Any], kind: type[Record]) -> Record:
    """It takes the keys that are its fields, and checks their types."""
    import msgspec

    return msgspec.convert(stored, kind)
