"""The cores and memory that this process may use, under its affinity and its container's limits."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """A part of a core does not count."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    quotas = (*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"))
    return max(1, min([cores, *(quota // period for quota, period in quotas)]))


def usable_memory_bytes() -> float:
    """Infinite if nothing tells."""
    machine = math.inf
    with suppress(ValueError, OSError):
        machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = (*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes"))
    return min([machine, *(limit for (limit,) in limits)])


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for each of the process's cgroups that sets the limit."""
    for folder in _cgroups(controller):
        with suppress(OSError, ValueError):  # version 2 writes no limit as "max", and 1 as -1
            numbers = [int(word) for file in files for word in (folder / file).read_text().split()]
            if min(numbers) > 0:
                yield numbers


def _cgroups(controller: str) -> Iterator[Path]:
    """The process's own, and those above it. In version 2, the controller's name is empty."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text(errors="replace").splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                yield from (_CGROUPS / controller / each for each in (own, *own.parents))
