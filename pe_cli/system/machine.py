"""The CPUs and memory that this process may use, which a scheduler may have limited."""

import os
import resource
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

from pe_cli.system.errors import InputError

CGROUP_ROOT, PROC = Path("/sys/fs/cgroup"), Path("/proc")
PAGE = os.sysconf("SC_PAGE_SIZE")
# Too little to be worth asking the system about.
NEGLIGIBLE_BYTES = 1 << 24

# The size at which whatever hosts this process, such as a Dask worker, would kill it.
host_memory_limit: ContextVar[int | None] = ContextVar("host_memory_limit", default=None)


def usable_cpus() -> int:
    """The least of the affinity mask, the SLURM allocation and a container's quota."""
    has_affinity = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    if allocated := _slurm("CPUS_PER_TASK"):
        limits.append(allocated)
    for group in _control_groups("cpu"):
        version_1 = [_read(group / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
        quota, period = _read(group / "cpu.max").split() or version_1
        if quota.isdigit() and period.isdigit():
            limits.append(-(-int(quota) // int(period)))
    return max(1, min(limits))


def free_memory() -> int:
    """Bytes that this process can still fill, under every limit that applies to it."""
    resident = _own_size()[1]
    limits = [os.sysconf("SC_PHYS_PAGES") * PAGE - resident, free_address_space()]
    if available := _table(PROC / "meminfo").get("MemAvailable:"):
        limits.append(available * 1024)
    for group in _control_groups("memory"):
        caps = (_read(group / f"memory.{name}") for name in ("max", "high", "limit_in_bytes"))
        limits += [int(cap) - max(_in_use(group), resident) for cap in caps if cap.isdigit()]
    cpus = _slurm("CPUS_ON_NODE") or _slurm("CPUS_PER_TASK") or 1
    if megabytes := _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * cpus:
        limits.append((megabytes << 20) - max(_process_group_size(), resident))
    if hosted := host_memory_limit.get():
        limits.append(hosted - resident)
    return max(0, min(limits))


def free_address_space() -> int:
    """Bytes that can still be reserved under `ulimit -v`, which counts untouched pages too."""
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return 1 << 62 if limit == resource.RLIM_INFINITY else limit - _own_size()[0]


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


def _own_size() -> tuple[int, int]:
    """This process's bytes: mapped, and resident."""
    mapped, resident, *_ = (_read(PROC / "self/statm") or "0 0").split()
    return int(mapped) * PAGE, int(resident) * PAGE


def _process_group_size() -> int:
    """The resident bytes of this process and those started with it, as in a sweep."""
    total = 0
    for path in PROC.glob("[0-9]*/stat"):
        status = _read(path).rpartition(")")[2].split()
        if status and int(status[2]) == os.getpgrp():
            total += int(status[21]) * PAGE
    return total


def _in_use(group: Path) -> int:
    """What all of a control group's processes hold, but for cached files, which can be evicted."""
    used = _read(group / "memory.current") or _read(group / "memory.usage_in_bytes") or "0"
    stat = _table(group / "memory.stat")
    names = ("active_file", "inactive_file")
    return int(used) - sum(stat.get(f"total_{name}", stat.get(name, 0)) for name in names)


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and those above it, in version 1 or 2."""
    for line in _read(PROC / "self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            relative = Path(group.lstrip("/"))
            mount = CGROUP_ROOT / (controllers and controller)
            yield from (mount / folder for folder in (relative, *relative.parents))


def _slurm(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdigit() else 0


def _table(path: Path) -> dict[str, int]:
    return {name: int(value) for name, value, *_ in map(str.split, _read(path).splitlines())}


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
