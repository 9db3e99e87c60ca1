"""The CPUs and memory that this process may use, which a scheduler may have limited."""

import os
import resource
from collections.abc import Iterator
from pathlib import Path

from pe_cli.errors import InputError

CGROUP_ROOT = Path("/sys/fs/cgroup")
# Too little to be worth asking the system about.
NEGLIGIBLE_BYTES = 1 << 24


def usable_cpus() -> int:
    """The least of the affinity mask, the SLURM allocation and a container's quota."""
    has_affinity = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    if (allocated := os.environ.get("SLURM_CPUS_PER_TASK", "")).isdigit():
        limits.append(int(allocated))
    for setting in _cgroup_settings("cpu", "cpu.max"):
        quota, period = setting.split()
        if quota.isdigit():
            limits.append(-(-int(quota) // int(period)))
    return max(1, min(limits))


def free_memory() -> int:
    """Bytes that this process can still take, under the machine's, cgroup's and ulimit's caps."""
    page = os.sysconf("SC_PAGE_SIZE")
    mapped, resident = (
        int(pages) * page for pages in (_read("/proc/self/statm") or "0 0").split()[:2]
    )
    limits = [os.sysconf("SC_PHYS_PAGES") * page - resident]
    for line in _read("/proc/meminfo").splitlines():
        if line.startswith("MemAvailable:"):
            limits.append(int(line.split()[1]) * 1024)
    for name in ("memory.max", "memory.limit_in_bytes"):
        limits += [int(cap) - resident for cap in _cgroup_settings("memory", name) if cap.isdigit()]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        limits.append(address_space - mapped)
    return max(0, min(limits))


def require_memory(size: float, what: str, remedy: str) -> None:
    """Refuse, before allocating, something of `size` bytes that cannot fit."""
    if size > NEGLIGIBLE_BYTES and size > (free := free_memory()):
        raise InputError(
            f"{what} needs {format_bytes(size)} of memory, but {format_bytes(free)} is free. "
            f"{remedy}"
        )


def format_bytes(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} PB"


def _cgroup_settings(controller: str, name: str) -> Iterator[str]:
    """The file `name` in this process's control group and in each one above it."""
    for line in _read("/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", controller):
            relative = Path(group.lstrip("/"))
            for folder in (relative, *relative.parents):
                if setting := _read(CGROUP_ROOT / controllers / folder / name):
                    yield setting


def _read(path: str | Path) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""
