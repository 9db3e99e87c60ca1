"""The optimality conditions of a problem too large for dense matrices, as one linear system.

With ρ = 0 it is Aθ = b. Otherwise it is [ρI, −Aᵀ; A, C] (θ, w) = (0, b). Vectors hold the visited
features only.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from pe_cli.data.matrices import Csr
from pe_cli.linalg.incomplete_lu import IncompleteLu
from pe_cli.linalg.krylov import Operator, Preconditioner
from pe_cli.linalg.products import product
from pe_cli.linalg.sparse_factors import Band, CannotFactor, Solve, complete_lu
from pe_cli.objective.assembly import Moments, TooLarge, assemble, restrict
from pe_cli.objective.block import Block
from pe_cli.objective.problem import Problem
from pe_cli.system.machine import free_memory

# A complete factor comes first if it costs less than this, and otherwise last.
QUICK_FLOPS = 1e11
COMPLETE = "a sparse LU"
# It factors A + this × diag(C), which is not singular, and the iterations undo the shift. A smaller
# one would magnify rounding along the directions that no row sees.
FACTOR_SHIFT = 1e-6
# Assembling and factoring hold A about this many times over.
BYTES_PER_ENTRY = 72


class LargeSystem:
    def __init__(self, problem: Problem, may_assemble: bool = True) -> None:
        self.problem, self.reg, self.d = problem, problem.reg, int(problem.visited.sum())
        self.size = self.d * (2 if self.reg else 1)
        self.rows_touched = 0
        self.has_traces = bool(problem.lam * problem.gamma)
        self.a: Any = None
        self.c: Any = None
        self.factor: Solve | None = None  # the complete one, once it has been needed
        if may_assemble and not problem.episodes.survey.form.is_dense:
            self._assemble()
        self.is_assembled = self.a is not None and not self.has_traces
        if not self.is_assembled:
            episodes = problem.episodes
            # Every product is a pass, so rows that fit easily are not read again each time.
            if not (episodes.is_small or episodes.must_stream) and problem.shortages.allow(
                "all rows in memory", episodes.survey.size < free_memory() / 4
            ):
                problem.rows.load("The data")
            self.b = problem.b[problem.visited]
            self.rows_touched += problem.n
        self.scales = problem.c_diagonal
        self.target = np.concatenate([np.zeros(self.size - self.d), self.b])

    @property
    def is_plain(self) -> bool:
        return self.is_assembled and not self.reg

    @property
    def product_work(self) -> float:
        if self.is_assembled:
            return self.a.nnz * (3 if self.reg else 1)
        return 2 * self.problem.n * self.problem.rows.row_entries

    def times(self, x: np.ndarray, transposed: bool = False) -> np.ndarray:
        """`transposed` is only for ρ = 0."""
        theta, w = np.split(x, 2) if self.reg else (None, x) if transposed else (x, None)
        if self.is_assembled:
            if not self.reg:
                return self.a.T @ x if transposed else product(Csr(self.a).for_kernels(), x)
            back, forth = -(self.a.T @ w), self.a @ theta + self.c @ w
        else:
            self.rows_touched += self.problem.n
            widen = self.problem.widen
            gradient = self.problem.gradient(widen(theta), widen(w), reward_weight=0.0)
            back, forth = gradient[:, self.problem.visited]
        if self.reg:
            return np.concatenate([back + self.reg * x[: self.d], forth])
        return -back if transposed else forth

    def preconditioned(self, solve: Solve, transposed: bool, roughly: bool) -> Operator:
        if roughly and self.is_plain and not transposed and isinstance(solve, IncompleteLu):
            return solve.rough_product
        return lambda vector: self.times(solve(vector, transposed), transposed)

    @cached_property
    def band(self) -> Band:
        return Band(self.a if self.c is None else abs(self.a) + abs(self.c))

    @cached_property
    def preconditioners(self) -> list[Preconditioner]:
        """In the order to try them. Each is built when it is first needed, and then kept."""
        make = _diagonal if self.a is None else self._incomplete
        name = "diag(C)" if self.a is None else "an incomplete LU"
        if not self.reg:
            ladder = [Preconditioner(name, partial(make, self.scales, 0.0))]
        else:
            ladder = [
                Preconditioner(name, partial(self._for_large_reg, make)),
                Preconditioner(name, partial(self._for_small_reg, make)),
            ][:: 1 if self.reg > 3e-3 * np.median(self.scales) else -1]
        if self.a is not None:
            cost = self.band.cost(self.size // self.d)
            if cost.is_feasible and self.problem.shortages.allow(COMPLETE, cost.fits_in_memory()):
                complete = Preconditioner(COMPLETE, partial(self._complete, ladder[0]), True)
                ladder.insert(0 if cost.flops < QUICK_FLOPS else len(ladder), complete)
        return [replace(each, build=cache(each.build)) for each in ladder]

    def _assemble(self) -> None:
        problem = self.problem
        # Past this, A costs more to hold and to multiply by than the rows that made it.
        worthwhile = 8 * problem.episodes.survey.counts["entries"] + (1 << 25)
        affordable = free_memory() / BYTES_PER_ENTRY / (self.size // self.d)
        if "a sparse A" in problem.shortages.forgone:
            return
        try:
            work = partial(_assemble_one_step, bool(self.reg), min(worthwhile, affordable))
            moments = problem.rows.moments(work)
        except TooLarge:
            if affordable < worthwhile:
                problem.shortages.allow("a sparse A", fits=False)
            return
        problem.shortages.allow("a sparse A", fits=True)
        self.rows_touched += problem.n
        self.a = restrict(moments.a, problem.visited)
        self.a.data /= problem.n
        self.c = None if moments.c is None else restrict(moments.c, problem.visited) / problem.n
        problem.c_diagonal = np.asarray(moments.squares)[problem.visited] / problem.n
        self.b = moments.b[problem.visited] / problem.n

    def _incomplete(self, scales: np.ndarray, shift: np.ndarray | float) -> Solve:
        return IncompleteLu(self.a, scales, self.band, shift)

    def _for_large_reg(self, make: Callable[..., Solve]) -> Solve:
        """Eliminate θ. What is left, ρC + AAᵀ, is near PPᵀ for P = A + √(ρ diag C)."""
        solve, zeros = make(self.scales, np.sqrt(self.reg * self.scales)), np.zeros(self.d)

        def apply(residual: np.ndarray, _: bool) -> np.ndarray:
            first, second = np.split(residual, 2)
            rest = self.reg * second - self.times(np.concatenate([first, zeros]))[self.d :]
            w = solve(solve(rest, False), True)
            theta = (first - self.times(np.concatenate([zeros, w]))[: self.d]) / self.reg
            return np.concatenate([theta, w])

        return apply

    def _for_small_reg(self, make: Callable[..., Solve]) -> Solve:
        """Without ρ the system is block triangular, with A and Aᵀ on its diagonal."""
        solve = make(self.scales, 0.0)

        def apply(residual: np.ndarray, _: bool) -> np.ndarray:
            first, second = np.split(residual, 2)
            w = -solve(first, True)
            rest = second - self.times(np.concatenate([np.zeros(self.d), w]))[self.d :]
            return np.concatenate([solve(rest, False), w])

        return apply

    def _complete(self, fallback: Preconditioner) -> Solve:
        shift = sparse.diags_array(FACTOR_SHIFT * self.scales)
        if self.reg:
            ridge = self.reg * sparse.eye_array(self.d)
            matrix = sparse.block_array([[ridge, -self.a.T], [self.a, self.c + shift]])
        try:
            self.factor = complete_lu(matrix if self.reg else self.a + shift)
        except CannotFactor:
            self.problem.shortages.forgo(COMPLETE)
            return fallback.build()
        return self.factor


def _diagonal(scales: np.ndarray, shift: np.ndarray | float) -> Solve:
    return lambda vector, _: vector / (scales + shift)


def _assemble_one_step(with_c: bool, most_entries: float, block: Block) -> Moments:
    """A itself if λ = 0. With traces, a sparse stand-in that discounts as much in the long run."""
    decay = block.gamma * block.lam
    gamma = (block.gamma - decay) / (1 - decay) if decay < 1 else 0.0
    moments = assemble(replace(block, gamma=gamma, lam=0.0, carry=None), with_c, most_entries)
    return replace(moments, squares=block.column_squares())
