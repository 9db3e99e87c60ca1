"""weights.h5: all that is needed to value a new state."""

from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from pe_cli.atomic import atomic_hdf5
from pe_cli.data import hdf5
from pe_cli.data.header import read_vector
from pe_cli.errors import InputError
from pe_cli.features.base import FeatureMap
from pe_cli.features.storage import load_map, save_map
from pe_cli.runs.folder import FORMAT_VERSION, LAST_ITERATE, WEIGHTS


@dataclass(frozen=True)
class Model:
    theta: np.ndarray
    seen: np.ndarray  # the features that some training row had
    feature_map: FeatureMap | None
    reads_observations: bool  # it was trained on observations, not on a file's own features
    status: str


def write_weights(path: Path, model: Model, w: np.ndarray | None) -> None:
    with atomic_hdf5(path) as file:
        file.attrs.update(
            format_version=FORMAT_VERSION,
            status=model.status,
            reads_observations=model.reads_observations,
        )
        file["theta"], file["seen"] = model.theta, model.seen
        if w is not None:
            file["w"] = w
        if model.feature_map:
            save_map(file.create_group("feature_map"), model.feature_map)


def read_model(run: Path) -> Model:
    path = run / WEIGHTS if run.is_dir() else run
    if (run / LAST_ITERATE).exists():
        raise InputError(f"The run in {run} diverged, so it has no weights. Run it again.")
    with hdf5.open_hdf5(path) as file:
        hdf5.require_format(file, FORMAT_VERSION)
        if "seen" not in file:
            raise InputError(f"{path} is not a run's weights. Pass the folder that pe run wrote.")
        stored_map = file.get("feature_map")
        return Model(
            _theta(file),
            hdf5.read(file["seen"]),
            None if stored_map is None else load_map(stored_map),
            bool(file.attrs["reads_observations"]),
            file.attrs["status"],
        )


def read_theta(path: Path) -> np.ndarray:
    """The dataset `theta` of any HDF5 file, or of a run's folder."""
    with hdf5.open_hdf5(path / WEIGHTS if path.is_dir() else path) as file:
        return _theta(file)


def _theta(file: h5py.File) -> np.ndarray:
    if (node := hdf5.find(file, "theta")) is None:
        raise InputError(
            f"{file.filename} has no dataset 'theta'. Store the weights under that name."
        )
    return read_vector(node)
