"""How many cores this process may use. A container can see many more than it may keep busy."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from ..core.errors import InvalidArgumentError

MOST_THREADS = 64


def threads(asked: int) -> int:
    """As many as were `asked` for, or else `MINIGRAPH_THREADS`, or else the usable cores."""
    chosen = str(asked or os.environ.get("MINIGRAPH_THREADS") or usable())
    if not chosen.isdecimal() or int(chosen) < 1:
        raise InvalidArgumentError(f"MINIGRAPH_THREADS is a whole number above 0, not {chosen!r}.")
    return min(int(chosen), MOST_THREADS)


def usable() -> int:
    seen = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(seen or 1, quota() or seen or 1)


@cache
def quota(root: Path = Path("/")) -> int | None:
    """The tightest CPU quota of this process's control group and those above it, rounded up."""
    cores = []
    for folder in _control_groups(root):
        # Version 2 has both numbers in one file. No limit is "max" there, and -1 in version 1.
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                time, period = map(int, " ".join((folder / x).read_text() for x in names).split())
                if time > 0 and period > 0:
                    cores.append(math.ceil(time / period))
    return min(cores, default=None)


def _control_groups(root: Path) -> Iterator[Path]:
    """A container may have its own group mounted as the top one, so every level is tried."""
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = PurePosixPath(path.lstrip("/"))
                mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
                yield from (mount / level for level in (group, *group.parents))
