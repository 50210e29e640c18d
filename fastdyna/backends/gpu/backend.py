"""The fused GPU back end: each loop is one kernel, with a thread for each run."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir
from jaxtyping import Array

from fastdyna.backends.fused import Fused, Loop
from fastdyna.backends.gpu.kernel import Kernel, Place, Plan, plan, translate

Launch = Callable[[Plan, list[Array], list[Array]], Sequence[Array]]
"""Runs a plan on its flat inputs and carry, and gives the new carry."""


@dataclasses.dataclass(frozen=True)
class FusedGpu(Fused):
    launch: Launch
    block_length = 2**16

    def run(self, loop: Loop, constants: list[Any], carry: list[Any]) -> list[Any]:
        results = _kernel.bind(
            *constants,
            *(jnp.asarray(x)[None] for x in carry),
            kernel=translate(loop),
            common=(True,) * len(constants),
            launch=self.launch,
        )
        return [x[0] for x in results]


# Its operands are the constants and then the carry. All but the common ones have a run axis.
_kernel = Primitive("fused_loop")
_kernel.multiple_results = True
_kernel.def_impl(lambda *operands, **params: jax.jit(lambda *x: _run(*x, **params))(*operands))
_kernel.def_abstract_eval(lambda *avals, common, **_: avals[len(common) :])


def _run(*operands: Array, kernel: Kernel, common: tuple[bool, ...], launch: Launch) -> list[Array]:
    carry = operands[len(common) :]
    layout = plan(kernel, len(carry[0]), common)
    flat = []
    for x, memory in zip(operands, layout.inputs + layout.carry, strict=True):
        if x.dtype != memory.dtype:
            x = lax.optimization_barrier(x)  # or XLA widens the whole array that `x` was taken from
        if layout.places[memory] is Place.RUN_MINOR:
            x = jnp.moveaxis(x, 0, -1)
        flat.append(x.astype(memory.dtype).ravel())
    results = []
    new_carry = launch(layout, flat[: len(common)], flat[len(common) :])
    for new, old, memory in zip(new_carry, carry, layout.carry, strict=True):
        if layout.places[memory] is Place.RUN_MINOR:
            new = jnp.moveaxis(new.reshape(*old.shape[1:], len(old)), -1, 0)
        results.append(new.reshape(old.shape).astype(old.dtype))
    return results


def _batched(
    axis: Any,
    operands: Sequence[Array],
    dims: Sequence[int | None],
    *,
    common: tuple[bool, ...],
    **params: Any,
) -> tuple[list[Array], list[int | None]]:
    """Under `vmap`, one kernel takes the runs of the whole batch."""
    carried = len(operands) - len(common)
    if all(dim is None for dim in dims):
        return _kernel.bind(*operands, common=common, **params), [None] * carried
    runs = operands[-1].shape[1 if dims[-1] == 0 else 0]

    def merged(x: Array, dim: int | None, is_common: bool) -> Array:
        if is_common and dim is None:
            return x
        x = jnp.asarray(x)[None] if dim is None else jnp.moveaxis(x, dim, 0)
        x = x[:, None] if is_common else x
        return jnp.broadcast_to(x, (axis.size, runs, *x.shape[2:])).reshape(
            axis.size * runs, *x.shape[2:]
        )

    results = _kernel.bind(
        *map(merged, operands, dims, common + (False,) * carried),
        common=tuple(flag and dim is None for flag, dim in zip(common, dims, strict=False)),
        **params,
    )
    return [x.reshape(axis.size, runs, *x.shape[1:]) for x in results], [0] * carried


batching.fancy_primitive_batchers[_kernel] = _batched
mlir.register_lowering(_kernel, mlir.lower_fun(_run))
