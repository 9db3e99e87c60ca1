"""The optimality conditions of a problem too large for dense matrices, as one linear system.

With ρ = 0 it is Aθ = b. Otherwise it is [ρI, −Aᵀ; A, C] (θ, w) = (0, b). Vectors hold the visited
features only.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from pe_cli.data.matrices import KHot
from pe_cli.machine import free_memory
from pe_cli.solvers.assembly import Moments, TooLarge, assemble
from pe_cli.solvers.block import Block
from pe_cli.solvers.problem import Problem, restrict
from pe_cli.solvers.sparse_factors import Band, IncompleteLu, Solve, complete_lu

# A complete factor comes first if it costs less than this, and last if less than that.
QUICK_FLOPS, MOST_FLOPS = 1e11, 1e13
# It factors A + this × diag(C), which is not singular, and the iterations undo the shift. A smaller
# one would magnify rounding along the directions that no row sees.
FACTOR_SHIFT = 1e-6
# Assembling and factoring hold A about this many times over.
BYTES_PER_ENTRY = 72


@dataclass(frozen=True)
class Preconditioner:
    name: str
    build: Callable[[], Solve]
    is_complete: bool = False


class LargeSystem:
    def __init__(self, problem: Problem, may_assemble: bool = True) -> None:
        self.problem, self.reg, self.d = problem, problem.reg, int(problem.visited.sum())
        self.size = self.d * (2 if self.reg else 1)
        self.rows_touched = 0
        self.has_traces = bool(problem.lam * problem.gamma)
        self.a: Any = None
        self.c: Any = None
        self.factor: Solve | None = None  # the complete one, once it has been needed
        if may_assemble and problem.dataset.survey.form != "dense":
            self._assemble()
        self.is_assembled = self.a is not None and not self.has_traces
        if not self.is_assembled:
            dataset = problem.dataset
            must_stream = dataset.mapper or dataset.options.chunk_rows
            # Every product is a pass, so rows that fit easily are not read again each time.
            if dataset.survey.size < free_memory() / 4 and not must_stream:
                problem.load("The data")
            self.b = problem.b[problem.visited]
            self.rows_touched += problem.n
        self.scales = problem.total(_column_squares)[problem.visited] / problem.n
        self.target = np.concatenate([np.zeros(self.size - self.d), self.b])

    @property
    def product_work(self) -> float:
        if self.is_assembled:
            return self.a.nnz * (3 if self.reg else 1)
        return 2 * self.problem.n * self.problem.row_entries

    def times(self, x: np.ndarray, transposed: bool = False) -> np.ndarray:
        """`transposed` is only for ρ = 0."""
        theta, w = np.split(x, 2) if self.reg else (None, x) if transposed else (x, None)
        if self.is_assembled:
            if not self.reg:
                return self.a.T @ x if transposed else self.a @ x
            back, forth = -(self.a.T @ w), self.a @ theta + self.c @ w
        else:
            self.rows_touched += self.problem.n
            widen = self.problem.widen
            gradient = self.problem.gradient(widen(theta), widen(w), reward_weight=0.0)
            back, forth = gradient[:, self.problem.visited]
        if self.reg:
            return np.concatenate([back + self.reg * x[: self.d], forth])
        return -back if transposed else forth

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
            flops, size = self.band.cost(self.size // self.d)
            if flops < MOST_FLOPS and size < free_memory() / 1.5:
                complete = Preconditioner("a sparse LU", self._complete, is_complete=True)
                ladder.insert(0 if flops < QUICK_FLOPS else len(ladder), complete)
        return [replace(each, build=cache(each.build)) for each in ladder]

    def _assemble(self) -> None:
        problem = self.problem
        # Past this, A costs more to hold and to multiply by than the rows that made it.
        worthwhile = 8 * problem.dataset.survey.counts["entries"] + (1 << 25)
        most_entries = min(worthwhile, free_memory() / BYTES_PER_ENTRY / (self.size // self.d))
        try:
            moments = problem.total(partial(_assemble_one_step, bool(self.reg), most_entries))
        except TooLarge:
            return
        self.rows_touched += problem.n
        self.a = restrict(moments.a, problem.visited) / problem.n
        self.c = None if moments.c is None else restrict(moments.c, problem.visited) / problem.n
        self.b = moments.b[problem.visited] / problem.n

    def _incomplete(self, scales: np.ndarray, shift: np.ndarray | float) -> Solve:
        matrix = self.a + sparse.diags_array(shift) if np.any(shift) else self.a
        return IncompleteLu(matrix, scales, self.band.order).solve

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

    def _complete(self) -> Solve:
        shift = sparse.diags_array(FACTOR_SHIFT * self.scales)
        if self.reg:
            ridge = self.reg * sparse.eye_array(self.d)
            matrix = sparse.block_array([[ridge, -self.a.T], [self.a, self.c + shift]])
        self.factor = complete_lu(matrix if self.reg else self.a + shift)
        return self.factor


def _diagonal(scales: np.ndarray, shift: np.ndarray | float) -> Solve:
    return lambda vector, _: vector / (scales + shift)


def _assemble_one_step(with_c: bool, most_entries: float, block: Block) -> Moments:
    """A itself if λ = 0. With traces, a sparse stand-in that discounts as much in the long run."""
    decay = block.gamma * block.lam
    gamma = (block.gamma - decay) / (1 - decay) if decay < 1 else 0.0
    return assemble(replace(block, gamma=gamma, lam=0.0, carry=None), with_c, most_entries)


def _column_squares(block: Block) -> np.ndarray:
    """n × diag(C), near enough to scale by: a repeated k-hot index counts only twice."""
    states = block.data.states[: block.n]
    if isinstance(states, np.ndarray):
        return np.einsum("ij,ij->j", states, states)
    squares = None if isinstance(states, KHot) else states.data**2
    return np.bincount(states.indices.ravel(), squares, block.d).astype(np.float64)
