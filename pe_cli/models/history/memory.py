"""A summary of an episode so far: running means of each signal, and its last few values.

A memory has shape (episodes, MEANS + lags, signals). Signals are centred, so it starts at zero.
"""

from functools import lru_cache

import numpy as np

from pe_cli.linalg.recurrence import sums_to_go

USUAL_LAGS = 4
DECAYS = (0.6, 0.85, 0.95)
RATES = 1 - np.array(DECAYS, np.float32)
# The last mean is the whole episode's, as if this many average steps had come before it.
PRIOR_STEPS = 3
MEANS = len(DECAYS) + 1
# The numbers of steps in which the clocks run down.
CLOCK_STEPS = (1.0, 3.0, 10.0)


def lagged(signals: np.ndarray, ages: np.ndarray, lag: int) -> np.ndarray:
    """`ages` counts the earlier rows of each row's episode."""
    return np.roll(signals, lag, axis=0) * (ages[:, None] >= lag)


def remembered(signals: np.ndarray, ages: np.ndarray, lags: int = USUAL_LAGS) -> np.ndarray:
    """The memory before each logged row."""
    memory = np.zeros((len(signals), MEANS + lags, signals.shape[1]), np.float32)
    if not memory.size:
        return memory
    for lag in range(lags):
        memory[:, MEANS + lag] = lagged(signals, ages, lag + 1)
    for place, decay in enumerate((*DECAYS, 1.0)):
        sums = sums_to_go(memory[::-1, MEANS].astype(float), decay * (ages[::-1] > 0))[::-1]
        memory[:, place] = sums * (1 - decay) if decay < 1 else sums / (ages[:, None] + PRIOR_STEPS)
    return memory


def advanced(memory: np.ndarray, signals: np.ndarray, ages: np.ndarray) -> np.ndarray:
    """The memory after one more step, which was taken at these ages."""
    from pe_kernels.histories import advance_memory

    memory, signals = (np.ascontiguousarray(each, np.float32) for each in (memory, signals))
    after = np.empty_like(memory)
    advance_memory(memory, signals, RATES, ages + (1.0 + PRIOR_STEPS), after)
    return after


def clocks(ages: np.ndarray, oldest: int) -> np.ndarray:
    """Smooth functions of the step number. They stop at the `oldest` age that was logged."""
    return _clock_table(oldest).take(ages, axis=0, mode="clip")


@lru_cache(4)
def _clock_table(oldest: int) -> np.ndarray:
    ages = np.arange(oldest + 1)[:, None]
    return np.hstack([np.exp(-ages / CLOCK_STEPS), ages / max(oldest, 1) - 0.5], dtype=np.float32)
