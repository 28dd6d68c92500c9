"""How much memory this process may have."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil


def cgroup_limits(membership: str, mounted: Path = Path("/sys/fs/cgroup")) -> list[int]:
    """The limits of a control group and of those above it. `membership` is the text of /proc/self/cgroup."""
    limits = []
    for line in membership.splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        top, file = (mounted / "memory", "memory.limit_in_bytes") if controllers else (mounted, "memory.max")
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # no limit is spelled "max"
                limits.append(int((top / folder / file).read_text()))
    return limits


@cache
def host_memory() -> int:
    """The machine's memory in bytes, or less in a container or a cluster's job, which is killed beyond its limit."""
    membership = Path("/proc/self/cgroup")
    return min([psutil.virtual_memory().total, *cgroup_limits(membership.read_text() if membership.exists() else "")])
