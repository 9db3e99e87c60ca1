"""Choosing the reader for stored states, and which of their axes counts the rows."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import h5py

from pe_cli.data import hdf5
from pe_cli.data.columns import Indices, Matrix, SideBySide, States
from pe_cli.data.sparse_columns import SparseMatrix, stored_shape
from pe_cli.errors import InputError

MOST_DIMENSIONS = 4096
MOST_FEATURES = 2**31 - 1


@dataclass(frozen=True)
class StateReader:
    """Reads one file's states, next states and reference states alike."""

    role: str
    n_features: float | None
    obs_keys: tuple[str, ...] | None
    row_axis: str | None
    column_major: bool

    def column(self, node: "hdf5.Node | Mapping[str, hdf5.Node]", rows: int | None) -> States:
        """`rows` is the count that other datasets suggest, if any."""
        if self.role == "observations":
            return self._observations(node, rows)
        column = self._features(node, rows)
        if not 1 <= column.width <= MOST_FEATURES or not (column.row_entries or _is_group(node)):
            raise InputError(
                f"{column.label} has {column.row_entries and column.width} features. "
                f"Store from 1 to {MOST_FEATURES}."
            )
        return column

    def _features(self, node: hdf5.Node, rows: int | None) -> States:
        if self.role == "features" and _is_group(node):
            return SparseMatrix(node, self._rows_last(node, stored_shape(node), rows))
        matrix = self._matrix(node, rows)
        if sum(size > 1 for size in matrix.row_shape) > 1:
            raise InputError(f"{matrix.label} has shape {node.shape}. Store one vector a row.")
        if self.role == "features":
            return matrix
        if self.n_features is None or not self.n_features.is_integer():
            raise InputError(
                f"{matrix.label} needs the root attribute n_features. "
                "Set it to the whole number of features."
            )
        return Indices(node, matrix.rows_last, int(self.n_features))

    def _observations(
        self, node: "hdf5.Node | Mapping[str, hdf5.Node]", rows: int | None
    ) -> States:
        leaves = dict(_leaves(node, ""))
        if not leaves:
            raise InputError("The observations are an empty group. Name others with --key.")
        known = f"The parts are: {', '.join(leaves)}." if "" not in leaves else "It has no parts."
        if self.obs_keys:
            chosen: dict[str, h5py.Dataset] = {}
            for key in self.obs_keys:
                prefixes = (f"{key}/".lower(), f"_index_{key}/")
                names = [name for name in leaves if f"{name}/".lower().startswith(prefixes)]
                if not names:
                    file = next(iter(leaves.values())).file.filename
                    raise InputError(f"{file}: --obs-keys: no observation part '{key}'. {known}")
                chosen |= {name: leaves[name] for name in names}
            leaves = chosen
        try:
            column = SideBySide({name: self._matrix(leaf, rows) for name, leaf in leaves.items()})
        except InputError as error:
            hint = f" Or leave it out with --obs-keys. {known}" if len(leaves) > 1 else ""
            raise InputError(f"{error}{hint}") from None
        if not 1 <= column.width <= MOST_DIMENSIONS:
            raise InputError(
                f"{column.label}: an observation has {column.width} numbers, and the limit is 1 to "
                f"{MOST_DIMENSIONS}. Choose parts with --obs-keys, or store features. {known}"
            )
        return column

    def _matrix(self, node: hdf5.Node, rows: int | None) -> Matrix:
        return Matrix(node, self._rows_last(node, getattr(node, "shape", None) or (), rows))

    def _rows_last(self, node: hdf5.Node, shape: tuple[int, ...], rows: int | None) -> bool:
        if len(shape) < 2 or shape == (1, 1):
            return False
        if self.row_axis:
            return self.row_axis == "last"
        if rows is None:
            return self.column_major
        first, last = (size in (rows, rows + 1) for size in (shape[0], shape[-1]))
        if first and last and self.column_major:
            raise InputError(
                f"{hdf5.where(node)} has shape {shape} in a column-major file, so either axis "
                "could count the rows. Pass --row-axis last if it was n-by-d in MATLAB or Julia, "
                "or --row-axis first if it was d-by-n."
            )
        return last and not first


def _is_group(node: object) -> bool:
    return isinstance(node, h5py.Group)


def _leaves(
    node: "hdf5.Node | Mapping[str, hdf5.Node]", path: str
) -> Iterator[tuple[str, h5py.Dataset]]:
    """Datasets by path, in an order that does not depend on how the file lists them."""
    if not isinstance(node, Mapping):
        yield path, node
        return
    if path.count("/") > 32:
        raise InputError(f"{hdf5.where(node)} contains itself. Remove the link.")
    for name in sorted(node, key=lambda name: re.sub(r"\d+", lambda m: m[0].zfill(20), name)):
        yield from _leaves(hdf5.child(node, name), f"{path}/{name}".lstrip("/"))
