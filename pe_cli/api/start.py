"""The weights that a run starts from."""

from pathlib import Path
from typing import Any

import numpy as np

from pe_cli.features.base import FeatureMap
from pe_cli.features.stored import map_fields
from pe_cli.readers.containers.arrays import group_of
from pe_cli.readers.formats.facts import read_vector
from pe_cli.store.weights import read_start
from pe_cli.system.errors import InputError


def given_start(init: Any) -> tuple[np.ndarray | None, FeatureMap | None]:
    """The weights, and the map that they are for, if that is known."""
    if init is None:
        return None, None
    if isinstance(init, Path):
        return read_start(init)
    return read_vector(group_of({"theta": init}, "`init`").child("theta")), None


def require_same_map(trained: FeatureMap | None, other: FeatureMap | None, problem: str) -> None:
    """Weights mean nothing on other features, even if those are as many."""
    if not trained or not other:
        return
    fields = [map_fields(each) for each in (trained, other)]
    # The whitening follows from the centres, but for its rounding.
    names = fields[0].keys() - {"spec", "names", "whitening"}
    if not all(np.array_equal(fields[0][name], fields[1].get(name, ())) for name in names):
        raise InputError(problem.format(*map(_describe, (trained, other))))


def _describe(feature_map: FeatureMap) -> str:
    low, high = (
        ",".join(map(repr, each[:8].tolist())) for each in (feature_map.low, feature_map.high)
    )
    return f"{feature_map.spec} from {low} to {high}"
