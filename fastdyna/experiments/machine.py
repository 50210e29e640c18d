"""What this process may use of the machine."""

import os

import psutil


def cores() -> int:
    """The cores this process may run on: fewer than the machine's under `taskset` or SLURM."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def memory_bytes() -> int:
    return psutil.virtual_memory().total


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
