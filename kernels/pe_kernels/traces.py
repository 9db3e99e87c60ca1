"""Eligibility traces: z_t = φ_t + decays[t] z_{t−1}."""

from typing import NamedTuple

import numpy as np

from pe_kernels.jit import kernel
from pe_kernels.layout import CsrRows, Matrix
from pe_kernels.matrix import column_at, extent, value_at


class RunningTrace(NamedTuple):
    values: np.ndarray  # (d,)
    columns: np.ndarray  # (d,) uint32: the first size[0] are the columns in use
    listed: np.ndarray  # (d,) bool: whether a column is among them
    size: np.ndarray  # (1,)


@kernel
def accumulate(decays: np.ndarray, values: np.ndarray, previous: np.ndarray) -> None:
    """values[t] += decays[t] × values[t − 1] in place, for (n, m) `values`, after `previous`."""
    for t in range(len(values)):
        before = values[t - 1] if t else previous
        for j in range(len(before)):
            value = values[t, j] + decays[t] * before[j]
            # Subnormal numbers are many times slower to work with.
            values[t, j] = 0.0 if abs(value) < 1e-200 else value


@kernel
def largest_gain(decays: np.ndarray, gains: np.ndarray) -> None:
    """Raise gains[t], in place, to the most that ratios will ever magnify an entry of z_t."""
    for t in range(len(gains) - 2, -1, -1):
        gains[t] = max(gains[t], decays[t + 1] * gains[t + 1])


@kernel
def sparse_traces(
    states: Matrix,
    decays: np.ndarray,
    gains: np.ndarray,
    cutoffs: np.ndarray,
    start: int,
    stop: int,
    trace: RunningTrace,
    out: CsrRows,
) -> int:
    """Write z_t, from t = start on, as the rows of `out`, and return the first t that did not fit.

    Entry j is dropped once |z_j| gains[t] < cutoffs[j]. Changes `trace`, which holds z_{t−1}.
    """
    values, columns, listed = trace.values, trace.columns, trace.listed
    count, written = trace.size[0], 0
    out.indptr[0] = 0
    for t in range(start, stop):
        first, last = extent(states, t)
        if written + min(count + last - first, len(values)) > len(out.values):
            stop = t
            break
        for place in range(count):
            values[columns[place]] *= decays[t]
        for position in range(first, last):
            column = column_at(states, first, position)
            value = value_at(states, position)
            values[column] += value
            if not listed[column]:
                listed[column], columns[count] = True, column
                count += 1
        kept = 0
        for place in range(count):
            column = columns[place]
            if abs(values[column]) * gains[t] < cutoffs[column]:
                values[column], listed[column] = 0.0, False
            else:
                columns[kept] = out.indices[written] = column
                out.values[written] = values[column]
                kept, written = kept + 1, written + 1
        count = kept
        out.indptr[t - start + 1] = written
    trace.size[0] = count
    return stop
