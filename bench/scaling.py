"""How a tabular agent's time per step and its state grow from the T-maze to a large map."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import jax

import fastdyna
from fastdyna.envs.gridworld import GridWorld
from fastdyna.settings import AGENTS

TABULAR = [kind for kind in AGENTS if not kind.startswith("synthdyna")]


def open_room(side: int) -> GridWorld:
    """A square with the start and the goal in opposite corners, and the T-maze's slip."""
    cells = "S" + "." * (side * side - 2) + "G"
    rows = (cells[i : i + side] for i in range(0, len(cells), side))
    return GridWorld("\n".join(rows), slip=0.15)


def measure(env: GridWorld, kind: str, runs: int, steps: int) -> dict[str, Any]:
    """The best of three timings, and the bytes that one run carries."""
    agent, keys = fastdyna.make_agent(kind), jax.random.split(jax.random.key(0), runs)
    # A busy machine stretches the wall time of a CPU's work, and hardly its processor time.
    clock = time.process_time if jax.default_backend() == "cpu" else time.perf_counter
    seconds = []
    for _ in range(4):
        start = clock()
        result = fastdyna.simulate(env, agent, keys, steps=steps, record=fastdyna.Last(1))
        jax.block_until_ready(result)
        seconds.append(clock() - start)
    return {
        "states": env.num_features,
        "nanoseconds": 1e9 * min(seconds[1:]) / result.total_steps,
        "bytes": sum(x.nbytes for x in jax.tree.leaves(result.state)) // runs,
        "backend": result.backend,
    }


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.scaling", description=__doc__)
    parser.add_argument("--agents", type=lambda text: text.split(","), default=TABULAR)
    parser.add_argument("--side", type=int, default=30, help="of the large map")
    parser.add_argument("--runs", type=int, default=4)
    parser.add_argument("--steps", type=int, default=300_000, help="of each run")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    options = parser.parse_args(argv)
    mazes = fastdyna.TMaze(), open_room(options.side)
    print(f"{mazes[1].num_features / mazes[0].num_features:.0f}× the states")
    figures = {}
    for kind in options.agents:
        small, large = (measure(env, kind, options.runs, options.steps) for env in mazes)
        figures[kind] = {"tmaze": small, "large": large}
        growth = (
            f"{small[key]:7.0f} → {large[key]:7.0f} {unit} ({large[key] / small[key]:5.1f}×)"
            for key, unit in (("nanoseconds", "ns a step"), ("bytes", "bytes a run"))
        )
        print(f"{kind:22}", *growth, large["backend"], flush=True)
    if options.json:
        options.json.write_text(json.dumps(figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
