"""Preconditioned SVRG on Aθ = b, for many dense rows.

An epoch takes SVRG's steps from the last iterate, each through the preconditioner. One pass then
gives A times their move, and the next iterate is the mix of all moves so far that has the least
residual, as in GCR (Eisenstat, Elman and Schultz, 1983). So a bad epoch only costs its time.
"""

import math
from typing import Any

import numpy as np

from pe_cli.objective import costs
from pe_cli.objective.dense_system import DenseSystem
from pe_cli.objective.leverage import draw_rows
from pe_cli.objective.preconditioner import Preconditioner
from pe_cli.objective.problem import Problem
from pe_cli.solvers.base import Draws, Solver
from pe_cli.solvers.settings import SolverSettings
from pe_cli.solvers.stopping import DEFAULT_TOLERANCE, telling_sizes
from pe_cli.system.state import Stateful

# The steps of an epoch go over this share of the rows, in runs, which share their next states.
STEPPED_SHARE = 0.5
RUN_ROWS = 15
MOST_STEPS = 24
BATCH_ROWS_PER_FEATURE = 2
# Steps shrink to zero over the epoch, and add up to about this.
TOTAL_STEP = 4.0
LARGEST_STEP = 0.5
# Within the steps, a trace is cut off once it has faded to this.
ROUGHLY_FADED = 0.05
BLOWN_UP = 1e100
# An epoch with steps must cut the residual by this factor. If not, one whole step does as well.
LEAST_GAIN = 2.5

# It has settled when the residual, whitened, is this share of the first, and the values' errors
# are estimated at these shares of their size: in the mean square, and at worst.
TOLERANCE = 1e-3
VALUE_TOLERANCES = np.array([1e-4, 3e-3])
# Progress is judged over this many epochs.
WINDOW = 4
SAMPLE_GROWTH = 3
MOST_MOVES = 200


