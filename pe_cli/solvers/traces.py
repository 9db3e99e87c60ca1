"""Stored eligibility traces, for the methods that take one row at a time."""

import numpy as np
from scipy import sparse

from pe_cli.data.matrices import FeatureMatrix
from pe_cli.machine import require_memory
from pe_cli.solvers.forms import filled_rows, kernel_form
from pe_kernels.clock import work_clock
from pe_kernels.layout import CsrRows

# An entry is dropped once it can never again reach this share of its column's largest value.
# The gap is quadratic in the error, so this moves it by about 1e-26 times the conditioning.
CUTOFF = 1e-13
BUFFER_ENTRIES = 1 << 22
REMEDY = "Lower --lambda, or use --algo auto, which stores none."


def build_traces(
    states: FeatureMatrix,
    decays: np.ndarray,
    ratios: np.ndarray,
    scales: np.ndarray,
    carry: np.ndarray,
) -> FeatureMatrix:
    """The rows z_t = φ_t + decays[t] z_{t−1}, sparse if the features are. It uses `carry` up."""
    with work_clock.paused():
        from pe_kernels import traces as kernels

    n, d = len(decays), len(scales)
    if isinstance(states, np.ndarray):
        require_memory(8.0 * n * d, "Storing the traces", REMEDY)
        dense = states[:n].copy()
        kernels.accumulate(decays, dense, carry)
        return dense

    gains = np.maximum(ratios, 1.0)
    kernels.largest_gain(decays, gains)
    listed = carry != 0
    columns = np.zeros(d, np.uint32)
    columns[: listed.sum()] = np.flatnonzero(listed)
    running = kernels.RunningTrace(carry, columns, listed, np.array([listed.sum()]))
    capacity = min(n * d, max(BUFFER_ENTRIES, 2 * d))
    form, pieces, start, entries = kernel_form(states), [], 0, 0
    while start < n:
        out = CsrRows(np.empty(n + 1, np.int64), np.empty(capacity, np.uint32), np.empty(capacity))
        stop = kernels.sparse_traces(form, decays, gains, CUTOFF * scales, start, n, running, out)
        pieces.append(filled_rows(out, stop - start, d))
        start, entries = stop, entries + pieces[-1].nnz
        # Joining the pieces needs them twice over.
        require_memory(12.0 * entries * (2 * n / stop - 1), "Storing the traces", REMEDY)
    return pieces[0] if len(pieces) == 1 else sparse.vstack(pieces, format="csr")
