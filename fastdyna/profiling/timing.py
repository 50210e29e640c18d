"""Timings that a busy machine disturbs little."""

import time
from collections.abc import Callable
from typing import Any

import jax

ENOUGH_SECONDS = 1.0
MOST_TRIES = 5


def least(sample: Callable[[], float], first: float) -> float:
    """The least of several timings, since noise only adds. A long one is not repeated."""
    seconds = [first]
    while sum(seconds) < ENOUGH_SECONDS and len(seconds) < MOST_TRIES:
        seconds.append(sample())
    return min(seconds)


def seconds_of(call: Callable[[], Any]) -> float:
    """How long a function that is already compiled takes."""

    def sample() -> float:
        start = time.perf_counter()
        jax.block_until_ready(call())
        return time.perf_counter() - start

    return least(sample, sample())
