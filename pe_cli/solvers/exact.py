"""The exact solution of a problem with few visited features, and the exact gap."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from pe_cli.solvers.span import Span

# Whitened, A is I − γP for some transition matrix P. A singular value below this is rounding.
SINGULAR = 1e-11
# Aθ = b counts as solved when this share of b, in the C⁺ norm, is left over.
UNEXPLAINED = 1e-6


class Exact:
    """f(θ) = ½ ‖Kθ − target‖² + ½ ρ ‖θ‖², where K is A whitened. All vectors are visited-only."""

    def __init__(self, a: np.ndarray, b: np.ndarray, c: np.ndarray, reg: float) -> None:
        self.span, self.reg = Span(c), reg
        # Projecting A's rows is projecting every next state.
        self.a, self.b, self.c = self.span.project(a), b, c
        self.k, self.target = self.span.whiten(self.a), self.span.whiten(b)
        self.theta, self.adjoint = self._ridge() if reg else self._least_norm()
        left_over = self.target - self.k @ self.theta
        self.w = self.span.unwhiten(left_over)
        unexplained = np.linalg.norm(left_over) > UNEXPLAINED * np.linalg.norm(self.target)
        self.solvable = bool(reg or not unexplained)

    def misfit(self, theta: np.ndarray) -> float:
        """f(θ) without its ρ term."""
        error = self.k @ theta - self.target
        return 0.5 * float(error @ error)

    def excess(self, theta: np.ndarray) -> float:
        """f(θ) − f*, without the cancellation of subtracting the two."""
        if self.solvable and not self.reg:
            return self.misfit(theta)
        error = theta - self.theta
        whitened = self.k @ error
        return 0.5 * float(whitened @ whitened + self.reg * (error @ error))

    def _ridge(self) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """θ, and the map from g to (KᵀK + ρI)⁻¹ g. QR does not square the conditioning."""
        d = len(self.b)
        stacked = np.block([[self.k, self.target[:, None]], [np.sqrt(self.reg) * np.eye(d, d + 1)]])
        (factor,) = linalg.qr(stacked, mode="r", overwrite_a=True, check_finite=False)
        upper = factor[:d, :d].copy()
        theta = self.span.project(linalg.solve_triangular(upper, factor[:d, d]))
        return theta, lambda g: linalg.cho_solve((upper, False), self.span.project(g))

    def _least_norm(self) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """θ, and the map from g to the least-squares y of Aᵀy = g."""
        span = self.span
        square = span.whiten(self.k.T).T
        factors, pivots, info = linalg.lapack.dgetrf(square)
        size = np.abs(square).sum(axis=0).max()
        if not info and linalg.lapack.dgecon(factors, size)[0] * min(size, 1) > 100 * SINGULAR:
            lu = factors, pivots
            theta = span.unwhiten(linalg.lu_solve(lu, self.target))
            theta += span.unwhiten(linalg.lu_solve(lu, self.target - self.k @ theta))
            return theta, lambda g: span.unwhiten(
                linalg.lu_solve(lu, span.whiten(span.project(g)), 1)
            )

        left, values, right = linalg.svd(square)
        kept = values > SINGULAR * max(values[0], 1)
        inverse = (right[kept].T / values[kept]) @ left[:, kept].T
        theta = span.unwhiten(inverse @ self.target)
        free = np.linalg.qr(span.unwhiten(right[~kept].T))[0]
        theta -= free @ (free.T @ theta)
        return theta, lambda g: span.unwhiten(inverse.T @ span.whiten(span.project(g)))
