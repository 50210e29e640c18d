"""Time a user's copy of a built-in model, and `simulate` inside a caller's `jit` and `vmap`."""

import argparse
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

import fastdyna
from fastdyna import Counts


class UsersNoPts(fastdyna.Model):
    """`nopts_stable`, written as a user would."""

    def init(self, context: fastdyna.Context, key: jax.Array) -> Counts:
        return Counts.empty(context.env.num_codes)

    def observe(
        self, memory: Counts, context: fastdyna.Context, transition: fastdyna.Transition
    ) -> Counts:
        return memory.add(transition.code, ~context.env.is_preterminal(transition.state))

    def sample(self, memory: Counts, context: fastdyna.Context, noise: jax.Array) -> tuple:
        transition = context.env.decode(memory.sample(noise[0]))
        return memory, transition._replace(weight=memory.total > 0)


def contenders(runs: int, episodes: int) -> dict[str, Callable[[], fastdyna.Result]]:
    """Ways to do the same runs. Under `vmap` they are split in two, each with its own α."""
    env, agent = fastdyna.TMaze(), fastdyna.make_agent("nopts_stable")
    copy = fastdyna.Dyna(UsersNoPts(), agent.alpha, agent.beta)
    keys = jax.random.split(jax.random.key(0), runs)
    halves, alphas = keys.reshape(2, -1), jnp.full(2, agent.alpha)

    def traced(keys: jax.Array, alpha: Any) -> fastdyna.Result:
        agent = fastdyna.make_agent("nopts_stable", alpha=alpha)
        return fastdyna.simulate(env, agent, keys, episodes=episodes)

    in_jit, in_vmap = jax.jit(traced), jax.jit(jax.vmap(traced))
    return {
        "built-in": lambda: fastdyna.simulate(env, agent, keys, episodes=episodes),
        "a user's copy": lambda: fastdyna.simulate(env, copy, keys, episodes=episodes),
        "inside jit": lambda: in_jit(keys, agent.alpha),
        "inside jit and vmap": lambda: in_vmap(halves, alphas),
    }


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.embedding", description=__doc__)
    parser.add_argument("--runs", type=int, default=30, help="an even number (default: 30)")
    parser.add_argument("--episodes", type=int, default=30_000, help="default: %(default)s")
    parser.add_argument("--repeats", type=int, default=5, help="the best counts (default: 5)")
    parser.add_argument("--cpu-time", action="store_true", help="for a CPU that is busy")
    options = parser.parse_args(arguments)
    if options.runs % 2 or min(options.runs, options.episodes, options.repeats) < 1:
        parser.error("counts must be positive, and --runs even")
    clock = time.process_time if options.cpu_time else time.perf_counter

    def seconds(call: Callable[[], Any]) -> float:
        start = clock()
        jax.block_until_ready(call())
        return clock() - start

    calls = contenders(options.runs, options.episodes)
    results = {name: jax.block_until_ready(call()) for name, call in calls.items()}
    # In turns, so that a slow spell of the machine falls on all alike.
    rounds = [{name: seconds(call) for name, call in calls.items()} for _ in range(options.repeats)]
    costs = {name: min(x[name] for x in rounds) / results[name].total_steps for name in calls}
    print(f"{'':20} {'back end':>8} {'steps':>12} {'ns a step':>10} {'ratio':>6}")
    for name, cost in costs.items():
        result, ratio = results[name], cost / costs["built-in"]
        what = f"{name:20} {result.backend:>8} {result.total_steps:12,}"
        print(f"{what} {cost * 1e9:10.1f} {ratio:6.2f}")


if __name__ == "__main__":
    main()
