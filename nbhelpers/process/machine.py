"""The cores and the memory that this process may use. In a container they are fewer than the machine's."""

import math
import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [_numbers(folder / "cpu.max") for folder in _groups()]
    quotas.append([*_numbers(_CGROUP / "cpu/cpu.cfs_quota_us"), *_numbers(_CGROUP / "cpu/cpu.cfs_period_us")])
    return min([cores, *(math.ceil(each[0] / each[1]) for each in quotas if len(each) == 2)])


def usable_memory() -> float:
    """In bytes. Infinite where the system does not say."""
    limits = [folder / "memory.max" for folder in _groups()] + [_CGROUP / "memory/memory.limit_in_bytes"]
    available = [int(line.split()[1]) * 1024 for line in _lines(Path("/proc/meminfo")) if "MemAvailable" in line]
    return min([math.inf, *available, *(size for file in limits for size in _numbers(file))])


def _groups() -> list[Path]:
    """This process's group of cgroup v2 and those above it, as a cluster's scheduler makes them."""
    own = [Path(line[3:].lstrip("/")) for line in _lines(Path("/proc/self/cgroup")) if line.startswith("0::")]
    return [_CGROUP / folder for each in own for folder in (each, *each.parents)]


def _numbers(file: Path) -> list[int]:
    """No limit is written as "max" or -1, and neither counts."""
    return [int(word) for line in _lines(file) for word in line.split() if word.isdigit()]


def _lines(file: Path) -> list[str]:
    try:
        return file.read_text().splitlines()
    except OSError:
        return []
