"""What a file holds besides its rows."""

from dataclasses import dataclass

import h5py
import numpy as np

from pe_cli.data import hdf5, layouts
from pe_cli.data.columns import SideBySide, States, Vector, require_rows
from pe_cli.data.matrices import FeatureMatrix
from pe_cli.data.source import Source
from pe_cli.data.spaces import Dimension, describe
from pe_cli.data.state_columns import StateReader
from pe_cli.errors import InputError
from pe_cli.features.base import FeatureMap
from pe_cli.features.storage import load_map
from pe_cli.machine import require_memory


@dataclass(frozen=True)
class Reference:
    """States whose true values are known."""

    states: FeatureMatrix
    values: np.ndarray


@dataclass(frozen=True)
class Header:
    layout: str
    role: str  # of the states: features, feature_indices or observations
    width: int
    dimensions: list[Dimension]  # of observations; empty for features
    gammas: tuple[float, ...]  # each discount that a file states
    initial_theta: np.ndarray | None
    reference: Reference | None
    feature_map: FeatureMap | None  # how stored features were made, if the file says

    def discount(self, given: float | None, name: str) -> float:
        gammas = self.gammas if given is None else (given,)
        if not gammas:
            raise InputError(
                f"{name} has no discount. Pass --gamma, or set the root attribute gamma."
            )
        if len(gammas) > 1:
            raise InputError(f"{name}: the files differ in gamma, {gammas}. Pass --gamma.")
        if not 0 <= gammas[0] <= 1:
            raise InputError(f"{name}: gamma is {gammas[0]}. Pass a --gamma from 0 to 1.")
        return gammas[0]


def read_header(source: Source, states: States) -> Header:
    """`states` is a column of the file's first table."""
    file, role = source.file, source.state_reader.role
    require_memory(
        100.0 * states.width, f"{states.label}, with {states.width} features,", "Use fewer."
    )
    dimensions = []
    if isinstance(states, SideBySide):
        widths = {name: part.width for name, part in states.parts.items()}
        dimensions = describe(widths, source.space, file.filename)
    # Weights for the file's own features say nothing about features that the user builds.
    replaced = role == "observations" and source.has_features
    start = None if replaced else source.node("initial_theta")
    stored_map = None if role == "observations" else file.get("feature_map")
    return Header(
        layouts.name(file),
        role,
        states.width,
        dimensions,
        () if (gamma := source.number("gamma")) is None else (gamma,),
        None if start is None else read_vector(start),
        _reference(source, states, replaced),
        load_map(stored_map) if isinstance(stored_map, h5py.Group) else None,
    )


def read_vector(node: hdf5.Node) -> np.ndarray:
    vector = Vector(node)
    require_memory(16.0 * vector.rows, vector.label, "Check its shape.")
    return vector.read(0, vector.rows)


def _reference(source: Source, states: States, optional: bool) -> Reference | None:
    if (node := source.node("reference/values")) is None:
        return None
    values, reader = Vector(node), source.state_reader
    roles = dict.fromkeys([reader.role] + ["features"] * (reader.role == "feature_indices"))
    for role in roles:
        if (stored := source.node(f"reference/{role}")) is not None:
            like = StateReader(role, reader.n_features, reader.obs_keys, reader.row_axis, False)
            column = like.column(stored, values.rows)
            require_rows(column, (values.rows,), values)
            if column.width != states.width or not values.rows:
                raise InputError(
                    f"{column.label} is {column.rows} by {column.width}. "
                    f"Store at least one row, of width {states.width} like the data."
                )
            require_memory(
                16.0 * column.rows * column.row_entries, column.label, "Keep fewer rows."
            )
            return Reference(column.read(0, column.rows), read_vector(node))
    if optional:
        return None
    raise InputError(f"{values.label} has no reference/{reader.role} beside it. Add or remove it.")
