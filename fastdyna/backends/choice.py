"""Which back end a name stands for on the present device."""

from typing import Any

import jax

from fastdyna.backends.base import Backend, Unsupported
from fastdyna.backends.cpu import FusedCpu

BACKENDS = ("auto", "scan", "fused")


def platform_of(tree: Any) -> str:
    """Where a computation on these arrays will run. Traced arrays are on the default device."""
    leaf = jax.tree.leaves(tree)[0]
    if isinstance(leaf, jax.Array) and not isinstance(leaf, jax.core.Tracer):
        return next(iter(leaf.devices())).platform
    device = jax.default_device.value or jax.default_backend()
    return device if isinstance(device, str) else device.platform


def fused_backend(platform: str) -> Backend:
    if platform == "cpu":
        return FusedCpu()
    raise Unsupported(f"there is no fused loop for the {platform} platform")
