"""The compiled program that simulates one batch of an agent's runs."""

import time
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree, UInt32

import fastdyna
from fastdyna.errors import InputError
from fastdyna.experiments import machine

MODEL_SAMPLES = 48
SAMPLE_STREAM = np.uint32(2**32 - 1)  # no run has this index


class Batch(eqx.Module):
    """What an experiment keeps of a simulation. The agents' large states stay behind."""

    returns: Float[Array, "runs episodes"]
    lengths: Int[Array, "runs episodes"]
    errors: Float[Array, "runs episodes"]
    cumulative_reward: Float[Array, "runs steps"] | None
    steps: Int[Array, " runs"]
    failed: Bool[Array, " runs"]
    samples: tuple[Array, ...] | None
    """From the model of the batch's first run."""
    backend: str = eqx.field(static=True)
    fallback: str | None = eqx.field(static=True)


@jax.jit(static_argnames=("width", "episodes", "steps", "backend"))
def _simulate_batch(
    env: PyTree,
    agent: PyTree,
    seed: UInt32[Array, ""],
    first_run: UInt32[Array, ""],
    *,
    width: int,
    episodes: int | None,
    steps: int | None,
    backend: Any,
) -> Batch:
    root = jax.random.key(seed)
    indices = first_run + jnp.arange(width, dtype=jnp.uint32)
    keys = jax.vmap(lambda index: jax.random.fold_in(root, index))(indices)
    result = fastdyna.simulate(env, agent, keys, episodes=episodes, steps=steps, backend=backend)
    first_state = jax.tree.map(lambda leaf: leaf[0], result.state)
    sample_key = jax.random.fold_in(root, SAMPLE_STREAM)
    return Batch(
        returns=result.returns,
        lengths=result.lengths,
        errors=result.errors,
        cumulative_reward=result.cumulative_reward,
        steps=result.steps,
        failed=result.failed,
        samples=fastdyna.sample_model(env, agent, first_state, sample_key, MODEL_SAMPLES),
        backend=result.backend,
        fallback=result.fallback,
    )


@dataclass(frozen=True)
class Program:
    """Serves every environment and agent of one `signature`, and every seed."""

    executable: jax.stages.Compiled
    compile_seconds: float

    def __call__(self, env: PyTree, agent: PyTree, seed: int, first_run: int) -> Batch:
        return jax.device_get(self.executable(env, agent, np.uint32(seed), np.uint32(first_run)))

    @property
    def layout(self) -> Batch:
        """A batch with shapes and types in place of its arrays."""
        return self.executable.out_info

    @property
    def width(self) -> int:
        return self.layout.steps.shape[0]

    @property
    def memory_bytes(self) -> int:
        """What one call needs on its device."""
        memory = self.executable.memory_analysis()
        return memory.temp_size_in_bytes + memory.output_size_in_bytes if memory else 0


@dataclass(frozen=True)
class LoweredProgram:
    """Lowering holds Python's lock and compiling does not, so they are separate steps."""

    lowered: jax.stages.Lowered
    seconds: float

    def compile(self) -> Program:
        start = time.perf_counter()
        executable = self.lowered.compile()
        return Program(executable, self.seconds + time.perf_counter() - start)


def signature(agent: PyTree) -> Hashable:
    """Equal for agents that differ only in traced values."""
    leaves, structure = jax.tree.flatten(agent)
    return structure, tuple(jax.typeof(leaf) for leaf in leaves)


def lower(
    env: PyTree, agent: PyTree, *, runs: int, episodes: int | None, steps: int | None, backend: str
) -> LoweredProgram:
    """A program for one run where cores share the work, and for all runs at once elsewhere."""
    start = time.perf_counter()

    def trace(width: int) -> jax.stages.Traced:
        zero = np.uint32(0)
        try:
            return _simulate_batch.trace(
                env, agent, zero, zero, width=width, episodes=episodes, steps=steps, backend=backend
            )
        except fastdyna.Unsupported as error:
            raise InputError(f"--backend {backend}: {error}") from error

    run_by_run = backend != "scan" and jax.default_backend() == "cpu"
    traced = trace(1 if run_by_run else runs)
    if run_by_run and traced.out_info.backend == "scan":
        traced = trace(runs)
    return LoweredProgram(traced.lower(), time.perf_counter() - start)


def device_memory_bytes() -> int:
    statistics = jax.local_devices()[0].memory_stats() or {}
    return statistics.get("bytes_limit", machine.memory_bytes())
