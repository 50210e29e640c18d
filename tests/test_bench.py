import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import pytest

from bench import command, plain, throughput, timings
from bench.timings import Timing


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "expected"), [("nopts_stable", 0.0249), ("synthdyna", 0.0247)])
def test_the_baseline_reproduces_the_thesis(agent, expected):
    keys = jax.random.split(jax.random.key(0), 30)
    runs = jax.jit(jax.vmap(lambda key: getattr(plain, agent)(key, 290_000)))(keys)
    assert plain.msre(runs, 30_000, 1200) == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize("agent", ["nopts_stable", "synthdyna"])
def test_the_baseline_follows_a_switch(agent):
    keys = jax.random.split(jax.random.key(0), 2)
    runs = jax.jit(jax.vmap(lambda key: getattr(plain, agent)(key, 14_000)))(keys)
    # The floor is 0.0172, and an agent that keeps to the old arm scores 0.35.
    assert 0.017 < plain.msre(runs, 1200, 600) < 0.035
    assert plain.msre(runs, 2000, 600) is None


@pytest.fixture
def rows_of(monkeypatch, tmp_path):
    """Runs the comparison on made-up timings."""
    seconds = {"nopts_stable": 10, "synthdyna": 40}
    monkeypatch.setattr(throughput, "in_child", lambda function, *args: function(*args))
    monkeypatch.setattr(throughput, "find_spec", lambda name: None)
    monkeypatch.setattr(timings, "baseline", lambda agent, *_: Timing(100, seconds[agent]))
    monkeypatch.setattr(timings, "command", lambda *_: Timing(200, 1))
    monkeypatch.setattr(timings, "simulate", lambda *_: Timing(200, 2))

    def rows(*options):
        assert throughput.main([*options, f"--json={tmp_path / 'rows.json'}"]) == 0
        found = json.loads((tmp_path / "rows.json").read_text())["rows"]
        return [(row["what"], row["agent"], row.get("ratio")) for row in found]

    return rows


def test_each_agent_is_compared_with_its_own_baseline(rows_of, capsys):
    assert rows_of("--agents=oracle,synthdyna") == [
        ("baseline", "nopts_stable", 1),
        ("command", "oracle", 20),
        ("simulate", "oracle", 10),
        ("baseline", "synthdyna", 1),
        ("command", "synthdyna", 80),
        ("simulate", "synthdyna", 40),
        ("gymnax", "FourRooms", None),
    ]
    assert "not installed" in capsys.readouterr().out


def test_recording_only_the_window_skips_the_command(rows_of):
    rows = rows_of("--agents=oracle", "--last", "--runs=2,65536")
    assert [what for what, *_ in rows] == 2 * ["baseline", "simulate", "gymnax"]


def test_the_parent_leaves_the_device_to_its_children():
    # Any use of a device would fail on this platform.
    subprocess.run(
        [sys.executable, "-c", "import bench.throughput, bench.command"],
        env=os.environ | {"JAX_PLATFORMS": "absent"},
        cwd=Path(__file__).parents[1],
        check=True,
    )


def test_the_product_is_timed_on_the_steps_that_it_took():
    # Episodes take at least six steps, and early ones take more.
    timing = timings.simulate("null_model", 2, 10, "scan", last=True)
    assert timing.steps > 2 * 10 * 6
    assert timing.backend == "scan"


def test_a_command_that_fails_is_not_timed(tmp_path):
    with pytest.raises(SystemExit) as stop:
        command.time_command(["--agents=nobody"], tmp_path, tmp_path / "out")
    assert stop.value.code == 2
