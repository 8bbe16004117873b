"""How many cores, and how much memory, this process may really use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cpu_limit(cgroups: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> int:
    """The smaller of the affinity mask and the cgroup quota. More threads than that only get throttled."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = _limits(cgroups, membership, "cpu", ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    return max(1, min([cores, *(math.floor(quota / period) for quota, period in limits)]))


def memory_limit(cgroups: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> int:
    """In bytes: the smaller of the machine's memory and the cgroup limit."""
    limits = _limits(cgroups, membership, "memory", ["memory.max"], ["memory.limit_in_bytes"])
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *(limit for [limit] in limits)])


def _limits(cgroups: Path, membership: Path, controller: str, v2: list[str], v1: list[str]) -> Iterator[list[int]]:
    """The numbers in these files, for our own cgroup and each one above it that sets a limit."""
    groups = [Path()]
    with suppress(OSError):
        for _, controllers, path in (line.split(":", 2) for line in membership.read_text().splitlines()):
            if not controllers or controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                groups += [own, *own.parents]
    for group in set(groups):
        for folder, names in ((cgroups / group, v2), (cgroups / controller / group, v1)):
            with suppress(OSError):
                numbers = " ".join((folder / name).read_text() for name in names).split()
                if numbers[0].isdigit():  # No limit is written "max" or "-1".
                    yield list(map(int, numbers))
