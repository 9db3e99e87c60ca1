"""The whole default command on a large problem, beside SciPy's assembly and sparse LU."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from benchmarks.harness import (
    Bench,
    faster,
    interleaved,
    ratio_heading,
    read_matrices,
    scipy_a_and_b,
    seconds,
)


def measure(bench: Bench) -> None:
    path = bench.car(1e6, 1e5)
    matrices = read_matrices(path)
    phi = matrices[0]
    exact = np.zeros(phi.shape[1])

    def direct() -> None:
        a, b = scipy_a_and_b(*matrices)
        counts = phi.sum(axis=0)
        seen = np.flatnonzero(counts)
        a, b = a.tocsr()[seen][:, seen], b[seen]
        shifted = (a + 1e-9 * sparse.diags_array(counts[seen])).tocsc()
        factor = splu(
            shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
        first = factor.solve(b)
        exact[seen] = first + factor.solve(b - a @ first)

    ours, theirs = interleaved(
        lambda: bench.command(path).seconds, lambda: seconds(direct), rounds=3
    )
    error = np.linalg.norm(phi @ (bench.theta() - exact)) / np.linalg.norm(phi @ exact)
    ratio_heading()
    faster("`pe run`, n = 1e6, d = 1e5", ours, "SciPy's products and `splu`", theirs)
    print(f"\nThe values differ from SciPy's by {error:.1e} (relative RMS).")
