"""Keeping other jobs out, also on file systems that have no locks."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, SoftFileLease, Timeout

from pe_cli.system.errors import InputError, PeError

NFS_NOT_SUPPORTED = 524
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, NFS_NOT_SUPPORTED)
# Without locks, a marker file that its holder stops touching for this long is taken over.
LEASE_SECONDS = 15.0


class LockLost(PeError):
    """Another job has taken over, so this one must not touch the folder again."""


@contextmanager
def exclusive(path: Path, wait: bool) -> Iterator[Callable[[], None]]:
    """Hold the lock `path`, which dies with its process. Unless told to wait, refuse a held one.

    Call what it yields before each write. That raises if the lock has been lost, as a lease is
    when its job stays suspended.
    """
    lock = FileLock(path, fallback_to_soft=False)
    lease = None
    try:
        try:
            lock.acquire(blocking=wait)
        except OSError as error:
            if error.errno not in NO_LOCKS:
                raise
            lease = SoftFileLease(f"{path}.lease", lease_duration=LEASE_SECONDS)
            lease.acquire(timeout=-1 if wait else 1.3 * LEASE_SECONDS)
    except Timeout:
        raise InputError(
            f"Another job is writing {path.parent}. Wait for it, or choose another `out`."
        ) from None

    def require_held() -> None:
        # The marker is read afresh, since the heartbeat thread was suspended along with us.
        if lease and not ((owner := lease.owner) and owner.token == lease.token):
            raise LockLost(
                f"another job took {path.parent} over while this one was suspended, so this one "
                "has stopped. The folder is the other job's."
            )

    try:
        yield require_held
    finally:
        (lease or lock).release()
