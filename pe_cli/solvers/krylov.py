"""Restarted GMRES on a large system, which turns to a stronger preconditioner when one is slow."""

import numpy as np

from pe_cli.solvers.arnoldi import Arnoldi
from pe_cli.solvers.large_system import LargeSystem
from pe_cli.solvers.state import Stateful

CYCLE, COMPLETE_CYCLE, LONGEST_CYCLE = 60, 20, 500
BASIS_NUMBERS = 1 << 25
# A cycle that cuts the residual by less than this much is slow.
SLOW = 1.4
# Residuals past which a cycle does not go unasked: where it is cheap, and where it is not.
SOLVED, NEARLY_SOLVED, CHEAP_PRODUCT = 1e-12, 1e-6, 2e6


class Krylov(Stateful):
    STATE = ("x", "residual", "gain", "rung", "gains", "work")

    def __init__(self, system: LargeSystem, target: np.ndarray, transposed: bool = False) -> None:
        self.system, self.target, self.transposed = system, target, transposed
        self.x, self.residual = np.zeros(system.size), target
        self.gain = np.inf  # the factor by which the last cycle cut the residual
        # It counts on past the ladder's end, into longer cycles. A factor that exists is free.
        is_complete = [each.is_complete for each in system.preconditioners]
        self.rung = is_complete.index(True) if system.factor else 0
        self.gains = np.full(len(system.preconditioners), np.inf)
        self.work = 0.0

    @property
    def relative_residual(self) -> float:
        return float(np.linalg.norm(self.residual) / (np.linalg.norm(self.target) or 1))

    @property
    def is_exhausted(self) -> bool:
        is_stuck = self.rung > 2 * len(self.gains) and self.gains.max() < 1.001
        return is_stuck or self.relative_residual < 1e-15

    @property
    def preconditioner(self) -> int:
        return self.rung if self.rung < len(self.gains) else int(self.gains.argmax())

    @property
    def aim(self) -> float:
        is_complete = self.system.preconditioners[self.preconditioner].is_complete
        return SOLVED if is_complete or self.system.product_work < CHEAP_PRODUCT else NEARLY_SOLVED

    def cycle(self) -> None:
        """One cycle, which is kept only if it truly lowers the residual."""
        system = self.system
        if self.gain < SLOW:
            self.rung += 1
        number = self.preconditioner
        preconditioner = system.preconditioners[number]
        length = COMPLETE_CYCLE if preconditioner.is_complete else CYCLE
        length *= 2 ** min(max(self.rung + 1 - len(self.gains), 0), 6)
        length = min(length, LONGEST_CYCLE, max(BASIS_NUMBERS // system.size, 20))
        solve, search = preconditioner.build(), Arnoldi(system.size, length)
        search.begin(self.residual)
        enough = min(self.aim * np.linalg.norm(self.target), 1e-2 * search.length)
        while search.remaining > enough:
            self.work += 3 * system.product_work
            product = system.times(solve(search.direction, self.transposed), self.transposed)
            if not search.add(product, sweeps=2 if preconditioner.is_complete else 1):
                break
        x = self.x + solve(search.solution(), self.transposed)
        residual = self.target - system.times(x, self.transposed)
        remaining = float(np.linalg.norm(residual))
        self.gain = 1.0
        if remaining < search.length:
            self.x, self.residual = x, residual
            self.gain = search.length / max(remaining, 1e-300)
        self.gains[number] = self.gain

    def run(self, tolerance: float, most_cycles: int) -> bool:
        """Whether the relative residual came down to `tolerance`."""
        for _ in range(most_cycles):
            if self.relative_residual <= tolerance or self.is_exhausted:
                break
            self.cycle()
        return self.relative_residual <= tolerance
