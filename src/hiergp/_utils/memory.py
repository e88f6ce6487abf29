"""Refusal of jobs that are too large, before they start."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from hiergp.errors import DataError

_NEGLIGIBLE_BYTES = 20e6  # so small a job is not worth reading the system files for
_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
# By controller, which version 2 leaves blank: the cap, the use, and its statistics' prefix.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def require_memory(needed_bytes: float, job: str, remedy: str) -> None:
    """Refuse `job` (a noun phrase) unless its estimated peak memory is free."""
    if needed_bytes > _NEGLIGIBLE_BYTES and needed_bytes > (free := free_memory()):
        raise DataError(
            f"{job} needs about {_size(needed_bytes)} of memory, and {_size(free)} is free. "
            + remedy
        )


def free_memory() -> float:
    """The bytes that this process can still take: the least that any cap on it leaves."""
    return max(0, min([psutil.virtual_memory().available, *_headroom_under_caps()]))


def _headroom_under_caps() -> Iterator[float]:
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (cap := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield cap - taken
    for folder, (cap_file, use_file, prefix) in _control_groups():
        with suppress(OSError, ValueError):  # no such group here, or a cap of "max"
            cap, use = (int((folder / name).read_text()) for name in (cap_file, use_file))
            counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            # The kernel gives up the file cache, active or not, before it refuses memory.
            cache = sum(int(counts.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))
            yield cap - use + cache


def _control_groups() -> Iterator[tuple[Path, tuple[str, str, str]]]:
    """This process's groups and those above them, as containers and batch schedulers set."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller in _CGROUP_FILES:
            group = Path(name.lstrip("/"))
            for level in (group, *group.parents):
                yield _CGROUPS / controller / level, _CGROUP_FILES[controller]


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
