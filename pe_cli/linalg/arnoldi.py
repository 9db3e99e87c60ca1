"""GMRES, one product at a time, so that its owner can stop, score or save in between."""

import math

import numpy as np
from scipy import linalg

from pe_cli.system.state import Stateful
from pe_cli.system.threads import ranges, thread_each, thread_map

# A basis larger than this is worth a second thread.
SHARED_NUMBERS = 1 << 20


class Arnoldi(Stateful):
    """Minimises ‖r − T x‖ over a growing Krylov space: `begin(r)`, then `add(T @ direction)`."""

    STATE = {
        "size": "size",
        "length": "length",
        "basis": "basis",
        "upper": "upper",
        "rotation": "rotation",
    }

    def __init__(self, dimension: int, memory: int) -> None:
        self.memory = memory
        self.size = 0
        self.length = 0.0
        self.basis = np.zeros((memory + 1, dimension))
        # The QR factors of the Hessenberg matrix.
        self.upper = np.zeros((memory, memory))
        self.rotation = np.eye(memory + 1)

    def begin(self, residual: np.ndarray) -> None:
        self.size, self.length = 0, float(np.linalg.norm(residual))
        self.basis[0] = residual / (self.length or 1)
        self.rotation = np.eye(self.memory + 1)

    @property
    def direction(self) -> np.ndarray:
        return self.basis[self.size]

    @property
    def remaining(self) -> float:
        """The least ‖r − T x‖ so far."""
        return self.length * abs(self.rotation[self.size, 0])

    def add(self, product: np.ndarray, sweeps: int = 2) -> bool:
        """Take in T @ direction, using it up. Returns whether the space can grow any further."""
        size, known = self.size, self.basis[: self.size + 1]
        scale, column = np.linalg.norm(product), np.zeros(size + 1)
        pieces = [slice(*each) for each in ranges(len(product), 1 + (known.size > SHARED_NUMBERS))]

        def subtract(own: slice) -> None:
            product[own] -= along @ known[:, own]

        for _ in range(sweeps):
            along = sum(thread_map(lambda own: known[:, own] @ product[own], pieces))
            thread_each(subtract, pieces)
            column += along
        rest = float(np.linalg.norm(product))
        column = self.rotation[: size + 1, : size + 1] @ column
        pivot = math.hypot(column[size], rest)
        if not pivot > 1e-13 * scale:
            return False
        cosine, sine = column[size] / pivot, rest / pivot
        pair = self.rotation[size : size + 2]
        pair[:] = np.array([[cosine, sine], [-sine, cosine]]) @ pair
        column[size] = pivot
        self.upper[: size + 1, size] = column
        self.basis[size + 1] = product / (rest or 1)
        self.size += 1
        return self.size < self.memory and rest > 1e-13 * scale

    def solution(self) -> np.ndarray:
        size = self.size
        target = self.length * self.rotation[:size, 0]
        mix = linalg.solve_triangular(self.upper[:size, :size], target, check_finite=False)
        return mix @ self.basis[:size]

    def residual(self) -> np.ndarray:
        """r − T x at the solution."""
        last = self.rotation[self.size, : self.size + 1]
        return self.length * last[0] * last @ self.basis[: self.size + 1]
