"""The compiled program that takes one batch of runs through one piece of their budget."""

import time
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree, UInt32

import fastdyna
from fastdyna.arrays import bytes_in
from fastdyna.errors import InputError
from fastdyna.experiments.generators import generator_arrays
from fastdyna.experiments.records import GENERATOR, SAMPLES
from fastdyna.models.generator import Generator

MODEL_SAMPLES = 48
SAMPLE_STREAM = np.uint32(2**32 - 1)  # no run has this index


class Job(NamedTuple):
    """All that is static in a program. Its batch is `runs` runs for each of `labels` agents."""

    frame: Hashable
    """The environment and agent, without their arrays."""
    labels: int
    runs: int
    unit: str
    amount: int
    """How many `episodes` or `steps`."""
    window: int | None
    """If given, only this many last episodes are recorded, and nothing of the model."""
    backend: str
    keeps_state: bool


class Piece(eqx.Module):
    """What a program returns. With several labels, each array has a leading axis for them."""

    rows: dict[str, Array]
    samples: dict[str, Array]
    """From the model of the batch's first run."""
    state: fastdyna.State | None
    bytes_per_run: int = eqx.field(static=True)
    backend: str = eqx.field(static=True)
    fallback: str | None = eqx.field(static=True)


def split(tree: PyTree) -> tuple[list[Any], Hashable]:
    """A tree's arrays, and its frame: equal for trees that differ only in traced values."""
    leaves, structure = jax.tree.flatten(tree)
    frame = tuple(jax.typeof(leaf) if eqx.is_array(leaf) else leaf for leaf in leaves)
    return list(filter(eqx.is_array, leaves)), (structure, frame)


def _joined(arrays: list[Any], frame: Any) -> PyTree:
    (structure, leaves), remaining = frame, iter(arrays)
    return structure.unflatten(
        [next(remaining) if isinstance(x, jax.core.ShapedArray) else x for x in leaves]
    )


@jax.jit(static_argnames="job", donate_argnames="state")
def _simulate_batch(
    env_arrays: list[Array],
    agent_arrays: list[Array],
    seed: UInt32[Array, ""],
    first_run: UInt32[Array, ""],
    state: fastdyna.State | None,
    *,
    job: Any,
) -> Piece:
    root = jax.random.key(seed)
    indices = first_run + jnp.arange(job.runs, dtype=jnp.uint32)
    keys = jax.vmap(lambda index: jax.random.fold_in(root, index))(indices)

    def simulate(agent_arrays: list[Array], state: fastdyna.State | None) -> Piece:
        env, agent = _joined(env_arrays + agent_arrays, job.frame)
        result = fastdyna.simulate(
            env,
            agent,
            keys,
            **{job.unit: job.amount},
            backend=job.backend,
            record=fastdyna.Last(job.window) if job.window else None,
            state=state,
        )
        names = ("returns", "lengths", "errors", "steps", "failed")
        rows, samples = {name: getattr(result, name) for name in names}, {}
        if result.cumulative_reward is not None:
            rows["cumulative_reward"] = result.cumulative_reward
            optimal = jax.vmap(env.optimal_return, axis_size=job.runs)(result.state.world)
            rows["error_of_nothing"] = optimal.astype(jnp.float32) ** 2
        if not job.window:
            first = jax.tree.map(lambda leaf: leaf[0], result.state)
            key = jax.random.fold_in(root, SAMPLE_STREAM)
            drawn = fastdyna.sample_model(env, agent, first, key, MODEL_SAMPLES)
            samples = dict(zip(SAMPLES, drawn, strict=True)) if drawn else {}
            if isinstance(trained := getattr(result.state.memory, "generator", None), Generator):
                rows |= {GENERATOR + name: x for name, x in generator_arrays(trained).items()}
        size = bytes_in((rows, result.state)) // job.runs
        kept = result.state if job.keeps_state else None
        return Piece(rows, samples, kept, size, result.backend, result.fallback)

    if job.labels == 1:
        return simulate(agent_arrays, state)
    return jax.vmap(simulate, axis_size=job.labels)(agent_arrays, state)


@dataclass(frozen=True)
class Program:
    """Serves one device, and on it every seed and every agent with its job's frame."""

    executable: jax.stages.Compiled
    compile_seconds: float

    def __call__(
        self, env: list[Any], agent: list[Any], seed: int, first_run: int, state: Any
    ) -> Piece:
        return self.executable(env, agent, np.uint32(seed), np.uint32(first_run), state)

    @property
    def memory_bytes(self) -> int:
        """What one call needs on its device."""
        if not (memory := self.executable.memory_analysis()):
            return 0
        arrays = memory.argument_size_in_bytes + memory.output_size_in_bytes
        return arrays - memory.alias_size_in_bytes + memory.temp_size_in_bytes


@dataclass(frozen=True)
class Draft:
    """Tracing and lowering hold Python's lock and compiling does not, so they are apart."""

    lowered: jax.stages.Lowered
    seconds: float

    def compile(self) -> Program:
        start = time.perf_counter()
        executable = self.lowered.compile()
        return Program(executable, self.seconds + time.perf_counter() - start)


def trace(
    job: Job, env: list[Any], agent: list[Any], device: Any, state: Any = None
) -> jax.stages.Traced:
    """The program for a device, given the arrays of one agent and the shapes of a `state`."""
    sharding = jax.sharding.make_single_device_sharding(device)

    def placed(x: Any, *axes: int) -> jax.ShapeDtypeStruct:
        dtype = jax.dtypes.canonicalize_dtype(x.dtype, allow_extended_dtype=True)
        return jax.ShapeDtypeStruct((*axes, *x.shape), dtype, sharding=sharding)

    agent = [placed(x, job.labels) if job.labels > 1 else x for x in agent]
    operands = jax.tree.map(placed, (env, agent, np.uint32(0), np.uint32(0), state))
    try:
        return _simulate_batch.trace(*operands, job=job)
    except fastdyna.Unsupported as error:
        raise InputError(f"--backend {job.backend}: {error}") from error
