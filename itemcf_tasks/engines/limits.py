"""How many tasks fit on this machine, or in this container, at once."""

import math
from pathlib import Path

import psutil
import pyarrow as pa

from itemcf_tasks.settings.running import Budget

# A container sees its own control group here. Version 2 of the interface is read first, and then version 1.
CGROUP = Path("/sys/fs/cgroup")


def usable_threads(task_memory: int | None = None, cgroup: Path = CGROUP) -> int:
    """One thread for each usable core, or fewer if their memory budgets would not fit. `task_memory` is in bytes."""
    task_memory = task_memory or Budget().memory_bytes
    cores = min(pa.cpu_count(), _cpu_quota(cgroup))  # Arrow's count respects CPU affinity.
    memory = min(psutil.virtual_memory().total, _memory_limit(cgroup))
    return max(1, min(math.ceil(cores), int(memory // task_memory)))


def _cpu_quota(cgroup: Path) -> float:
    """The number of cores that the container may keep busy, which can be a fraction."""
    words = _words(cgroup / "cpu.max") or _words(cgroup / "cpu/cpu.cfs_quota_us", cgroup / "cpu/cpu.cfs_period_us")
    if not words or words[0] in ("max", "-1"):
        return math.inf
    quota, period = words
    return int(quota) / int(period)


def _memory_limit(cgroup: Path) -> float:
    words = _words(cgroup / "memory.max") or _words(cgroup / "memory/memory.limit_in_bytes")
    if not words or words[0] == "max":
        return math.inf
    return int(words[0])


def _words(*paths: Path) -> list[str]:
    return [word for path in paths if path.exists() for word in path.read_text().split()]
