"""Compressed sparse groups: CSR, the CSC of anndata and h5sparse, and MATLAB's own."""

from functools import cached_property

import h5py
import numpy as np
from scipy import sparse

from pe_cli.data import hdf5
from pe_cli.data.columns import LARGEST_NUMBER, Vector
from pe_cli.errors import InputError
from pe_cli.machine import require_memory

FORMAT_ATTRIBUTES = ("encoding-type", "h5sparse_format", "format")
REWRITE = "Write data, indices, indptr and the attribute shape from one scipy.sparse matrix."


class SparseMatrix:
    def __init__(self, group: h5py.Group, rows_last: bool) -> None:
        self.label = hdf5.where(group)
        names = ("data", "ir", "jc") if _is_matlab(group) else ("data", "indices", "indptr")
        self.data, self.indices, self.indptr = (Vector(_member(group, name)) for name in names)
        shape = stored_shape(group)
        self.rows, self.width = shape[::-1] if rows_last else shape
        form = " ".join(str(hdf5.attribute(group, name)) for name in FORMAT_ATTRIBUTES).lower()
        self.by_rows = ("csc" in form) == rows_last
        self.lines, self.line_length = (self.rows, self.width)[:: 1 if self.by_rows else -1]
        self.row_entries = self.data.rows / max(self.rows, 1)
        if self.indptr.rows != self.lines + 1:
            raise InputError(
                f"{self.indptr.label} has {self.indptr.rows} entries, but shape {shape} needs "
                f"{self.lines + 1}. If this is CSC, set the attribute encoding-type to csc_matrix."
            )
        first, last = self.indptr.read(0, 1)[0], self.indptr.read(self.lines, self.lines + 1)[0]
        if first != 0 or not last == self.data.rows == self.indices.rows:
            raise InputError(
                f"{self.indptr.label} runs from {first:.0f} to {last:.0f}, but data has "
                f"{self.data.rows} entries and indices {self.indices.rows}. {REWRITE}"
            )

    def is_written(self) -> bool:
        return True  # Unwritten rows cannot get past the checks on indptr.

    def read(self, start: int, stop: int) -> sparse.csr_array:
        return self._read_lines(start, stop) if self.by_rows else self._transposed[start:stop]

    @cached_property
    def _transposed(self) -> sparse.csr_array:
        return self._read_lines(0, self.lines).T.tocsr()

    def _read_lines(self, start: int, stop: int) -> sparse.csr_array:
        """Rows of CSR or columns of CSC, in canonical form."""
        line = "row" if self.by_rows else "column"
        require_memory(24 * (stop - start), self.indptr.label, "Check the attribute shape.")
        pointers = self.indptr.read(start, stop + 1)
        bad = (np.diff(pointers) < 0) | (pointers[1:] > self.data.rows) | (pointers[1:] % 1 != 0)
        if bad.any():
            raise InputError(
                f"{self.indptr.label} must rise in whole steps to {self.data.rows}, but does not "
                f"at {line} {start + np.argmax(bad)}. {REWRITE}"
            )
        first, last = int(pointers[0]), int(pointers[-1])
        require_memory(48 * (last - first), self.label, "Store it as CSR, in smaller files.")
        indices, data = self.indices.stored(first, last), self.data.stored(first, last)
        data = data.astype(np.float64)
        in_range = (indices >= 0) & (indices < self.line_length) & (indices == np.floor(indices))
        for column, values, valid, rule in (
            (self.indices, indices, in_range, f"from 0 to {self.line_length - 1}"),
            (self.data, data, np.abs(data) <= LARGEST_NUMBER, "finite"),
        ):
            if not valid.all():
                entry = np.argmin(valid)
                number = start + np.searchsorted(pointers, first + entry, side="right") - 1
                raise InputError(
                    f"{column.label} holds {values[entry]} in {line} {number}. "
                    f"Entries must be {rule}: fix or remove the {line}."
                )
        index_type = np.int32 if max(last - first, self.line_length) < 2**31 else np.int64
        matrix = sparse.csr_array(
            (data, indices.astype(index_type), (pointers - first).astype(index_type)),
            shape=(stop - start, self.line_length),
        )
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix


def stored_shape(group: h5py.Group) -> tuple[int, ...]:
    """The shape that h5py would list for the same matrix stored dense."""
    if _is_matlab(group):
        return Vector(_member(group, "jc")).rows - 1, int(hdf5.attribute(group, "MATLAB_sparse"))
    for shape in (
        hdf5.attribute(group, "shape"),
        hdf5.attribute(group, "h5sparse_shape"),
        hdf5.find(group, "shape"),
    ):
        if shape is not None and np.size(shape) == 2:
            sizes = [
                hdf5.to_number(size, f"{hdf5.where(group)}'s shape") for size in np.ravel(shape)
            ]
            if all(size >= 0 and size.is_integer() for size in sizes):
                return tuple(map(int, sizes))
    raise InputError(f"{hdf5.where(group)} has no attribute shape of two counts. {REWRITE}")


def _is_matlab(group: h5py.Group) -> bool:
    return "MATLAB_sparse" in group.attrs


def _member(group: h5py.Group, name: str) -> hdf5.Node:
    if (node := hdf5.find(group, name)) is None:
        raise InputError(f"{hdf5.where(group)} is a group with no '{name}'. {REWRITE}")
    return node
