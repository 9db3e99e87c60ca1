"""The codes and features of histories, which rollouts need at every step."""

import numpy as np

from pe_kernels.jit import kernel
from pe_kernels.single import flat, logistic


@kernel
def code_columns(
    values: np.ndarray,
    center: np.ndarray,
    scale: np.ndarray,
    categories: np.ndarray,
    levels: np.ndarray,
    shares: np.ndarray,
    out: np.ndarray,
) -> None:
    """Scaled numbers, and then centred flags. A row of `categories` has a column, and the range of
    its sorted `levels`."""
    count = len(center)
    for row in range(len(values)):
        flags = out[row, count:]
        for column in range(count):
            out[row, column] = (values[row, column] - center[column]) / scale[column]
        for flag in range(len(shares)):
            flags[flag] = -shares[flag]
        for category in range(len(categories)):
            value = values[row, categories[category, 0]]
            low, left = categories[category, 1], categories[category, 2] - categories[category, 1]
            while left > 1:
                low += (levels[low + left // 2] <= value) * (left // 2)
                left -= left // 2
            flags[low] += np.float32(levels[low] == value)


@kernel
def advance_memory(
    memory: np.ndarray, signals: np.ndarray, rates: np.ndarray, counts: np.ndarray, out: np.ndarray
) -> None:
    """Means move towards the signals at the `rates`, and one more by 1 / counts. Lags follow."""
    width, means = signals.shape[1], len(rates) + 1
    for row in range(len(signals)):
        before, after, latest = flat(memory[row]), flat(out[row]), signals[row]
        for mean in range(means):
            rate = rates[mean] if mean < len(rates) else np.float32(1 / counts[row])
            old, new = before[mean * width :], after[mean * width :]
            for at in range(width):
                new[at] = old[at] + rate * (latest[at] - old[at])
        old, new = before[means * width :], after[means * width :]
        for at in range(width):
            new[at] = latest[at]
        new = new[width:]
        for at in range(len(new)):
            new[at] = old[at]


@kernel
def shifted_tanh(sums: np.ndarray, shifts: np.ndarray) -> None:
    """In place. NumPy's own is several times slower without AVX-512."""
    for row in range(len(sums)):
        own = sums[row]
        for at in range(len(own)):
            own[at] += shifts[at]
    entries = flat(sums)
    for at in range(len(entries)):
        entries[at] = np.float32(2) * logistic(np.float32(2) * entries[at]) - np.float32(1)


@kernel
def outer_products(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out[i, a, b] = left[i, a] right[i, b]."""
    for row in range(len(out)):
        factors = right[row]
        for place in range(left.shape[1]):
            factor, own = left[row, place], out[row, place]
            for at in range(len(own)):
                own[at] = factor * factors[at]


@kernel
def advance_traces(
    features: np.ndarray,
    phases: np.ndarray,
    rollouts: np.ndarray,
    rewards: np.ndarray,
    gamma: float,
    lam: float,
    traces: np.ndarray,
    changes: np.ndarray,
    b: np.ndarray,
) -> None:
    """For each row in turn, its rollout's trace becomes z' = γλ z + phases ⊗ features.
    `changes` gets z' − γ z, and `b` gains the reward times z'."""
    decay, fall = np.float32(gamma * lam), np.float32(gamma * (lam - 1))
    for row in range(len(features)):
        own, reward = features[row], rewards[row]
        for phase in range(len(phases)):
            trace, change, sums = traces[rollouts[row], phase], changes[row, phase], b[phase]
            for at in range(len(own)):
                new = phases[phase] * own[at]
                change[at] = new + fall * trace[at]
                trace[at] = new + decay * trace[at]
            for at in range(len(own)):
                sums[at] += reward * trace[at]
