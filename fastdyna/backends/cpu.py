"""The fused CPU back end: runs go one after another, and each loop is one native function."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap, sequential_vmap
from jax.experimental.xla_metadata import set_xla_metadata

from fastdyna.backends.base import Output
from fastdyna.backends.fused import Fused, Loop
from fastdyna.backends.steering import check_compiles_whole, pin, replay_steered


class FusedCpu(Fused):
    block_length = 1024

    def over_runs(self, run: Callable[[Any, Any], Output], shared: Any, each: Any) -> Output:
        # One run's state stays in the cache, and its bits cannot depend on the batch.
        def run_all(shared: Any, each: Any) -> Output:
            return lax.map(lambda x: run(shared, x), each)

        return sequential_vmap(run_all)(shared, each)

    def run(self, loop: Loop, constants: list[Any], carry: list[Any]) -> list[Any]:
        for program in loop.programs:
            check_compiles_whole(program)

        def run_one(constants: list[Any], carry: list[Any]) -> list[Any]:
            indices = jnp.arange(loop.length, dtype=jnp.int32)
            xs = jax.vmap(lambda i: loop.inputs([*constants, i]))(indices)

            def step(carry: list[Any], x: list[Any]) -> list[Any]:
                return replay_steered(loop.step, [*constants, *carry, *x])

            if loop.running is None:
                unroll = 4 if len(loop.step.eqns) < 100 else 1
                return lax.scan(
                    lambda c, x: (step(c, x), None), carry, xs, loop.length, unroll=unroll
                )[0]
            running = loop.running

            def unfinished(state: tuple) -> Any:
                return (state[0] < loop.length) & running([*constants, *state[1]])[0]

            def turn(state: tuple) -> tuple:
                i, carry = state
                x = [pin(lax.dynamic_index_in_dim(x, i, keepdims=False)) for x in xs]
                # Never turns. In an innermost loop, LLVM makes unpredictable branches of selects.
                i = lax.while_loop(lambda i: pin(i) > loop.length, lambda i: i >> 1, i)
                return i + 1, step(carry, x)

            return lax.while_loop(unfinished, turn, (jnp.uint32(0), carry))[1]

        return _native(run_one)(constants, carry)


def _native(function: Callable) -> Callable:
    """Has XLA compile a function whole, and under `vmap`, a loop over it.

    Otherwise XLA dispatches each operation of each step by itself. The attribute has no promise
    of stability, so a test checks that it still works.
    """

    def using_every_argument(*arguments: Any) -> Any:
        # JAX 0.10 aborts the process if nothing in the outer call takes one of its arguments.
        return set_xla_metadata(jax.jit(function)(*arguments), inlineable="false")

    @custom_vmap
    def whole(*arguments: Any) -> Any:
        results = jax.jit(using_every_argument)(*arguments)
        return set_xla_metadata(results, xla_cpu_small_call="true", inlineable="false")

    @whole.def_vmap
    def _(size: int, batched: Any, *arguments: Any) -> tuple[Any, Any]:
        def mapped(*arguments: Any) -> Any:
            def one(i: jax.Array) -> Any:
                def pick(x: jax.Array, is_batched: bool) -> jax.Array:
                    return lax.dynamic_index_in_dim(x, i, keepdims=False) if is_batched else x

                return function(*jax.tree.map(pick, list(arguments), list(batched)))

            return lax.map(one, jnp.arange(size, dtype=jnp.uint32))

        results = _native(mapped)(*arguments)
        return results, jax.tree.map(lambda _: True, results)

    return whole
