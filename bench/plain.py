"""The baseline of every speed ratio: two of the thesis's agents as plain `vmap(scan)`.

It shares no code with fastdyna, and draws with `jax.random` and writes with `.at[]` in the loop.
Each agent is a function of one run's key and a number of steps. Never make it slower.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax, random

DISCOUNT, EPSILON, SLIP, SWITCH_EVERY, PLANNING_STEPS = 0.9, 0.1, 0.15, 600, 5
STATES, ACTIONS, SHORTEST_PATH = 8, 4, 6
WINDOW, UPDATE_EVERY, BATCH, CAPACITY = 300, 100, 16, 30_000

# The hallway is 0 to 2 and the corridor 3 to 7, from the north. Its ends, 8 and 9, are terminal.
NEXT_STATE = np.array(
    [  # up, right, down, left
        [0, 1, 0, 0],
        [1, 2, 1, 0],
        [2, 5, 2, 1],
        [8, 3, 4, 3],
        [3, 4, 5, 4],
        [4, 5, 6, 2],
        [5, 6, 7, 6],
        [6, 7, 9, 7],
    ]
)

Network = list[tuple[Array, Array]]


class Run(NamedTuple):
    q: Array
    state: Array
    discounting: Array
    episodes: Array
    returns: Array


def msre(runs: Run, episodes: int, window: int) -> float | None:
    """The mean score of a batch on the last `window` of `episodes`, if all runs got that far."""
    if runs.episodes.min() < episodes:
        return None
    returns = runs.returns[:, episodes - window : episodes]
    return float(jnp.mean((DISCOUNT ** (SHORTEST_PATH - 1) - returns) ** 2))


def nopts_stable(key: Array, steps: int) -> Run:
    step_size = 0.3

    def step(carry: tuple, key: Array) -> tuple[tuple, None]:
        run, log, stored = carry
        act_key, plan_key = random.split(key)
        run, transition = _real_step(run, act_key, step_size)
        state = _unpack(transition)[0]
        # A transition from beside a terminal state is overwritten by the next one.
        log, stored = log.at[stored].set(transition), stored + ((state != 3) & (state != 7))
        replayed = log[random.randint(plan_key, (PLANNING_STEPS,), 0, stored)]
        return (run._replace(q=_replay(run.q, replayed, step_size, unroll=True)), log, stored), None

    start = _new_run(steps), jnp.zeros(steps, jnp.int32), 0
    return lax.scan(step, start, random.split(key, steps))[0][0]


class Examples(NamedTuple):
    """SynthDyna's reservoir. An example is θ and its step, which points into the log."""

    q: Array
    step: Array
    log: Array
    recent_q: Array
    """A ring of the θ whose windows are not yet complete."""


def synthdyna(key: Array, steps: int) -> Run:
    alpha, beta = 0.4, 3e-4
    optimiser = optax.rmsprop(3e-4, decay=0.99, eps_in_sqrt=False)

    def block(carry: tuple, inputs: tuple[Array, Array]) -> tuple[tuple, None]:
        run, examples, network, moments = carry
        key, first = inputs

        def step(carry: tuple[Run, Examples], inputs: tuple[Array, Array]) -> tuple[tuple, None]:
            (run, examples), (key, now) = carry, inputs
            act_key, slot_key, noise_key = random.split(key, 3)
            run, transition = _real_step(run, act_key, alpha)
            examples = _remember(examples, run.q, transition, now, slot_key)
            return (run._replace(q=_plan(run.q, network, noise_key, beta)), examples), None

        steps_key, learn_key = random.split(key)
        inputs = random.split(steps_key, UPDATE_EVERY), first + jnp.arange(UPDATE_EVERY)
        (run, examples), _ = lax.scan(step, (run, examples), inputs)
        held = jnp.clip(first + UPDATE_EVERY - WINDOW, 0, CAPACITY)
        gradient = jax.grad(_meta_loss)(network, examples, held, learn_key)
        updates, moments = optimiser.update(gradient, moments)
        return (run, examples, optax.apply_updates(network, updates), moments), None

    network_key, run_key = random.split(key)
    network = _new_network(network_key)
    examples = Examples(
        q=jnp.zeros((CAPACITY, STATES, ACTIONS)),
        step=jnp.zeros(CAPACITY, jnp.int32),
        log=jnp.zeros(max(steps, WINDOW), jnp.int32),
        recent_q=jnp.zeros((WINDOW, STATES, ACTIONS)),
    )
    firsts = jnp.arange(0, steps, UPDATE_EVERY)
    start = _new_run(steps), examples, network, optimiser.init(network)
    return lax.scan(block, start, (random.split(run_key, len(firsts)), firsts))[0][0]


