"""What SAGA and SVRG share: steps on single rows, drawn at random."""

from typing import Any, ClassVar

import numpy as np

from pe_cli.objective.problem import Problem
from pe_cli.solvers.base import Draws
from pe_cli.solvers.batch.balance import CARDS_PER_ROW, Balance
from pe_cli.solvers.batch.base import BatchSolver
from pe_cli.solvers.saddle_point import SaddlePoint
from pe_cli.solvers.settings import SolverSettings
from pe_cli.system.machine import require_memory
from pe_kernels.saddle import deal

# Balanced rows take this share of the steps that their sizes suggest.
CAUTION = 0.85


class StochasticSolver(BatchSolver):
    damping: ClassVar[float | None] = 0.1

    def __init__(self, problem: Problem, settings: SolverSettings, draws: Draws) -> None:
        self.balance: Balance | None = None
        super().__init__(problem, settings, draws)
        self.point = SaddlePoint(problem)

    def guess_steps(self) -> tuple[float, ...]:
        if self.gains is None:
            return super().guess_steps()
        size = (64.0 + 4 * CARDS_PER_ROW) * self.problem.n
        require_memory(size, "Weighing the rows", "Give a `step`, or use auto.")
        self.balance = Balance.of(self.block, self.gains)
        self.rows_touched += self.problem.n
        return tuple(CAUTION * step for step in self.balance.sizes.saddle_steps(self.problem.reg))

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.balance = None if self.gains is None else self.balance

    def take_steps(self, table: np.ndarray | None = None) -> None:
        """An epoch's worth, from where `point` was started."""
        point, block, steps = self.point, self.block, self.control.steps
        if not (balance := self.balance):
            for order in self.batches(self.epoch_steps):
                point.take(block, order, steps, table)
            return
        for cards in self.batches(self.epoch_steps, len(balance.deck)):
            deal(balance.deck, cards, order := np.empty_like(cards))
            point.take(block, order, steps, table, gains=balance.gains[1], boosts=balance.boosts)
