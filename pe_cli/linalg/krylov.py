"""Restarted GMRES on a large system, which turns to a stronger preconditioner when one is slow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pe_cli.linalg.arnoldi import Arnoldi
from pe_cli.linalg.sparse_factors import Solve
from pe_cli.system.state import Stateful

CYCLE = 30
COMPLETE_CYCLE = 20
LONGEST_CYCLE = 500
BASIS_NUMBERS = 1 << 25
# A cycle that cuts the residual by less than this much is slow.
SLOW = 1.18
# A cycle stops early at the residual SOLVED if its steps are cheap, and otherwise at
# NEARLY_SOLVED.
SOLVED = 1e-12
NEARLY_SOLVED = 1e-6
CHEAP_PRODUCT = 2e6


Operator = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Preconditioner:
    name: str
    build: Callable[[], Solve]
    is_complete: bool = False


class System(Protocol):
    size: int

    @property
    def is_plain(self) -> bool:
        """Short cycles do about as well on it as long ones."""

    @property
    def preconditioners(self) -> list[Preconditioner]:
        """In the order to try them."""

    @property
    def product_work(self) -> float: ...

    def times(self, x: np.ndarray, transposed: bool = False) -> np.ndarray: ...

    def preconditioned(self, solve: Solve, transposed: bool, roughly: bool) -> Operator:
        """`times` after `solve`. If it may be done `roughly`, single precision will do."""


class Krylov(Stateful):
    """Preconditioners are tried in order, and then the best of them again with longer cycles."""

    STATE = {
        "x": "x",
        "residual": "residual",
        "gain": "gain",
        "attempt": "attempt",
        "gains": "gains",
        "work": "work",
    }

    def __init__(
        self, system: System, target: np.ndarray, transposed: bool = False, first: int = 0
    ) -> None:
        """`first` is the number of the preconditioner to begin with."""
        self.system, self.target, self.transposed = system, target, transposed
        self.x, self.residual = np.zeros(system.size), target
        self.gain = np.inf  # the factor by which the last cycle cut the residual
        self.attempt = first
        self.gains = np.full(len(system.preconditioners), np.inf)  # the last with each
        self.work = 0.0

    @property
    def relative_residual(self) -> float:
        return float(np.linalg.norm(self.residual) / (np.linalg.norm(self.target) or 1))

    @property
    def is_exhausted(self) -> bool:
        is_stuck = self.attempt > 2 * len(self.gains) and self.gains.max() < 1.001
        return is_stuck or self.relative_residual < 1e-15

    @property
    def preconditioner(self) -> int:
        return self._preconditioner_at(self.attempt)

    def _preconditioner_at(self, attempt: int) -> int:
        return attempt if attempt < len(self.gains) else int(self.gains.argmax())

    @property
    def aim(self) -> float:
        is_complete = self.system.preconditioners[self.preconditioner].is_complete
        return SOLVED if is_complete or self.system.product_work < CHEAP_PRODUCT else NEARLY_SOLVED

    def cycle(self) -> None:
        """One cycle, which is kept only if it truly lowers the residual."""
        system = self.system
        stretch = 1 if system.is_plain else 2
        attempt = self.attempt + (self.gain < SLOW**stretch)
        number = self._preconditioner_at(attempt)
        preconditioner = system.preconditioners[number]
        # Building may be abandoned, so nothing changes before it.
        solve, self.attempt = preconditioner.build(), int(attempt)
        length = COMPLETE_CYCLE if preconditioner.is_complete else stretch * CYCLE
        length *= 2 ** min(max(self.attempt + 1 - len(self.gains), 0), 6)
        length = min(length, LONGEST_CYCLE, max(BASIS_NUMBERS // system.size, 20))
        search = Arnoldi(system.size, length)
        search.begin(self.residual)
        enough = min(self.aim * np.linalg.norm(self.target), 1e-2 * search.length)
        # The true residual, between cycles, makes up for rounding. If that is slow, none is risked.
        operator = system.preconditioned(solve, self.transposed, roughly=not self.attempt)
        while search.remaining > enough:
            self.work += 3 * system.product_work
            product = operator(search.direction)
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
