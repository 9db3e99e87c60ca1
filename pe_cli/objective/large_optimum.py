"""The true gap of a large problem, for users who ask for it by name. It needs a factor of C."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from pe_cli.linalg.krylov import Krylov
from pe_cli.linalg.sparse_factors import Band, CannotFactor, complete_lu
from pe_cli.objective.assembly import Moments, TooLarge, assemble, restrict
from pe_cli.objective.block import Block
from pe_cli.objective.large_system import BYTES_PER_ENTRY, LargeSystem
from pe_cli.objective.problem import Problem
from pe_cli.system.errors import InputError
from pe_cli.system.machine import format_bytes, free_memory

# Two orders of magnitude above rounding, and well below any real pivot.
SHIFT = 1e-11


class LargeOptimum:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        try:
            c = restrict(problem.rows.total(_assemble_c).a, problem.visited) / problem.n
        except TooLarge:
            raise self._refusal("C does not fit in memory") from None
        self.c = sparse.csr_array(c)
        cost = Band(self.c).cost()
        if not (cost.is_feasible and cost.fits_in_memory()):
            size = format_bytes(cost.size)
            raise self._refusal(f"factoring C needs {size} and {cost.flops:.0e} flops")
        try:
            self.solve = complete_lu(self.c + sparse.diags_array(SHIFT * self.c.diagonal()))
        except CannotFactor as error:
            raise self._refusal(f"C could not be factored ({error})") from None
        self.cost = 12 * cost.fill + 2 * problem.rows.pass_work

        # With ρ = 0, f* is 0 if there is a solution at all. If not, the gap never closes.
        self.theta = None
        if problem.reg:
            system = LargeSystem(problem)
            krylov = Krylov(system, system.target)
            if not krylov.run(1e-10, most_cycles=60):
                raise self._refusal("f* could not be found exactly")
            self.theta = krylov.x[: system.d]

    def misfit(self, theta: np.ndarray, reward_weight: float = 1.0) -> float:
        wide, visited = self.problem.widen(theta), self.problem.visited
        error = self.problem.gradient(wide, np.zeros_like(wide), reward_weight)[1, visited]
        solved = self.solve(error, False)
        # This form is exact to second order in the shift.
        return max(float(error @ solved - 0.5 * solved @ (self.c @ solved)), 0.0)

    def excess(self, theta: np.ndarray) -> float:
        if self.theta is None:
            return self.misfit(theta)
        error = theta - self.theta
        return self.misfit(error, reward_weight=0.0) + 0.5 * self.problem.reg * float(error @ error)

    def _refusal(self, reason: str) -> InputError:
        return InputError(
            f"A tolerance on the gap is out of reach with {self.problem.visited.sum()} visited "
            f"features: {reason}. Add `criterion='residual'`."
        )


def _assemble_c(block: Block) -> Moments:
    """With no discount and no ratios, A is C."""
    plain = replace(block, data=replace(block.data, ratios=None), gamma=0.0, carry=None)
    most_entries = free_memory() / BYTES_PER_ENTRY
    if block.data.states.is_dense and block.d**2 > most_entries:
        raise TooLarge
    return assemble(plain, with_c=False, most_entries=most_entries)
