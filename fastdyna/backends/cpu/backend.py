"""The fused CPU back end: runs go one after another, and each loop is one native function."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import sequential_vmap

from fastdyna.backends.base import Carry, Output, Unsupported
from fastdyna.backends.cpu.native import (
    compile_whole,
    largest_product,
    obstacle,
    pin,
    replay_natively,
)
from fastdyna.backends.cpu.steering import replay_steered
from fastdyna.backends.fused import Fused, Loop
from fastdyna.backends.program import trace, with_changes

_WORTH_THREADS = 2**20  # multiplications in a matrix product


class FusedCpu(Fused):
    block_length = 1024

    def over_runs(self, run: Callable[[Any, Any], Output], shared: Any, each: Any) -> Output:
        # One run's state stays in the cache, and its bits cannot depend on the batch.
        def run_all(shared: Any, each: Any) -> Output:
            return lax.map(lambda x: run(shared, x), each)

        return sequential_vmap(run_all)(shared, each)

    def in_one_piece(self, update: Callable[[Carry], Carry], carry: Carry) -> Carry:
        # Left alone, XLA hands small operations from thread to thread, which takes longer than
        # they do. Its libraries do so too.
        program, changed = trace(update, carry)[0].changes()
        unsuited = obstacle(program, nested=True) or largest_product(program) > _WORTH_THREADS
        whole = compile_whole(functools.partial(replay_natively, program))
        update_leaves = program if unsuited or not changed else whole
        return with_changes(carry, changed, update_leaves(jax.tree.leaves(carry)))

    def run(self, loop: Loop, constants: list[Any], carry: list[Any]) -> list[Any]:
        for program in loop.programs:
            if reason := obstacle(program):
                raise Unsupported(reason)

        def run_one(constants: list[Any], carry: list[Any]) -> list[Any]:
            indices = jnp.arange(loop.length, dtype=jnp.int32)
            bulk, _ = trace(jax.vmap(lambda i: loop.inputs([*constants, i])), indices)
            xs = replay_natively(bulk, [indices])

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

        return compile_whole(run_one)(constants, carry)
