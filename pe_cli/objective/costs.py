"""What the two ways to solve a dense problem cost, in the flops of a matrix product."""

import numpy as np

from pe_cli.features.base import PointMap

# For each entry of the features: a pass in single precision. In double precision, passes and
# samples both cost twice as much.
PASS = 35
# Making an entry in NumPy, or keeping one in fresh memory.
ENTRY = 300
LOADING_NUMBA = 3e10
USUAL_PASSES = 20
# Assembly is exact and compiles nothing, so passes must be this many times cheaper.
LEAST_SAVING = 1.5
LEAST_ROWS_PER_FEATURE = 16
# Below this many entries, even plain SVRG's passes take only milliseconds.
LEAST_ENTRIES = 1 << 22


def first_sample_rows(n: int, d: int) -> int:
    """As many as a few passes would pay for."""
    return int(np.clip(4 * PASS * n / (3 * d), 4 * d, min(32 * d, max(n // 8, 4 * d))))


def sample_in_passes(n: int, d: int, rows: int) -> float:
    """Finding the leverages takes about two. Then the rows are summed, whitened and factored."""
    return 2 + (rows * (3.3 * d + 2 * ENTRY) + 6 * d * d) / (PASS * n)


def is_large(n: int, d: int) -> bool:
    return n >= LEAST_ROWS_PER_FEATURE * d and n * d >= LEAST_ENTRIES


def preconditioning_pays(n: int, d: int, made_by: PointMap | None) -> bool:
    """Assembly makes a map's features twice, and whitens a kernel's each time."""
    making = made_by.width * (3 * made_by.width * made_by.is_whitened + 2 * ENTRY) if made_by else 0
    passes = USUAL_PASSES + 1.5 * sample_in_passes(n, d, first_sample_rows(n, d))
    iterating = LOADING_NUMBA / n + d * (PASS * passes + ENTRY * (not made_by))
    return LEAST_SAVING * iterating < 3.5 * d * d + making
