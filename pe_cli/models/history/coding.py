"""Columns and actions as inputs of about size 1, and random features of those."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from pe_cli.features.inputs import Inputs
from pe_cli.system.once import cached_property

# A whole-number column with up to this many levels may be a category, so each level gets a flag.
MOST_LEVELS = 40
# A rare flag or a heavy tail is scaled so that its range spans no more than this.
WIDEST_RANGE = 16
MOST_PRODUCTS = 400
# Centres and scales come from a sample of this many entries, and at least this many rows.
SCALING_ENTRIES = 1 << 18
LEAST_SCALING_ROWS = 4000


@dataclass(frozen=True)
class Coding:
    """Each column as a centred, scaled number. Then a centred flag for each level of categories."""

    center: np.ndarray
    scale: np.ndarray
    flag_columns: np.ndarray
    flag_levels: np.ndarray
    flag_shares: np.ndarray
    # One column of ids may have a row of coordinates for each, which follow the flags.
    embedded: int = 0
    ids: np.ndarray = field(default_factory=lambda: np.zeros(1))
    embedding: np.ndarray = field(default_factory=lambda: np.zeros((1, 0), np.float32))

    @classmethod
    def fit(cls, values: np.ndarray, most_levels: int = MOST_LEVELS) -> Self:
        some, wanted = values, max(LEAST_SCALING_ROWS, SCALING_ENTRIES // max(values.shape[1], 1))
        if len(values) > wanted:
            some = values[np.random.default_rng(0).integers(len(values), size=wanted)]
        tamed = np.clip(some, *Inputs.fit(some).bounds)
        scale = np.maximum(tamed.std(axis=0), np.ptp(values, axis=0) / WIDEST_RANGE)
        flags = []
        for column in whole_columns(values) if most_levels else ():
            levels, counts = np.unique(values[:, column], return_counts=True)
            if 2 < len(levels) <= most_levels:
                flags += [
                    (column, *each) for each in zip(levels, counts / len(values), strict=True)
                ]
        columns, levels, shares = np.reshape(flags, (-1, 3)).T
        return cls(
            tamed.mean(axis=0), np.where(scale > 0, scale, 1), columns.astype(int), levels, shares
        )

    @property
    def sources(self) -> np.ndarray:
        """The column that each code comes from."""
        embedded = np.full(self.embedding.shape[1], self.embedded)
        return np.concatenate([np.arange(len(self.center)), self.flag_columns, embedded])

    @property
    def is_flag(self) -> np.ndarray:
        sizes = len(self.center), len(self.flag_columns), self.embedding.shape[1]
        return np.repeat([False, True, False], sizes)

    def numbers(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.center) / self.scale).astype(np.float32)

    def of_column(self, column: int, values: np.ndarray) -> np.ndarray:
        """The codes of one column, without its flags."""
        number = (values[:, None] - self.center[column]) / self.scale[column]
        if column == self.embedded and self.embedding.size:
            return np.hstack([number, self._coordinates(values)], dtype=np.float32)
        return number.astype(np.float32)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        from pe_kernels.histories import code_columns

        assert values.shape[1] == len(self.center)
        last = len(self.center) + len(self.flag_columns)
        codes = np.empty((len(values), last + self.embedding.shape[1]), np.float32)
        code_columns(np.ascontiguousarray(values, float), *self._tables, codes)
        if self.embedding.size:
            codes[:, last:] = self._coordinates(values[:, self.embedded])
        return codes

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """As the kernel takes them."""
        columns, firsts, counts = np.unique(self.flag_columns, True, return_counts=True)
        return (
            self.center.astype(float),
            self.scale.astype(float),
            np.column_stack([columns, firsts, firsts + counts]),
            np.array(self.flag_levels),
            self.flag_shares.astype(np.float32),
        )

    def _coordinates(self, ids: np.ndarray) -> np.ndarray:
        return self.embedding[np.searchsorted(self.ids[:-1], ids)]


class RandomFeatures:
    """Ridge functions of a few random inputs each."""

    def __init__(self, width: int, count: int, seed: int) -> None:
        rng = np.random.default_rng([seed, width, count])
        sizes = np.minimum(rng.integers(1, 5, count), width)
        is_read = rng.random((width, count)).argsort(axis=0) < sizes
        lengths = rng.uniform(0.4, 1.5, count) / np.sqrt(np.maximum(sizes, 1))
        self.slopes = (is_read * rng.standard_normal((width, count)) * lengths).astype(np.float32)
        self.shifts = rng.standard_normal(count).astype(np.float32)

    def bends(self, inputs: np.ndarray) -> np.ndarray:
        from pe_kernels.histories import shifted_tanh

        sums = np.matmul(inputs, self.slopes, dtype=np.float32, order="C")
        shifted_tanh(sums, self.shifts)
        return sums


def products(actions: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Each action code times as many of the first state codes as are affordable."""
    from pe_kernels.histories import outer_products

    states = states[:, : MOST_PRODUCTS // max(actions.shape[1], 1)]
    both = np.empty((*actions.shape, states.shape[1]), np.float32)
    if both.size:
        actions, states = (np.ascontiguousarray(each, np.float32) for each in (actions, states))
        outer_products(actions, states, both)
    return both.reshape(len(states), actions.shape[1] * states.shape[1])


def whole_columns(values: np.ndarray) -> list[int]:
    """Those that hold only whole numbers."""
    likely = np.flatnonzero((values[:100] % 1 == 0).all(axis=0)).tolist()
    return [each for each in likely if (values[:, each] == values[:, each].round()).all()]


def standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / values.std(axis=0)
