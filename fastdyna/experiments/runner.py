"""Runs an experiment: compiles every agent, then gives each in turn all the cores.

Nothing compiles while an agent runs, so its `run_seconds` measure that agent alone.
"""

import platform
import time
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

import fastdyna
from fastdyna.analysis.results import AgentResults, Results, Samples, Scores
from fastdyna.errors import InputError
from fastdyna.experiments import machine
from fastdyna.experiments.programs import Program, device_memory_bytes, lower, signature
from fastdyna.experiments.progress import Display

PACKAGES = ("fastdyna", "jax", "jaxlib", "equinox", "optax", "numpy")


def run_experiment(
    config: dict[str, Any],
    *,
    backend: str = "auto",
    display: Display | None = None,
    checkpoints: Path | None = None,
    first_run: int = 0,
) -> Results:
    """Simulate every agent of a resolved config, in the runs from `first_run` on.

    Any number of calls may share one folder of `checkpoints`.
    """
    display = display or Display(quiet=True)
    env = fastdyna.make_env(**config["env"])
    agents = {label: fastdyna.make_agent(**table) for label, table in config["agents"].items()}

    programs = _compile_all(env, agents, config, backend, display)
    threads = {label: _threads(label, program, config) for label, program in programs.items()}
    results = {}
    for label, agent in agents.items():
        program = programs[label]
        if program.layout.fallback:
            display.note(f"{label} runs on the scan back end: {program.layout.fallback}")
        with display.bar(label, config["runs"], "runs") as advance:
            results[label] = _run_agent(
                program, env, agent, config, first_run, threads[label], advance
            )
        display.note(_describe(label, results[label]))
    return Results(config, results, list(getattr(env, "layout", ())), _provenance())


def score_experiment(config: dict[str, Any], **options: Any) -> dict[str, Scores]:
    """Like `run_experiment`, with the same arguments, but keeps only each run's scores."""
    return {
        label: Scores(
            agent.scores(config["eval_episodes"]),
            agent.failed,
            agent.steps,
            None if agent.cumulative_reward is None else agent.cumulative_reward[:, -1],
            agent.backend,
            agent.compile_seconds,
            agent.run_seconds,
        )
        for label, agent in run_experiment(config, **options).agents.items()
    }


def _compile_all(
    env: PyTree, agents: dict[str, PyTree], config: dict[str, Any], backend: str, display: Display
) -> dict[str, Program]:
    """Each agent's program. Only the first to use a program is charged for compiling it."""
    start = time.perf_counter()
    first_user: dict[Hashable, str] = {}
    owners = {label: first_user.setdefault(signature(agents[label]), label) for label in agents}
    # Learned models compile longest: started first, they leave no core idle at the end.
    queue = sorted(first_user.values(), key=lambda label: "zeta" not in config["agents"][label])

    compiling: dict[str, Future[Program]] = {}
    with (
        display.bar("compiling", len(queue), "programs") as advance,
        ThreadPoolExecutor(machine.cores()) as pool,
    ):
        for label in queue:
            lowered = lower(
                env,
                agents[label],
                runs=config["runs"],
                episodes=config.get("episodes"),
                steps=config.get("steps"),
                backend=backend,
            )
            compiling[label] = pool.submit(lowered.compile)
            compiling[label].add_done_callback(lambda _: advance(1))
    programs = {label: future.result() for label, future in compiling.items()}
    display.note(f"compiled in {time.perf_counter() - start:.1f} s")
    return {
        label: programs[label] if label == owner else replace(programs[owner], compile_seconds=0.0)
        for label, owner in owners.items()
    }


def _threads(label: str, program: Program, config: dict[str, Any]) -> int:
    """How many batches to run at once: one for each core, as far as memory allows."""
    needed, available = program.memory_bytes, device_memory_bytes()
    if needed > available:
        remedy = "runs or " if program.width > 1 else ""
        raise InputError(
            f"{label} needs {machine.gigabytes(needed)} and the device has"
            f" {machine.gigabytes(available)}; lower {remedy}the agent's sizes, such as capacity"
        )
    fitting = max(1, available // (2 * needed + 1))
    return min(machine.cores(), config["runs"] // program.width, fitting)


def _run_agent(
    program: Program,
    env: PyTree,
    agent: PyTree,
    config: dict[str, Any],
    offset: int,
    threads: int,
    advance: Callable[[int], None],
) -> AgentResults:
    runs, shape = config["runs"], (config["runs"], config.get("episodes") or config["steps"])
    arrays: dict[str, Any] = {
        "returns": np.empty(shape, program.layout.returns.dtype),
        "lengths": np.empty(shape, program.layout.lengths.dtype),
        "errors": np.empty(shape, program.layout.errors.dtype),
        "steps": np.empty(runs, np.int64),
        "failed": np.empty(runs, bool),
    }
    if "steps" in config:
        arrays["cumulative_reward"] = np.empty(shape, np.float32)
    samples = None

    def run_batch(first_run: int) -> None:
        nonlocal samples
        batch = program(env, agent, config["seed"], offset + first_run)
        for name, array in arrays.items():
            array[first_run : first_run + program.width] = getattr(batch, name)
        if first_run == 0 and batch.samples is not None:
            samples = Samples(*map(np.asarray, batch.samples))
        advance(program.width)

    start = time.perf_counter()
    _for_each(run_batch, range(0, runs, program.width), threads)
    if "steps" in config:
        kept = max(1, np.count_nonzero(arrays["lengths"], axis=1).max())
        arrays |= {name: arrays[name][:, :kept] for name in ("returns", "lengths", "errors")}
    return AgentResults(
        **arrays,
        samples=samples,
        backend=program.layout.backend,
        compile_seconds=program.compile_seconds,
        run_seconds=time.perf_counter() - start,
    )


def _for_each(task: Callable[[int], None], items: range, threads: int) -> None:
    """Like `Executor.map`, which would hold a future for each of up to a million runs."""
    waiting = iter(items)

    def work() -> None:
        for item in waiting:
            task(item)

    with ThreadPoolExecutor(threads) as pool:
        try:
            for worker in as_completed([pool.submit(work) for _ in range(threads)]):
                worker.result()
        finally:
            deque(waiting, maxlen=0)  # after an error or Ctrl-C, start nothing more


def _describe(label: str, results: AgentResults) -> str:
    steps, seconds = sum(results.steps.tolist()), results.run_seconds
    failed = int(results.failed.sum())
    return (
        f"{label}: {steps:,} steps in {seconds:.2f} s"
        f" ({steps / seconds / 1e6:.2f} M steps/s, {results.backend})"
        + (f", {failed} of {len(results.failed)} runs failed" if failed else "")
    )


def _provenance() -> dict[str, Any]:
    versions = {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}
    kind = jax.local_devices()[0].device_kind
    device = f"cpu ({platform.machine()}, {machine.cores()} cores)" if kind == "cpu" else kind
    return {"versions": versions, "device": device}
