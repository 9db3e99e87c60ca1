"""A feature map in an HDF5 group: one dataset for each array, one attribute for each scalar."""

from dataclasses import fields

import h5py
import numpy as np

from pe_cli.data import hdf5
from pe_cli.errors import InputError
from pe_cli.features.base import FeatureMap
from pe_cli.features.onehot import OneHot
from pe_cli.features.smooth import Fourier, Polynomial, Radial, Raw
from pe_cli.features.tiles import Tiles

KINDS: dict[str, type[FeatureMap]] = {
    kind.kind: kind for kind in (Tiles, OneHot, Fourier, Radial, Polynomial, Raw)
}


def save_map(group: h5py.Group, feature_map: FeatureMap) -> None:
    group.attrs["kind"] = feature_map.kind
    for field in fields(feature_map):
        value = getattr(feature_map, field.name)
        (group if isinstance(value, np.ndarray | list) else group.attrs)[field.name] = value


def load_map(group: h5py.Group) -> FeatureMap:
    try:
        kind = KINDS[group.attrs["kind"]]
        values = {name: np.asarray(value).item() for name, value in group.attrs.items()}
        for name, dataset in group.items():
            stored = dataset.asstr()[()].tolist() if name == "names" else hdf5.read(dataset)
            values[name] = (
                stored if name == "names" else stored.astype(stored.dtype.newbyteorder("="))
            )
        return kind(**{field.name: values[field.name] for field in fields(kind)})
    except KeyError as error:
        raise InputError(
            f"{hdf5.where(group)} lacks or misnames {error}. Write it again."
        ) from None
