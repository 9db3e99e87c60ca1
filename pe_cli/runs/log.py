"""log.csv, flushed a row at a time."""

import math
import os
from pathlib import Path

from pe_cli.errors import PeError
from pe_cli.runs.scoring import Score
from pe_cli.solvers.base import Solver
from pe_cli.solvers.state import Stateful

COLUMNS = ("epoch", "steps", "passes", "seconds", "objective", "gap", "residual", "rmse")
# Past this epoch, rows lie at least this factor apart.
UNTHINNED_EPOCHS, SPACING = 100, 1.01


class Log(Stateful):
    """Its text is part of the checkpoint, so a resumed log has no gap, repeat or torn row."""

    STATE = ("text", "last_epoch")

    def __init__(self, path: Path, by_episode: bool) -> None:
        self.path, self.by_episode = path, by_episode
        self.lines = [",".join(COLUMNS + ("episodes",) * by_episode)]
        self.last_epoch = -1.0

    @property
    def text(self) -> str:
        return "\n".join(self.lines) + "\n"

    @text.setter
    def text(self, text: str) -> None:
        self.lines = text.splitlines()

    def rewrite(self) -> None:
        self._write(self.text, os.O_TRUNC)

    def restart(self) -> None:
        """Keep only the row for epoch 0."""
        self.lines, self.last_epoch = self.lines[:2], 0
        self.rewrite()

    def add(self, solver: Solver, seconds: float, score: Score, is_last: bool = False) -> None:
        epoch = solver.epoch
        is_thinned = UNTHINNED_EPOCHS < epoch < SPACING * self.last_epoch
        if epoch == self.last_epoch or (is_thinned and not is_last and not self.by_episode):
            return
        figures = (score.objective, score.gap, score.residual, score.rmse)
        # Epoch 0 is the start as given, so setting up counts towards the next row.
        passes = solver.rows_touched / solver.problem.n if epoch else 0.0
        cells = [epoch, solver.steps, passes, seconds, *figures]
        cells += [solver.episodes] * self.by_episode
        row = ",".join(
            str(cell) if cell is not None and math.isfinite(cell) else "" for cell in cells
        )
        self._write(row + "\n", os.O_APPEND)
        self.lines.append(row)
        self.last_epoch = epoch

    def _write(self, text: str, mode: int) -> None:
        try:
            with open(os.open(self.path, os.O_WRONLY | os.O_CREAT | mode, 0o666), "w") as file:
                file.write(text)
        except OSError as error:
            raise PeError(f"could not write {self.path}: {error.strerror}") from error
