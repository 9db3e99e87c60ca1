"""The exact solution of a problem, and with it the exact gap."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg

from pe_cli.linalg.span import Span

# Whitened, A is I − γP for some transition matrix P. A singular value below this is rounding.
SINGULAR = 1e-11
# Aθ = b counts as solved when this share of b, in the C⁺ norm, is left over.
UNEXPLAINED = 1e-6

Solution = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray | None]]


class Exact(ABC):
    """f(θ) = ½ ‖Kθ − target‖² + ½ ρ ‖θ‖², where K is A whitened. All vectors are visited-only."""

    a: Any
    b: np.ndarray
    c: Any
    reg: float
    theta: np.ndarray
    w: np.ndarray
    solvable: bool
    has_free_values = False  # more than one set of values minimises f
    span: Span | None = None  # None if the rows span all of the visited features

    @abstractmethod
    def whiten(self, vector: np.ndarray) -> np.ndarray:
        """A vector whose squared length is xᵀC⁺x."""

    @abstractmethod
    def adjoint(self, g: np.ndarray) -> np.ndarray | None:
        """A y with Aᵀy = g. None if g·θ is not determined, or under a penalty."""

    def misfit(self, theta: np.ndarray) -> float:
        """f(θ) without its ρ term."""
        error = self.whiten(self.a @ theta - self.b)
        return 0.5 * float(error @ error)

    def excess(self, theta: np.ndarray) -> float:
        """f(θ) − f*, without the cancellation of subtracting the two."""
        if self.solvable and not self.reg:
            return self.misfit(theta)
        error = theta - self.theta
        whitened = self.whiten(self.a @ error)
        return 0.5 * float(whitened @ whitened + self.reg * (error @ error))


class DenseExact(Exact):
    span: Span

    def __init__(self, a: np.ndarray, b: np.ndarray, c: np.ndarray, reg: float) -> None:
        self.span, self.reg = Span(c), reg
        # Projecting A's rows is projecting every next state.
        self.a, self.b, self.c = self.span.project(a), b, c
        self.target = self.span.whiten(b)
        self.solvable = True
        self.theta, self._adjoint = self._ridge() if reg else self._least_norm()
        left_over = self.span.whiten(b - self.a @ self.theta)
        self.w = self.span.project(self.span.unwhiten(left_over))

    def whiten(self, vector: np.ndarray) -> np.ndarray:
        return self.span.whiten(vector)

    def adjoint(self, g: np.ndarray) -> np.ndarray | None:
        return self._adjoint(g)

    def _ridge(self) -> Solution:
        """QR does not square the conditioning."""
        d, k = len(self.b), self.span.whiten(self.a)
        stacked = np.block([[k, self.target[:, None]], [np.sqrt(self.reg) * np.eye(d, d + 1)]])
        (factor,) = linalg.qr(stacked, mode="r", overwrite_a=True, check_finite=False)
        upper = factor[:d, :d].copy()
        theta = self.span.project(linalg.solve_triangular(upper, factor[:d, d]))
        return theta, lambda g: None

    def _least_norm(self) -> Solution:
        return self._if_well_conditioned() or self._whitened()

    def _refined(self, solve: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        theta = np.zeros(len(self.b))
        for _ in range(3):
            theta += self.span.project(solve(self.b - self.a @ theta))
        return theta

    def _if_well_conditioned(self) -> Solution | None:
        """The usual case: on a basis of the features, A can simply be factored."""
        span, basis = self.span, self.span.basis
        scales = np.sqrt(self.c.diagonal()[basis])
        square = self.a[np.ix_(basis, basis)]
        square /= scales
        square /= scales[:, None]
        if not (transposed := _factor(square.T)):
            return None

        def solve(vector: np.ndarray, trans: int) -> np.ndarray:
            solved = np.zeros(len(vector))
            solved[basis] = linalg.lu_solve(transposed, vector[basis] / scales, trans) / scales
            return solved

        return self._refined(lambda error: solve(error, 1)), lambda g: solve(span.project(g), 0)

    def _whitened(self) -> Solution:
        """Whitening takes C's conditioning out, so that only A's own singularity is left."""
        span = self.span
        square = span.whiten(span.whiten(self.a).T).T
        if factors := _factor(square.copy(order="F")):
            inverse, free = (
                linalg.lu_solve(factors, np.eye(len(square))),
                np.empty((len(square), 0)),
            )
        else:
            left, values, right = np.linalg.svd(square)
            kept = values > SINGULAR * max(values[0], 1)
            inverse, free = (right[kept].T / values[kept]) @ left[:, kept].T, right[~kept].T
            self.has_free_values = not kept.all()
            unexplained = np.linalg.norm(self.target @ left[:, ~kept])
            self.solvable = bool(unexplained <= UNEXPLAINED * np.linalg.norm(self.target))
        theta = self._refined(lambda error: span.unwhiten(inverse @ span.whiten(error)))
        unseen = np.linalg.qr(span.project(span.unwhiten(free).T).T)[0]

        def adjoint(g: np.ndarray) -> np.ndarray | None:
            whitened = span.whiten(span.project(g))
            is_free = np.linalg.norm(whitened @ free) > 1e-3 * np.linalg.norm(whitened)
            return None if is_free else span.unwhiten(whitened @ inverse)

        return theta - unseen @ (theta @ unseen), adjoint


def _factor(square: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The LU factors, in place, of a matrix whose natural size is 1; None if near singular."""
    size = linalg.lapack.dlange("1", square)
    factors, pivots, info = linalg.lapack.dgetrf(square, overwrite_a=True)
    is_regular = not info and linalg.lapack.dgecon(factors, size)[0] * min(size, 1) > 10 * SINGULAR
    return (factors, pivots) if is_regular else None
