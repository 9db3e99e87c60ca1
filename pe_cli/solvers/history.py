"""The scores along a run, as the rows of a CSV table."""

import math
from typing import Protocol

from pe_cli.solvers.base import Solver
from pe_cli.solvers.scoring import Score
from pe_cli.system.state import Stateful

COLUMNS = ("epoch", "steps", "passes", "seconds", "objective", "gap", "residual", "rmse")
# Past this epoch, rows lie at least this factor apart.
UNTHINNED_EPOCHS, SPACING = 100, 1.01


class Sink(Protocol):
    def __call__(self, text: str, append: bool) -> None:
        """Takes each new row, or the whole table anew."""


class History(Stateful):
    """Its text is part of the checkpoint, so a resumed log has no gap, repeat or torn row."""

    STATE = {"text": "text", "last_epoch": "last_epoch"}

    def __init__(self, by_episode: bool) -> None:
        self.by_episode = by_episode
        self.sink: Sink | None = None
        self.lines = [",".join(COLUMNS + ("episodes",) * by_episode)]
        self.last_epoch = -1.0

    @property
    def text(self) -> str:
        return "\n".join(self.lines) + "\n"

    @text.setter
    def text(self, text: str) -> None:
        self.lines = text.splitlines()

    def send_to(self, sink: Sink | None) -> None:
        self.sink = sink
        if sink:
            sink(self.text, append=False)

    def restart(self) -> None:
        """Keep only the row for epoch 0."""
        self.lines, self.last_epoch = self.lines[:2], 0
        self.send_to(self.sink)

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
        if self.sink:
            self.sink(row + "\n", append=True)
        self.lines.append(row)
        self.last_epoch = epoch
