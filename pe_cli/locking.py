"""Keeping other jobs out, also on file systems that have no locks."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from pe_cli.errors import InputError

NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524)  # the last is NFS's ENOTSUPP
# Without locks, a marker file that its holder stops touching for this long is taken over.
LEASE_SECONDS = 15.0


@contextmanager
def exclusive(path: Path, wait: bool) -> Iterator[None]:
    """Hold the lock `path`, which dies with its process. Unless told to wait, refuse a held one."""
    lock: BaseFileLock = FileLock(path, fallback_to_soft=False)
    try:
        try:
            lock.acquire(blocking=wait)
        except OSError as error:
            if error.errno not in NO_LOCKS:
                raise
            lock = SoftFileLease(f"{path}.lease", lease_duration=LEASE_SECONDS)
            lock.acquire(timeout=-1 if wait else 1.3 * LEASE_SECONDS)
    except Timeout:
        raise InputError(
            f"Another job is writing {path.parent}. Wait for it, or choose another --out."
        ) from None
    try:
        yield
    finally:
        lock.release()
