"""Files that appear whole or not at all."""

import io
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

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

    # A Python file object also spares HDF5 its locks, which some file systems lack.
    with atomic_path(path) as scratch, _QuietFile(scratch, "wb+") as stream:
        try:
            with h5py.File(stream, "w") as file:
                yield file
        finally:
            if stream.error:
                raise stream.error


class _QuietFile(io.FileIO):
    """Keeps a write error for later. HDF5 can crash when it meets one, as on a full disk."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error
            return 0
