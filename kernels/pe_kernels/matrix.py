"""One row of a matrix, in any of the three forms, against interleaved `Weights`.

gather(matrix, row, weights, zero)     the row's dot product with each of the vectors
scatter(matrix, row, weights, amount)  add amount[lane] × the row to each of the vectors
extent(matrix, row)                    the row's (first, last) positions
column_at(matrix, first, position)     the column and the value of one of the row's entries
value_at(matrix, position)
"""

from typing import Any

import numpy as np

from pe_kernels.jit import by_form, inline
from pe_kernels.layout import GROUP, CsrRows, DenseRows, KHotRows
from pe_kernels.simd import (
    at,
    collapse,
    count_of,
    load,
    load_group,
    multiply_add,
    prefetch,
    spread,
    store,
    unpack,
)


def _khot_extent(matrix: Any, row: int) -> tuple[int, int]:
    k = count_of(matrix.k)
    return row * k, row * k + k


def _csr_extent(matrix: Any, row: int) -> tuple[int, int]:
    return at(matrix.indptr, row), at(matrix.indptr, row + 1)


def _dense_extent(matrix: Any, row: int) -> tuple[int, int]:
    return row * matrix.d, (row + 1) * matrix.d


def _listed_column(matrix: Any, first: int, position: int) -> Any:
    return at(matrix.indices, position)


def _counted_column(matrix: Any, first: int, position: int) -> Any:
    return np.uint32(position - first)


def _one(matrix: Any, position: int) -> float:
    return 1.0


def _stored_value(matrix: Any, position: int) -> float:
    return at(matrix.values, position)


extent = by_form({KHotRows: _khot_extent, CsrRows: _csr_extent, DenseRows: _dense_extent})
column_at = by_form({KHotRows: _listed_column, CsrRows: _listed_column, DenseRows: _counted_column})
value_at = by_form({KHotRows: _one, CsrRows: _stored_value, DenseRows: _stored_value})


@inline
def add_to(matrix: Any, row: int, factor: float, vector: np.ndarray) -> None:
    """Add factor × the row to a plain vector."""
    first, last = extent(matrix, row)
    for position in range(first, last):
        vector[column_at(matrix, first, position)] += factor * value_at(matrix, position)


def _sparse_gather(matrix: Any, row: int, weights: np.ndarray, zero: Any) -> Any:
    first, last = extent(matrix, row)
    lanes, total = len(unpack(zero)), zero
    for position in range(first, last):
        column = column_at(matrix, first, position)
        value = value_at(matrix, position)
        total = multiply_add(value, load(weights, column * lanes, zero), total)
    return total


def _dense_gather(matrix: Any, row: int, weights: np.ndarray, zero: Any) -> Any:
    first, whole = row * matrix.d, matrix.d // GROUP * GROUP
    lanes, total = len(unpack(zero)), spread(zero)
    for column in range(0, whole, GROUP):
        values = load_group(matrix.values, first + column, GROUP, total)
        total = multiply_add(values, load(weights, column * lanes, total), total)
    if whole < matrix.d:
        values = load_group(matrix.values, first + whole, matrix.d - whole, total)
        total = multiply_add(values, load(weights, whole * lanes, total), total)
    return collapse(total)


def _sparse_scatter(matrix: Any, row: int, weights: np.ndarray, amount: Any) -> None:
    first, last = extent(matrix, row)
    lanes = len(unpack(amount))
    for position in range(first, last):
        column = column_at(matrix, first, position)
        value = value_at(matrix, position)
        place = column * lanes
        store(weights, place, multiply_add(value, amount, load(weights, place, amount)))


def _dense_scatter(matrix: Any, row: int, weights: np.ndarray, amount: Any) -> None:
    first, whole = row * matrix.d, matrix.d // GROUP * GROUP
    lanes, wide = len(unpack(amount)), spread(amount)
    for column in range(0, whole, GROUP):
        values, place = load_group(matrix.values, first + column, GROUP, wide), column * lanes
        store(weights, place, multiply_add(values, wide, load(weights, place, wide)))
    if whole < matrix.d:
        values = load_group(matrix.values, first + whole, matrix.d - whole, wide)
        store(
            weights, whole * lanes, multiply_add(values, wide, load(weights, whole * lanes, wide))
        )


gather = by_form({KHotRows: _sparse_gather, CsrRows: _sparse_gather, DenseRows: _dense_gather})
scatter = by_form({KHotRows: _sparse_scatter, CsrRows: _sparse_scatter, DenseRows: _dense_scatter})


def _khot_prefetch(matrix: Any, row: int) -> None:
    first, last = extent(matrix, row)
    for position in range(first, last - 1, 2 * GROUP):
        prefetch(matrix.indices, position)
    prefetch(matrix.indices, last - 1)


def _csr_prefetch(matrix: Any, row: int) -> None:
    first, last = extent(matrix, row)
    for position in range(first, min(last, first + 8 * GROUP), GROUP):
        prefetch(matrix.indices, position)
        prefetch(matrix.values, position)
    prefetch(matrix.indices, last - 1)
    prefetch(matrix.values, last - 1)


def _dense_prefetch(matrix: Any, row: int) -> None:
    first, last = extent(matrix, row)
    for position in range(first, min(last, first + 32 * GROUP), GROUP):
        prefetch(matrix.values, position)


def _csr_prefetch_extent(matrix: Any, row: int) -> None:
    prefetch(matrix.indptr, row)


def _known_extent(matrix: Any, row: int) -> None:
    pass


def _sparse_prefetch_weights(matrix: Any, row: int, weights: np.ndarray, lanes: int) -> None:
    first, last = extent(matrix, row)
    for position in range(first, last):
        prefetch(weights, at(matrix.indices, position) * lanes)


def _dense_prefetch_weights(matrix: Any, row: int, weights: np.ndarray, lanes: int) -> None:
    pass


prefetch_row = by_form(
    {KHotRows: _khot_prefetch, CsrRows: _csr_prefetch, DenseRows: _dense_prefetch}
)
prefetch_extent = by_form(
    {KHotRows: _known_extent, CsrRows: _csr_prefetch_extent, DenseRows: _known_extent}
)
prefetch_weights = by_form(
    {
        KHotRows: _sparse_prefetch_weights,
        CsrRows: _sparse_prefetch_weights,
        DenseRows: _dense_prefetch_weights,
    }
)
