import threading

import jax
import numpy as np
import pytest

import fastdyna
from fastdyna.errors import InputError
from fastdyna.experiments import machine, programs
from fastdyna.experiments.config import resolve
from fastdyna.experiments.progress import Display
from fastdyna.experiments.runner import run_experiment

RUNS, EPISODES, SEED = 4, 40, 2**32 - 1


def config(**agents):
    return resolve(
        {"runs": RUNS, "episodes": EPISODES, "seed": SEED, "env": {"slip": 0.3}, "agents": agents}
    )


@pytest.fixture(scope="module")
def results():
    return run_experiment(
        config(null_model={}, oracle={}, restless={"kind": "oracle", "epsilon": 0.5})
    )


def test_python_reproduces_the_runs_of_an_experiment(results):
    keys = jax.vmap(lambda run: jax.random.fold_in(jax.random.key(SEED), run))(np.arange(RUNS))
    env, agent = fastdyna.make_env("tmaze", slip=0.3), fastdyna.make_agent("oracle", epsilon=0.5)
    expected = fastdyna.simulate(env, agent, keys, episodes=EPISODES)
    for name in ("returns", "lengths", "errors", "steps", "failed"):
        actual = getattr(results.agents["restless"], name)
        np.testing.assert_allclose(actual, getattr(expected, name), atol=1e-6, err_msg=name)


def test_agents_that_differ_in_traced_values_share_a_compilation(results):
    compiled = {label: agent.compile_seconds > 0 for label, agent in results.agents.items()}
    assert compiled == {"null_model": True, "oracle": True, "restless": False}


def test_only_an_agent_that_plans_has_samples(results):
    assert results.agents["null_model"].samples is None
    shapes = [array.shape for array in results.agents["oracle"].samples]
    assert shapes == [(12, 8), (12, 4), (12,), (12, 8)]


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="a GPU takes all runs at once")
def test_one_agent_runs_on_every_core_at_once(results, monkeypatch):
    all_cores_busy, call = threading.Barrier(RUNS, timeout=10), programs.Program.__call__

    def call_together(*arguments):
        all_cores_busy.wait()
        return call(*arguments)

    monkeypatch.setattr(machine, "cores", lambda: RUNS)
    monkeypatch.setattr(programs.Program, "__call__", call_together)
    again = run_experiment(config(null_model={})).agents["null_model"]
    np.testing.assert_array_equal(again.lengths, results.agents["null_model"].lengths)


def test_a_fallback_to_scan_is_explained_and_takes_all_runs_at_once(monkeypatch, capsys):
    simulate, widths = fastdyna.simulate, []

    def simulate_unfusable(env, agent, keys, *, episodes, backend):
        widths.append(len(keys))
        result = simulate(env, agent, keys, episodes=episodes, backend="scan")
        object.__setattr__(result, "fallback", "the step sorts")
        return result

    monkeypatch.setattr(fastdyna, "simulate", simulate_unfusable)
    unseen = config(null_model={}) | {"episodes": EPISODES + 1}  # so that it is traced afresh
    results = run_experiment(unseen, display=Display())
    assert results.agents["null_model"].backend == "scan"
    assert widths[-1] == RUNS
    assert "null_model runs on the scan back end: the step sorts" in capsys.readouterr().err


def test_a_back_end_that_cannot_be_had_is_bad_input(monkeypatch):
    def refuse(*_, **__):
        raise fastdyna.Unsupported("the step sorts")

    monkeypatch.setattr(fastdyna, "simulate", refuse)
    with pytest.raises(InputError, match="--backend fused: the step sorts"):
        run_experiment(config(null_model={}), backend="fused")


def test_an_agent_too_large_for_the_device_is_refused(monkeypatch):
    small = config(null_model={})
    monkeypatch.setattr("fastdyna.experiments.runner.device_memory_bytes", lambda: 100)
    with pytest.raises(InputError, match="null_model needs"):
        run_experiment(small)
