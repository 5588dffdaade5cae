"""The cores and the memory that this process may use, within its container's limits."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil


def get_core_count() -> int:
    """Return the number of cores allowed by the CPU affinity and the cgroup quota."""
    process = psutil.Process()
    count = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1
    return math.ceil(min(count, read_cpu_limit()))


def get_memory_bytes() -> int:
    """Return the physical memory or the cgroup's limit, whichever is lower, in bytes."""
    return int(min(psutil.virtual_memory().total, read_memory_limit()))


@cache
def read_cpu_limit(root: Path = Path("/")) -> float:
    """Return the cgroup CPU quota in cores (CPU time per period), or infinity if there is none."""
    v1 = _read_limits(root, "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    v2 = _read_limits(root, "", "cpu.max")
    return min((quota / period for quota, period in (*v1, *v2)), default=math.inf)


def read_memory_limit(root: Path = Path("/")) -> float:
    """Return the cgroup memory limit in bytes, or infinity if there is none."""
    v1 = _read_limits(root, "memory", "memory.limit_in_bytes")
    v2 = _read_limits(root, "", "memory.max")
    return min((limit for (limit,) in (*v1, *v2)), default=math.inf)


def _read_limits(root: Path, controller: str, *files: str) -> Iterator[list[int]]:
    """Yield the integers in `files`, for each of this process's cgroups that sets a limit."""
    for directory in _iter_cgroups(root, controller):
        with suppress(OSError):
            tokens = " ".join((directory / file).read_text() for file in files).split()
            # No limit is written as "max" or -1.
            if tokens and all(token.isdecimal() for token in tokens):
                yield [int(token) for token in tokens]


def _iter_cgroups(root: Path, controller: str) -> Iterator[Path]:
    """Yield this process's cgroup directory and its ancestors. In v2, `controller` is empty."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                leaf = Path(path.lstrip("/"))
                for group in (leaf, *leaf.parents):
                    yield root / "sys/fs/cgroup" / controller / group
