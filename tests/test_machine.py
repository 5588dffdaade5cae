"""Tests with the cgroup v1 and v2 files that the kernel exposes inside a container."""

from math import inf

import pytest

from fanobound.runtime import machine
from fanobound.runtime.threads import get_thread_count

GIGABYTE = 2**30
LAYOUTS = {
    "no cgroups": (None, {}, inf, inf),
    "version 2": ("0::/", {"cpu.max": "150000 100000", "memory.max": GIGABYTE}, 1.5, GIGABYTE),
    "no limits": ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, inf, inf),
    "a parent's limit": (
        "0::/pod/app",
        {"pod/cpu.max": "50000 100000", "pod/app/cpu.max": "400000 100000"}
        | {"pod/memory.max": GIGABYTE, "pod/app/memory.max": "max"},
        0.5,
        GIGABYTE,
    ),
    "version 1": (
        "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n2:cpuset:/",
        {"cpu/cpu.cfs_quota_us": 200_000, "cpu/cpu.cfs_period_us": 100_000}
        | {"memory/memory.limit_in_bytes": GIGABYTE},
        2,
        GIGABYTE,
    ),
    "version 1, no quota": (
        "1:cpu:/",
        {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100_000},
        inf,
        inf,
    ),
}


@pytest.mark.parametrize(("cgroup", "files", "cores", "memory"), LAYOUTS.values(), ids=LAYOUTS)
def test_cgroup_limits_are_read(tmp_path, cgroup, files, cores, memory):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": cgroup} if cgroup else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert (machine.read_cpu_limit(tmp_path), machine.read_memory_limit(tmp_path)) == (
        cores,
        memory,
    )


def test_defaults_respect_cgroup_limits(monkeypatch):
    monkeypatch.delenv("FANOBOUND_THREADS", raising=False)
    monkeypatch.setattr(machine, "read_cpu_limit", lambda: 0.5)
    monkeypatch.setattr(machine, "read_memory_limit", lambda: GIGABYTE)
    assert (get_thread_count(), machine.get_memory_bytes()) == (1, GIGABYTE)