def _new_run(steps: int) -> Run:
    returns = jnp.zeros(steps // SHORTEST_PATH + 1)
    return Run(jnp.zeros((STATES, ACTIONS)), jnp.int32(0), jnp.float32(1), jnp.int32(0), returns)


def _pack(state: Array, action: Array, reward: Array, next_state: Array) -> Array:
    """One integer for a transition, since one scatter is cheaper than four."""
    return state | action << 3 | reward << 5 | next_state << 6


def _unpack(transition: Array) -> tuple[Array, Array, Array, Array]:
    return transition & 7, transition >> 3 & 3, transition >> 5 & 1, transition >> 6


def _update(q: Array, transition: Array, step_size: float) -> Array:
    state, action, reward, next_state = _unpack(transition)
    future = jnp.where(next_state < STATES, q[next_state % STATES].max(), 0)
    return q.at[state, action].add(step_size * (reward + DISCOUNT * future - q[state, action]))


def _replay(q: Array, transitions: Array, step_size: float, unroll: bool = False) -> Array:
    return lax.scan(lambda q, x: (_update(q, x, step_size), None), q, transitions, unroll=unroll)[0]


def _real_step(run: Run, key: Array, step_size: float) -> tuple[Run, Array]:
    def sometimes_random(action: Array, chance: float, keys: Array) -> Array:
        other = random.randint(keys[0], (), 0, ACTIONS)
        return jnp.where(random.uniform(keys[1]) < chance, other, action)

    keys, values = random.split(key, 5), run.q[run.state]
    greedy = random.categorical(keys[0], jnp.where(values == values.max(), 0.0, -jnp.inf))
    action = sometimes_random(greedy, EPSILON, keys[1:3])
    next_state = jnp.asarray(NEXT_STATE)[run.state, sometimes_random(action, SLIP, keys[3:])]
    goal = STATES + run.episodes // SWITCH_EVERY % 2
    reward, done = (next_state == goal).astype(jnp.int32), next_state >= STATES
    transition = _pack(run.state, action, reward, next_state)
    return Run(
        q=_update(run.q, transition, step_size),
        state=jnp.where(done, 0, next_state),
        discounting=jnp.where(done, 1.0, run.discounting * DISCOUNT),
        episodes=run.episodes + done,
        returns=run.returns.at[run.episodes].set(run.discounting * reward, mode="drop"),
    ), transition


def _new_network(key: Array) -> Network:
    def layer(key: Array, inputs: int, outputs: int) -> tuple[Array, Array]:
        values = random.uniform(key, (inputs + 1, outputs), minval=-1) / inputs**0.5
        return values[1:], values[0]

    first, second = random.split(key)
    return [layer(first, 4, 16), layer(second, 16, 2 * STATES + ACTIONS + 1)]


def _plan(q: Array, network: Network, key: Array, step_size: float) -> Array:
    (hidden, hidden_bias), (output, output_bias) = network
    noise = random.normal(key, (PLANNING_STEPS, len(hidden)))
    for row in jax.nn.relu(noise @ hidden + hidden_bias) @ output + output_bias:
        state, action = row[:STATES], row[STATES : STATES + ACTIONS]
        reward, next_state = row[STATES + ACTIONS], row[-STATES:]
        error = reward + DISCOUNT * (next_state @ q).max() - state @ q @ action
        q += step_size * error * jnp.outer(state, action)
    return q


def _remember(examples: Examples, q: Array, transition: Array, now: Array, key: Array) -> Examples:
    """Logs a step, and offers the example whose window it completes (Vitter's algorithm R)."""
    offered, place = now - WINDOW, now % WINDOW
    slot = jnp.where(offered < CAPACITY, offered, random.randint(key, (), 0, offered + 1))
    slot = jnp.where(offered < 0, CAPACITY, slot)
    return Examples(
        q=examples.q.at[slot].set(examples.recent_q[place], mode="drop"),
        step=examples.step.at[slot].set(offered, mode="drop"),
        log=examples.log.at[now].set(transition),
        recent_q=examples.recent_q.at[place].set(q),
    )


def _meta_loss(network: Network, examples: Examples, held: Array, key: Array) -> Array:
    zeta = 0.03

    def loss(slot: Array, key: Array) -> Array:
        planned = _plan(examples.q[slot], network, key, zeta)
        following = lax.dynamic_slice_in_dim(examples.log, examples.step[slot] + 1, WINDOW)
        return jnp.sum((planned - _replay(lax.stop_gradient(planned), following, zeta)) ** 2)

    slot_key, noise_key = random.split(key)
    slots = random.randint(slot_key, (BATCH,), 0, held)
    return jax.vmap(loss)(slots, random.split(noise_key, BATCH)).mean() * (held > 0)
