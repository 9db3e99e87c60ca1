"""Sets of row numbers. NumPy's own hash them, which on sorted rows takes many times as long."""

import numpy as np
from numpy.typing import ArrayLike


def union(*sets: ArrayLike) -> np.ndarray:
    """Sorted, and without repeats."""
    rows = np.sort(np.concatenate([np.ravel(each) for each in sets]), kind="stable")
    is_new = np.ones(len(rows), bool)
    np.not_equal(rows[1:], rows[:-1], out=is_new[1:])
    return rows[is_new]


def among(rows: np.ndarray, others: ArrayLike) -> np.ndarray:
    ordered = np.sort(others, kind="stable")
    return ordered.searchsorted(rows) != ordered.searchsorted(rows, "right")


def without(rows: np.ndarray, others: ArrayLike) -> np.ndarray:
    return rows[~among(rows, others)]
