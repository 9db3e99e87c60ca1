"""Feature maps as they are stored: in HDF5, a dataset for each array and an attribute for the
rest."""

from typing import Any

import numpy as np

from pe_cli.features.actions import ActionCoding
from pe_cli.features.base import FeatureMap
from pe_cli.features.spec import KINDS
from pe_cli.readers.nodes import Array, Group
from pe_cli.system.errors import InputError

# Each field's stored name, which must never change, and its attribute's, which may.
COMMON_FIELDS = {"spec": "spec", "names": "names", "low": "low", "high": "high"}
OWN_FIELDS: dict[str, dict[str, str]] = {
    "tiles": {"bins": "bins", "offsets": "offsets", "hash_size": "hash_size"},
    "onehot": {},
    "raw": {},
    "poly": {"degrees": "degrees"},
    "fourier": {"frequencies": "frequencies"},
    "rbf": {"centers": "centers", "sigma": "sigma"},
    "kernel": {
        "input_center": "input_center",
        "input_gain": "input_gain",
        "input_levels": "input_levels",
        "metric": "metric",
        "centers": "centers",
        "length": "length",
        "whitening": "whitening",
        "has_trend": "has_trend",
    },
}
CODING_FIELDS = {
    "leads": "leads",
    "codes": "codes",
    "center": "center",
    "gain": "gain",
    "factors": "factors",
}


def coding_fields(coding: ActionCoding) -> dict[str, np.ndarray]:
    return {name: getattr(coding, own) for name, own in CODING_FIELDS.items()}


def coding_from(stored: dict[str, Any]) -> ActionCoding:
    return ActionCoding(**{own: stored[name] for name, own in CODING_FIELDS.items()})


def map_fields(feature_map: FeatureMap) -> dict[str, Any]:
    fields = COMMON_FIELDS | OWN_FIELDS[feature_map.kind]
    return {"kind": feature_map.kind} | {
        name: getattr(feature_map, own) for name, own in fields.items()
    }


def map_from(stored: dict[str, Any]) -> FeatureMap:
    fields = COMMON_FIELDS | OWN_FIELDS[stored["kind"]]
    return KINDS[stored["kind"]](**{own: stored[name] for name, own in fields.items()})


def save_map(group: Any, feature_map: FeatureMap) -> None:
    """Into an h5py group."""
    for name, value in map_fields(feature_map).items():
        (group if isinstance(value, np.ndarray | list) else group.attrs)[name] = value


def load_map(group: Group) -> FeatureMap:
    try:
        kind = group.attribute("kind")
        names = COMMON_FIELDS | OWN_FIELDS[kind]
        feature_map = map_from({"kind": kind} | {name: _field(group, name) for name in names})
        # Kernels check no bounds, so the arrays must fit together.
        feature_map.require_consistent()
    except (KeyError, ValueError, TypeError, IndexError, AttributeError) as error:
        raise InputError(
            f"{group.label} is damaged, or is from a newer pe ({error!r}). Write it again."
        ) from None
    return feature_map


def _field(group: Group, name: str) -> Any:
    if not isinstance(node := group.find(name), Array):
        if (value := group.attribute(name)) is None:
            raise KeyError(name)
        return np.asarray(value).item()
    values = node.read()
    if name == "names":
        return [each.decode() for each in values.tolist()]
    return values.astype(values.dtype.newbyteorder("="))
