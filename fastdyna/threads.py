"""Sharing runs among the CPU's cores, since XLA keeps a fused loop on one."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from fastdyna.arrays import bytes_in
from fastdyna.machine import cores, memory_bytes


def across_cores(function: Any, each: Any, *shared: Any) -> Any:
    """`function(each, *shared)` for an `eqx.filter_jit` that maps over the first axis of `each`.

    Under a transformation, or where joining the parts might exhaust memory, it is one call.
    """
    count = len(jax.tree.leaves(each)[0])
    arrays = [x for x in jax.tree.leaves((each, shared)) if isinstance(x, jax.Array)]
    if min(count, cores()) > 1 and not _is_tracing() and all(map(_is_plain, arrays)):
        parts = _split(each, -(-count // cores()))
        size = len(parts) * bytes_in(eqx.filter_eval_shape(function, parts[0], *shared))
        if size < memory_bytes() / 4:
            # Compiled here, since JAX's settings belong to a thread.
            compiled = function.lower(parts[0], *shared).compile()
            return _join(_at_once(lambda part: compiled(part, *shared), parts), count)
    return function(each, *shared)


def _at_once(function: Callable[[Any], Any], parts: list[Any]) -> list[Any]:
    x64 = jax.enable_x64.value

    def run(part: Any) -> Any:
        with jax.enable_x64(x64):  # it decides the types of NumPy's arrays
            return jax.block_until_ready(function(part))

    pool = ThreadPoolExecutor(len(parts))
    results = pool.map(run, parts)
    pool.shutdown(wait=False)  # or Ctrl-C would wait for every part
    return list(results)


def _is_tracing() -> bool:
    return isinstance(jax.lax.iota(jnp.int32, 1), jax.core.Tracer)


def _is_plain(x: jax.Array) -> bool:
    return not isinstance(x, jax.core.Tracer) and len(x.devices()) == 1


@functools.partial(jax.jit, static_argnames="size")
def _split(each: Any, size: int) -> list[Any]:
    """Parts of one size, which share one program. The last entry fills up the last part."""
    count = len(jax.tree.leaves(each)[0])
    places = (jnp.minimum(first + jnp.arange(size), count - 1) for first in range(0, count, size))
    return [jax.tree.map(lambda x, places=places: x[places], each) for places in places]


@functools.partial(jax.jit, static_argnames="count")
def _join(parts: list[Any], count: int) -> Any:
    return jax.tree.map(lambda *x: jnp.concatenate(x)[:count], *parts)
