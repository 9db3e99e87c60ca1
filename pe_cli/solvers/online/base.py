"""What the online methods share: a walk through the rows as they come, a stretch at a time."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from pe_cli.objective.block import Block
from pe_cli.objective.problem import Problem
from pe_cli.solvers.base import BATCH_STEPS, Draws, Solver
from pe_cli.solvers.row_sizes import RowSizes, sample_sizes
from pe_cli.solvers.settings import SolverSettings

RETREAT = 0.25
MOST_RETREATS, MOST_RETREATS_OF_ONE = 10, 2


class OnlineSolver(Solver):
    STATE = {"position": "position", "guess": "guess", "retreats": "retreats"}
    has_dual: ClassVar[bool] = False
    # Off-policy, these can diverge at any step, and a smaller one would only hide it.
    needs_on_policy: ClassVar[bool] = False

    def __init__(self, problem: Problem, settings: SolverSettings, draws: Draws) -> None:
        super().__init__(problem, settings, draws)
        if not draws.in_file_order:
            problem.rows.load("`order='random'`")
        self.given = (settings.step, settings.dual_step)[: 1 + self.has_dual]
        self.guess = np.array(self.given if all(self.given) else self.guess_steps())
        self.retreats = 0
        self.position = 0  # steps taken in this epoch
        self.stretch_steps = max(BATCH_STEPS, problem.d)
        self._blocks: Iterator[Block] = iter(())
        self._block: Block | None = None
        self._block_start = 0

    @abstractmethod
    def guess_steps(self) -> tuple[float, ...]: ...

    @abstractmethod
    def begin(self) -> None:
        """Set the weights to their start."""

    @abstractmethod
    def take(self, block: Block, order: np.ndarray, schedule: np.ndarray | None) -> None:
        """Take a step on each row of `order`. `schedule` scales each α."""

    def sizes(self) -> RowSizes:
        sizes = self.problem.rows.total(sample_sizes)
        self.rows_touched += sizes.rows_touched
        return sizes

    @property
    def step_sizes(self) -> list[float]:
        pairs = zip(self.given, self.guess * RETREAT**self.retreats, strict=True)
        return [own or float(guessed) for own, guessed in pairs]

    def advance(self) -> None:
        block, start = self.block_at(self.position)
        stop = min(start + self.stretch_steps, block.n)
        if every := self.settings.log_every:
            ends = np.flatnonzero(block.data.ends[start:stop])[every - 1 - self.episodes % every :]
            stop = start + ends[0] + 1 if len(ends) else stop
        order = self.draws.rows(block.n, start, stop)
        ended = block.data.ends[start:stop] if self.draws.in_file_order else block.data.ends[order]
        schedule = None
        if (patience := self.settings.decay) is not None:
            episode = 1 + self.episodes + np.cumsum(ended) - ended
            schedule = (patience + 1) / (patience + episode)
        self.take(block, order, schedule)

        self.steps += len(order)
        self.rows_touched += len(order)
        self.episodes += int(np.count_nonzero(ended))
        self.at_episode_end = bool(ended[-1])
        passes, self.position = divmod(self.position + len(order), self.problem.n)
        whole = int(self.epoch) + passes
        self.epoch = whole + self.position / self.problem.n if self.position else whole

    def retreat(self) -> bool:
        most = MOST_RETREATS_OF_ONE if any(self.given) else MOST_RETREATS
        unstable = self.needs_on_policy and self.problem.episodes.survey.off_policy
        if all(self.given) or unstable or self.retreats >= most:
            return False
        self.retreats += 1
        self.epoch = self.position = self.episodes = 0
        self.begin()
        return True

    def resolved(self) -> dict[str, Any]:
        steps = dict(zip(("step", "dual_step"), self.step_sizes, strict=False))
        return steps | {"rollbacks": self.retreats}

    def block_at(self, position: int) -> tuple[Block, int]:
        """The block that a step of an epoch falls in, and that step's number within it."""
        if not self.draws.in_file_order:
            return self.problem.rows.load("`order='random'`"), position
        if self._block is None or position < self._block_start:
            self._blocks = self.problem.rows.blocks(most_rows=self.problem.rows.trace_block_rows)
            self._block, self._block_start = next(self._blocks), 0
        while position >= self._block_start + self._block.n:
            self._block_start += self._block.n
            self._block = next(self._blocks)
        return self._block, position - self._block_start
