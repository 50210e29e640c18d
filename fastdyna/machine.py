"""What this process runs on, and how much of it it may use."""

import math
import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import psutil

from fastdyna.errors import InputError

OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
PACKAGES = ("fastdyna", "jax", "jaxlib", "equinox", "optax", "numpy")


def cores() -> int:
    """The cores this process may run on: fewer than the machine's under `taskset` or SLURM."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def memory_bytes() -> int:
    """The machine's memory, or less in a container or a SLURM job."""
    return min([psutil.virtual_memory().total, *_group_limits()])


def peak_bytes() -> int:
    """The most memory that this process has held."""
    import resource  # Windows has none

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if psutil.MACOS else 1024)


def _group_limits() -> Iterator[int]:
    """The memory limits of this process's control groups, in Linux's versions 1 and 2."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controller, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controller else "memory.max"
        for level in (own := Path(group.lstrip("/")), *own.parents):
            with suppress(OSError, ValueError):  # no such file, or "max"
                yield int((GROUPS / controller / level / name).read_text())


@cache
def versions() -> dict[str, str]:
    """Of the software that results depend on."""
    return {"python": platform.python_version()} | {name: version_of(name) for name in PACKAGES}


def version_of(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:  # a clone on the path, not installed
        return "unknown"


def setting(name: str, default: float) -> float:
    """A number from the environment."""
    text = os.environ.get(name) or str(default)
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise InputError(f"{name} must be a number of at least 0, not {text!r}")


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
