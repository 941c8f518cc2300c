"""The cores and the memory that this process may use, within the limits of a container or of a job such as Slurm's."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIPS, _HIERARCHIES = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def cores() -> int:
    count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for quota, period in (*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")):
        count = min(count, math.ceil(quota / period))
    return min(count, 61) if sys.platform == "win32" else count  # Windows waits on at most 63 handles


def memory() -> int:
    """In bytes."""
    import psutil

    limits = (*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes"))
    return min([int(psutil.virtual_memory().total), *(limit for (limit,) in limits)])


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for each control group that sets a limit. Version 2 has no controller's name."""
    for group in _groups(controller):
        with suppress(OSError):
            words = [word for name in names for word in (group / name).read_text().split()]
            if words and all(word.isdecimal() for word in words):  # no limit is `max` or -1
                yield [int(word) for word in words]


def _groups(controller: str) -> list[Path]:
    """This process's control group and all above it, whose limits hold too. A container sees its own as the top."""
    group = Path()
    with suppress(OSError, ValueError):
        for line in _MEMBERSHIPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                group = Path(path.lstrip("/"))
    return [_HIERARCHIES / controller / folder for folder in (group, *group.parents)]
