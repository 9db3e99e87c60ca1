"""Stored eligibility traces, for the methods that take one row at a time."""

import numpy as np

from pe_cli.data.matrices import Csr, Dense, FeatureMatrix, stack
from pe_cli.system.machine import require_memory
from pe_kernels.clock import work_clock
from pe_kernels.layout import CsrRows

# An entry is dropped once it can never again reach this share of its column's largest value.
# The gap is quadratic in the error, so this moves it by about 1e-26 times the conditioning.
CUTOFF = 1e-13
BUFFER_ENTRIES = 1 << 22
REMEDY = "Lower `lam`. Only the batch methods store the traces of all rows at once."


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
    if states.is_dense:
        require_memory(8.0 * n * d, "Storing the traces", REMEDY)
        dense = states[:n].algebra().copy()
        kernels.accumulate(decays, dense, carry)
        return Dense(dense)

    gains = np.maximum(ratios, 1.0)
    kernels.largest_gain(decays, gains)
    listed = carry != 0
    columns = np.zeros(d, np.uint32)
    columns[: listed.sum()] = np.flatnonzero(listed)
    running = kernels.RunningTrace(carry, columns, listed, np.array([listed.sum()]))
    capacity = min(n * d, max(BUFFER_ENTRIES, 2 * d))
    form, pieces, start, entries = states.for_kernels(), [], 0, 0
    while start < n:
        out = CsrRows(np.empty(n + 1, np.int64), np.empty(capacity, np.uint32), np.empty(capacity))
        stop = kernels.sparse_traces(form, decays, gains, CUTOFF * scales, start, n, running, out)
        pieces.append(Csr.filled(out, stop - start, d))
        start, entries = stop, entries + pieces[-1].entries
        # Joining the pieces needs them twice over.
        require_memory(12.0 * entries * (2 * n / stop - 1), "Storing the traces", REMEDY)
    return stack(pieces)
