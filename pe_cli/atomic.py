"""Files that appear whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from pe_cli.errors import PeError

if TYPE_CHECKING:
    import h5py

PARTIAL_SUFFIX = ".partial"


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A scratch path that replaces `path` once the block has written it and it is on disk."""
    scratch = path.with_name(f".{path.name[:100]}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        raise PeError(f"could not write {path}: {error.strerror or error}") from error
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_hdf5(path: Path) -> Iterator["h5py.File"]:
    """A new HDF5 file under `atomic_path`."""
    import h5py

    # A Python file object needs no locks, and reports a full disk as an ordinary OSError.
    with (
        atomic_path(path) as scratch,
        scratch.open("wb+") as stream,
        h5py.File(stream, "w") as file,
    ):
        yield file
