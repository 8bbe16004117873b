"""How many cores this process may really use."""

import math
import os
from contextlib import suppress
from pathlib import Path

_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])  # cgroup v2, then v1


def cpu_allowance(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The smaller of the affinity mask and the cgroup quota. More threads than that only get throttled."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        with suppress(OSError):
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
            if quota.isdigit():  # No limit is written "max" or "-1".
                return max(1, min(cores, math.floor(int(quota) / int(period))))
    return cores