class Descent(Stateful):
    STATE = {
        "x": "x",
        "residual": "residual",
        "moves": "moves",
        "products": "products",
        "iterates": "iterates",
        "sizes": "sizes",
        "level": "level",
        "takes_steps": "takes_steps",
        "is_settled": "is_settled",
        "count": "count",
    }

    def __init__(
        self,
        system: DenseSystem,
        seed: int,
        start: np.ndarray,
        adjoint_of: np.ndarray | None = None,
    ) -> None:
        """With `adjoint_of`, it solves Aᵀx = that instead, from zero."""
        self.system, self.seed, self.is_adjoint = system, seed, adjoint_of is not None
        self.target = -system.error(0 * start, 1.0, False) if adjoint_of is None else adjoint_of
        self.x = start
        self.residual = -system.error(start, 1.0, False) if start.any() else self.target
        self.moves, self.products, self.iterates = np.empty((3, 0, system.d))
        self.sizes = np.empty(0)  # of the residual at each of `iterates`, since the last new sample
        self.level = self.count = 0  # how often the sample has grown, and the epochs so far
        self.takes_steps, self.is_settled = not self.is_adjoint, False
        self.built: tuple[int, Preconditioner] | None = None

    @property
    def sample_rows(self) -> int:
        return self._rows_at(self.level)

    @property
    def has_given_up(self) -> bool:
        """Assembling A from every row is by now the cheaper way, or the only sure one."""
        is_unclear = self.built is not None and not self.built[1].has_clear_rank
        return is_unclear or self.sample_rows > self.system.n / 2

    @property
    def preconditioner(self) -> Preconditioner:
        return self.build(self.level)

    def build(self, last: int) -> Preconditioner:
        """Each sample follows from the seed, so a resumed run builds the same ones again."""
        while not self.built or self.built[0] < last:
            level = self.built[0] + 1 if self.built else 0
            rng = np.random.default_rng([self.seed, 2, level])
            earlier = self.built[1].span if self.built else None
            drawn = draw_rows(self.system, earlier, self._rows_at(level), rng)
            self.built = level, Preconditioner(self.system, drawn, rng)
        return self.built[1]

    def advance(self) -> None:
        while not self.has_given_up and not self.preconditioner.spans_the_rows:
            self._grow_sample()
        if self.has_given_up:
            return
        solve, self.count = self.preconditioner, self.count + 1
        if not len(self.sizes):
            self._take_up_sample()
        if self.sizes[-1]:
            move = self._steps() if self.takes_steps else None
            self.takes_steps = move is not None
            self._mix_in(solve(self.residual, self.is_adjoint) if move is None else move)
        self.is_settled = self._seems_settled()
        if self.is_settled and not self.is_adjoint:
            # So far the residual is a running sum, of products in single precision.
            self.residual = self._true_residual()
            self.is_settled = self._seems_settled()
        self._record()
        if self.takes_steps and self.sizes[-2] < LEAST_GAIN * self.sizes[-1]:
            self.takes_steps = False
        if not self.is_settled and self._is_slow():
            self._grow_sample()

    def adjoint(self, target: np.ndarray) -> np.ndarray | None:
        """A y with Aᵀy = `target`, from the present sample on. None if it is given up."""
        other = Descent(self.system, self.seed, np.zeros(self.system.d), target)
        other.level, other.built = self.level, self.built
        while not (other.is_settled or other.has_given_up):
            other.advance()
        return other.x if other.is_settled else None

    def _rows_at(self, level: int) -> int:
        return costs.first_sample_rows(self.system.n, self.system.d) * SAMPLE_GROWTH**level

    def _grow_sample(self) -> None:
        self.level, self.takes_steps = self.level + 1, not self.is_adjoint
        self.sizes, self.iterates = self.sizes[:0], self.iterates[:0]

    def _take_up_sample(self) -> None:
        """The solution of least norm has nothing outside the span, which a new sample may move.
        And it may have shown that single precision will not do."""
        span = self.preconditioner.span
        is_moved = len(span.basis) < self.system.d and self.x.any()
        if is_moved or not self.system.is_single:
            self.x = span.project(self.x)
            self.moves, self.products = self.moves[:0], self.products[:0]
            self.residual = self._true_residual()
        self._record()

    def _true_residual(self) -> np.ndarray:
        if self.is_adjoint:
            return self.target - self._times(self.x)
        return -self.system.error(self.x, 1.0, is_precise=True)

    def _times(self, x: np.ndarray) -> np.ndarray:
        system = self.system
        return system.transposed_times(x) if self.is_adjoint else system.error(x, 0.0, False)

    def _whiten(self, vectors: np.ndarray) -> np.ndarray:
        span = self.preconditioner.span
        # Next states are projected onto the span, so the adjoint's equations are too.
        return span.whiten((span.project(vectors) if self.is_adjoint else vectors).T)

    def batches(self) -> list[np.ndarray]:
        """The (start, stop) runs of rows for each step of this epoch. No row comes twice."""
        system = self.system
        length = max(RUN_ROWS, 4 * system.reach(ROUGHLY_FADED))
        rows = int(STEPPED_SHARE * system.n)
        count = min(rows // max(BATCH_ROWS_PER_FEATURE * system.d, 8 * length), MOST_STEPS)
        rng = np.random.default_rng([self.seed, 3, self.count])
        starts = length * rng.permutation(system.n // length)[: rows // length]
        return [np.sort(starts[number::count])[:, None] + [0, length] for number in range(count)]

    def _steps(self) -> np.ndarray | None:
        """The move of SVRG's inner loop. None if the rows are too few for it, or it blew up."""
        system, solve, batches = self.system, self.preconditioner, self.batches()
        if (count := len(batches)) < TOTAL_STEP:
            return None
        move = np.zeros(system.d)
        for number, runs in enumerate(batches):
            change = system.error_in(runs, move, faded=ROUGHLY_FADED) if number else 0
            step = min(LARGEST_STEP, 2 * TOTAL_STEP / count) * (1 - number / count)
            move += step * solve(self.residual - change)
        return move if np.abs(move).max() < BLOWN_UP else None

    def _mix_in(self, move: np.ndarray) -> None:
        product = self._times(move)
        if not 0 < (size := np.linalg.norm(self._whiten(product))) < math.inf:
            return
        self.moves = np.vstack([self.moves, move / size])[-MOST_MOVES:]
        self.products = np.vstack([self.products, product / size])[-MOST_MOVES:]
        mix = np.linalg.lstsq(self._whiten(self.products), self._whiten(self.residual), 1e-9)[0]
        self.x, self.residual = self.x + mix @ self.moves, self.residual - mix @ self.products

    def _record(self) -> None:
        self.sizes = np.append(self.sizes, np.linalg.norm(self._whiten(self.residual)))
        self.iterates = np.vstack([self.iterates, self.x])

    def _seems_settled(self) -> bool:
        """The error is estimated in two ways: by the preconditioner, and by how far the values
        moved while the residual last fell threefold."""
        solve, size = self.preconditioner, np.linalg.norm(self._whiten(self.residual))
        if not size <= TOLERANCE * np.linalg.norm(self._whiten(self.target)):
            return False
        most = DEFAULT_TOLERANCE["residual"] * np.linalg.norm(self.target)
        if np.linalg.norm(self.residual) > most and not self.is_adjoint:
            return False
        errors = [solve(self.residual, self.is_adjoint)]
        for earlier in np.flatnonzero(self.sizes > 3 * size)[-1:]:
            errors.append((self.x - self.iterates[earlier]) * size / (self.sizes[earlier] - size))
        sizes = solve.sizes(self.x)
        if not self.is_adjoint:
            sizes = telling_sizes(sizes, solve.spread(self.x))
        allowed = VALUE_TOLERANCES * sizes
        return all((solve.sizes(error) <= allowed).all() for error in errors)

    def _is_slow(self) -> bool:
        """Whether the passes still to come would cost more than a larger sample and its passes."""
        system, sizes = self.system, self.sizes
        if len(sizes) <= WINDOW + 1:
            return False
        rate = math.log(sizes[-1 - WINDOW] / sizes[-1]) / WINDOW if sizes[-1] else 0.0
        left = math.log(max(sizes[-1] / (TOLERANCE * np.linalg.norm(self._whiten(self.target))), 3))
        passes = costs.sample_in_passes(system.n, system.d, self._rows_at(self.level + 1))
        # A larger sample is taken to halve the passes. The second test ends a slow crawl.
        return not (left < 2 * passes * rate and len(sizes) < WINDOW + 4 * passes)


class Preconditioned(Solver):
    STATE = {"preconditioned": "descent"}

    def __init__(self, problem: Problem, settings: SolverSettings, draws: Draws) -> None:
        super().__init__(problem, settings, draws)
        self.descent: Descent = Descent(
            DenseSystem(problem), settings.seed, problem.start[problem.visited]
        )
        self.setup_rows = self.descent.system.rows_touched

    def can_restore(self, state: dict[str, Any]) -> bool:
        return "preconditioned" in state

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        if self.epoch:  # the samples that were used have been counted, so they are built here
            self.descent.build(self.descent.level - (not len(self.descent.sizes)))

    def advance(self) -> None:
        system = self.descent.system
        before = system.rows_touched
        self.descent.advance()
        self.rows_touched = (self.rows_touched or self.setup_rows) + system.rows_touched - before
        self.epoch += 1

    def theta(self) -> np.ndarray:
        return self.problem.widen(self.descent.x) if self.epoch else self.problem.start.copy()

    def dual(self) -> np.ndarray | None:
        """SVRG's results have a w, which is zero at the solution."""
        return np.zeros(self.problem.d) if self.settings.algo == "svrg" else None

    def resolved(self) -> dict[str, Any]:
        descent, system = self.descent, self.descent.system
        return {
            "route": f"SVRG preconditioned from {descent.sample_rows} sampled rows",
            "reason": f"{system.n} rows of {system.d} dense features are many",
            "precision": "single" if system.is_single else "double",
        }

    @property
    def is_exhausted(self) -> bool:
        sizes = self.descent.sizes
        is_flat = len(sizes) > WINDOW and sizes[-1] > 0.9 * sizes[-1 - WINDOW]
        return bool(self.descent.is_settled and is_flat and self.settings.epochs is None)
