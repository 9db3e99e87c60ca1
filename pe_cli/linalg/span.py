"""range(C), the span of the rows' features, from a pivoted Cholesky factor of C."""

import numpy as np
from scipy import linalg

# With C scaled to a unit diagonal, a pivot below this is rounding, not data.
RANK_FLOOR = 2e-13
RANK_FLOOR_PER_FEATURE = 2e-14
SLAB_ENTRIES = 1 << 22


class Span:
    """`basis` lists features that span the rest, and `lower` is the Cholesky factor of their C."""

    def __init__(self, c: np.ndarray) -> None:
        d = len(c)
        scales = np.sqrt(np.where(c.diagonal() > 0, c.diagonal(), 1))
        self.floor = floor = RANK_FLOOR + RANK_FLOOR_PER_FEATURE * d
        scaled = (c / scales / scales[:, None]).T
        factor, order, rank, _ = linalg.lapack.dpstrf(scaled, tol=floor, lower=1, overwrite_a=1)
        self.basis, others = order[:rank] - 1, order[rank:] - 1
        lower = np.tril(factor[:rank, :rank])
        # Each other feature as a combination of the basis.
        combinations = linalg.solve_triangular(lower, factor[rank:, :rank].T, lower=True, trans="T")
        combinations *= scales[others] / scales[self.basis, None]
        self.lower = lower * scales[self.basis, None]

        # An orthonormal basis of the range or of the null space, whichever is smaller.
        self.holds_range = rank < d - rank
        vectors = np.zeros((d, min(rank, d - rank)))
        if self.holds_range:
            vectors[self.basis], vectors[others] = np.eye(rank), combinations.T
        else:
            vectors[self.basis], vectors[others] = -combinations, np.eye(d - rank)
        self.orthonormal = np.linalg.qr(vectors)[0]

    def project(self, vectors: np.ndarray) -> np.ndarray:
        """The orthogonal projection of a vector, or of each row, onto range(C)."""
        along = (vectors @ self.orthonormal) @ self.orthonormal.T
        return along if self.holds_range else vectors - along

    def whiten(self, vectors: np.ndarray) -> np.ndarray:
        """For x in range(C), or each column of x: a vector whose squared length is xᵀC⁺x."""
        whitened = vectors[self.basis]
        # SciPy holds the interpreter's lock while it solves, which would shut Ctrl-C out.
        for slab in np.array_split(whitened.T, 1 + whitened.size // SLAB_ENTRIES):
            slab.T[...] = linalg.solve_triangular(
                self.lower, slab.T, lower=True, check_finite=False
            )
        return whitened

    def unwhiten(self, whitened: np.ndarray) -> np.ndarray:
        """The transpose of `whiten`. Projected, unwhiten(whiten(x)) is C⁺x."""
        vectors = np.zeros((len(self.orthonormal), *whitened.shape[1:]))
        vectors[self.basis] = linalg.solve_triangular(
            self.lower, whitened, lower=True, trans="T", check_finite=False
        )
        return vectors
