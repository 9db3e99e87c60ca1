"""Writing trajectory files in format 1."""

from pathlib import Path
from typing import Any

import h5py
from scipy import sparse

from pe_cli.generators.generated import Generated
from pe_cli.readers.hdf5 import atomic_hdf5
from pe_cli.readers.stored_maps import save_map

# Small files are compressed. Inflating a large one would take longer than solving it.
COMPRESS_UP_TO = 1 << 20


def write_trajectories(path: Path, generated: Generated) -> None:
    size = sum(array.size for array in generated.datasets.values())
    with atomic_hdf5(path) as file:
        file.attrs.update(generated.attributes)
        for name, array in generated.datasets.items():
            _write(file, name, array, compress=size <= COMPRESS_UP_TO)
        if generated.feature_map:
            save_map(file.create_group("feature_map"), generated.feature_map)


def _write(group: h5py.Group, name: str, array: Any, compress: bool) -> None:
    if sparse.issparse(array):
        matrix = group.create_group(name)
        matrix.attrs["shape"] = array.shape
        for member in ("data", "indices", "indptr"):
            _write(matrix, member, getattr(array, member), compress)
    else:
        options = {"compression": "gzip", "shuffle": True} if compress else {}
        group.create_dataset(name, data=array, **options)
