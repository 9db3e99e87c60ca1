"""A ranking's folder."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pe_cli.store.folder import MANIFEST, SUMMARY, RunFolder
from pe_cli.store.json_files import write_json
from pe_cli.store.ownership import require_ours
from pe_cli.store.tables import TABLE, write_csv
from pe_cli.system.errors import InputError
from pe_cli.system.files import refuse_inputs

if TYPE_CHECKING:
    from pe_cli.results.summaries import Ranked

RANKING, FIGURE = "ranking.json", "ranking.png"
HEAD = "rank,name,status,value,low,high,gain,gain_low,gain_high,unsupported,beats,message"
FIGURES = ("agreement", "effective_episodes", "robustness", "episodes_needed")


class RankingFolder(RunFolder):
    """A ranking has no checkpoint, and is written all at once."""

    def require_free(self) -> None:
        path, files = self.path, [self.path / name for name in (RANKING, TABLE, FIGURE)]
        if path.is_file() or (path / MANIFEST).exists() or (path / SUMMARY).exists():
            raise InputError(
                f"`out` {path} is a file, or holds a run or a sweep. Name another folder."
            )
        refuse_inputs(files, self.inputs)
        require_ours(files)
        if not self.may_hold_run and any(map(Path.exists, files)):
            raise InputError(
                f"{path} already holds a ranking. Choose another `out`, or pass `overwrite`."
            )

    def begin(self, keeps_checkpoint: bool) -> None:
        """There is nothing to clear away."""


def write_ranking(folder: RunFolder, stored: dict[str, Any], policies: list["Ranked"]) -> None:
    rows = [
        [
            place,
            each.name,
            each.status,
            *vars(each.value).values(),
            *vars(each.gain).values(),
            each.unsupported,
            each.beats,
            *(row[name] for name in ("message", *FIGURES)),
        ]
        for place, (each, row) in enumerate(zip(policies, stored["policies"], strict=True), 1)
    ]
    write_json(folder.file(RANKING), stored)
    write_csv(folder.file(TABLE), [[*HEAD.split(","), *FIGURES], *rows])
    folder.file(FIGURE).unlink(missing_ok=True)  # it would show the ranking before this one
