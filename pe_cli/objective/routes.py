"""Which problems are solved outright, and how."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property, partial

import numpy as np

from pe_cli.features.base import PointMap
from pe_cli.objective.assembly import Moments, TooLarge, assemble, restrict
from pe_cli.objective.block import Block
from pe_cli.objective.exact import DenseExact, Exact
from pe_cli.objective.horizon import HorizonExact
from pe_cli.objective.rows import RowStore
from pe_cli.system.errors import InputError
from pe_cli.system.interrupts import abandonable
from pe_cli.system.machine import free_memory, require_memory
from pe_cli.system.shortage import Shortages
from pe_kernels.clock import work_clock

# Up to this many visited features, A and C are held dense. Rows that are mostly filled give GMRES
# nothing to precondition with, so their limit is higher.
DENSE_LIMIT = 4096
FILLED_ROWS_LIMIT = 10_000
FILLED_SHARE = 1 / 16
DENSE_MATRICES = 12
# A smaller table is solved as quickly with dense matrices.
LEAST_SPARSE_TABLE = 512
TABLE_ENTRIES = 1 << 23
# What a preconditioned solve keeps for each row, besides its features.
SOLVER_NUMBERS = 32
# The name under which a run records that it took the preconditioned route.
HELD_ROWS = "the rows of a preconditioned solve"


class Preconditioning(Enum):
    """When a solver wants dense rows held for preconditioned passes."""

    NEVER = 0
    IF_CHEAPER = 1  # than assembling A
    IF_POSSIBLE = 2
    BESIDE_THE_GAP = 3  # if possible, with the exact solution to score it by

    def suits(
        self, n: int, d: int, size: float, shortages: Shortages, made_by: PointMap | None = None
    ) -> bool:
        """For rows that take `size` bytes, with features that are stored or `made_by` a map."""
        if self is Preconditioning.NEVER:
            return False
        from pe_cli.objective import costs

        pays = self is not Preconditioning.IF_CHEAPER or costs.preconditioning_pays(n, d, made_by)
        size += 8.0 * DENSE_MATRICES * d**2
        return (
            costs.is_large(n, d) and pays and shortages.allow(HELD_ROWS, size < 0.7 * free_memory())
        )


@dataclass
class Route:
    name: str | None = None  # None if the problem is too large to solve outright
    find: Callable[[], Exact] | None = None
    seconds: float = 0.0  # spent so far on the solution

    @cached_property
    def exact(self) -> Exact | None:
        start = work_clock.now()
        exact = self.find() if self.find else None
        self.seconds += work_clock.now() - start
        return exact


def horizon_route(
    rows: RowStore, visited: np.ndarray, ridge: float, steps: int, final: np.ndarray | None
) -> Route:
    def find() -> Exact:
        from pe_cli.linalg.sparse_factors import CannotFactor

        count = int(visited.sum())
        if rows.episodes.survey.form.is_dense or (
            count <= DENSE_LIMIT and rows.sample.widest_row > 1
        ):
            require_memory(
                8.0 * DENSE_MATRICES * count**2, f"Solving {count} features", "Use fewer."
            )
            moments = _dense_moments(rows, visited, ridge, _weighted_moments)
            return abandonable(HorizonExact, *moments, steps, final)
        try:
            sums = rows.total(partial(_weighted_moments, most_entries=free_memory() / 100))
            a, c = (restrict(matrix, visited) / rows.n for matrix in (sums.a, sums.c))
            return HorizonExact(a, sums.b[visited] / rows.n, c, steps, final)
        except (TooLarge, CannotFactor):
            raise InputError(
                f"`horizon` is out of reach with {count} visited features. Use fewer."
            ) from None

    return Route(f"{steps} steps of fitted value iteration", find)


def route_for(
    rows: RowStore, visited: np.ndarray, reg: float, ridge: float, shortages: Shortages
) -> Route:
    count, start = int(visited.sum()), work_clock.now()
    survey = rows.episodes.survey
    may_be_table = (
        count > LEAST_SPARSE_TABLE
        and not (reg or survey.form.is_dense)
        and (survey.widest_row if survey.form.is_binary else rows.sample.widest_row) == 1
    )
    if may_be_table and (table := _table(rows, visited, shortages)):
        return Route("sparse solution of a table", lambda: table, work_clock.now() - start)
    size = 8.0 * DENSE_MATRICES * count**2
    if count <= DENSE_LIMIT:
        require_memory(size, f"Solving or scoring {count} visited features", "Use fewer features.")
    elif not (
        count <= FILLED_ROWS_LIMIT
        and rows.row_entries > FILLED_SHARE * count
        and shortages.allow("dense matrices", size < free_memory())
    ):
        return Route()
    return Route(
        "dense factorisation",
        lambda: abandonable(DenseExact, *_dense_moments(rows, visited, ridge), reg),
    )


def _dense_moments(
    rows: RowStore,
    visited: np.ndarray,
    ridge: float,
    work: Callable[[Block], Moments] | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    sums = rows.moments(work or partial(assemble, with_c=True), rows.trace_block_rows)
    a, b, c = (np.divide(total, rows.n, out=total) for total in sums.dense(visited))
    penalised = np.arange(1, len(b))
    for matrix in (a, c) if ridge else ():
        matrix[penalised, penalised] += ridge
    return a, b, c


def _table(rows: RowStore, visited: np.ndarray, shortages: Shortages) -> Exact | None:
    """None unless each row has one feature and A proves sparse."""
    from pe_cli.linalg.sparse_factors import CannotFactor
    from pe_cli.objective.table import TableExact

    if rows.episodes.survey.widest_row > 1 and rows.total(_count_wide_rows):
        return None
    work = partial(assemble, with_c=True, most_entries=TABLE_ENTRIES + 2 * rows.n)
    try:
        sums = rows.moments(work, rows.trace_block_rows)
        a, c = (restrict(matrix, visited) / rows.n for matrix in (sums.a, sums.c))
        return TableExact(a, sums.b[visited] / rows.n, c, shortages)
    except (TooLarge, CannotFactor):
        return None


def _weighted_moments(block: Block, most_entries: float = np.inf) -> Moments:
    """With C weighted by the ratios, as A is. A trace of the plain C keeps it regular."""
    moments = assemble(block, True, most_entries)
    if block.data.ratios is None:
        return moments
    weighted, trace = assemble(replace(block, gamma=0.0), False, most_entries).a, 1e-9 * moments.c
    return Moments(moments.a + trace, moments.b, weighted + trace, most_entries)


def _count_wide_rows(block: Block) -> int:
    return int(block.data.states[: block.n].widest_row > 1)
