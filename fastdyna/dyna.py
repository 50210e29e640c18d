"""The Dyna agent and its step, for one run (Algorithm 1)."""

import functools
import itertools
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from fastdyna.arrays import as_real, read, select, write
from fastdyna.backends.base import Backend
from fastdyna.backends.scan import Scan
from fastdyna.envs.base import Environment, World
from fastdyna.models.base import Context, Memory, Model
from fastdyna.q_learning import Theta, action_values, epsilon_greedy, q_update
from fastdyna.randomness import Seed, Word, keys_at, seed_from, words_at
from fastdyna.transition import Transition

MAX_STEPS = 2**31 - 2**20
"""A run fails here, short of where its counters would overflow."""
_SCAN = Scan()


class Dyna(eqx.Module):
    """ε-greedy Q-learning with step size α, and after each real step, planning with step size β."""

    model: Model
    alpha: ArrayLike = eqx.field(converter=as_real)
    beta: ArrayLike = eqx.field(converter=as_real)
    epsilon: ArrayLike = eqx.field(converter=as_real, default=0.1)
    planning_steps: int = eqx.field(static=True, default=5)

    @property
    def updates_per_step(self) -> int:
        return 1 + self.planning_steps


class Episode(NamedTuple):
    length: Int[Array, ""]
    discounted_return: Float[Array, ""]
    discounting: Float[Array, ""]
    """The weight of the next reward."""


class State(NamedTuple):
    """All that a run needs to go on."""

    seed: Seed
    theta: Theta
    world: World
    memory: Memory
    notes: Any
    prepared: Any
    slot: Int[Array, ""]
    """Steps into the model's present period."""
    episode: Episode
    steps: Int[Array, ""]
    episodes: Int[Array, ""]
    cuts: Int[Array, ""]
    diverged: Bool[Array, ""]
    failed: Bool[Array, ""]


class Event(NamedTuple):
    """What happened in one real step."""

    transition: Transition
    world: World
    """After the step and before any reset."""
    episode: Episode
    ended: Bool[Array, ""]


def init(env: Environment, agent: Dyna, key: PRNGKeyArray, backend: Backend = _SCAN) -> State:
    """A new run. Any offline training happens here."""
    seed, zero, no = seed_from(key), jnp.int32(0), jnp.bool_(False)
    world_key, model_key = keys_at(seed, -1)
    theta = jnp.zeros((env.num_features, env.num_actions), jnp.float32)
    world = env.init(jax.random.bits(world_key, (env.reset_words,), jnp.uint32))
    context, model = Context(env, agent, theta, world, zero, backend), agent.model
    memory, notes, prepared = model.init(context, model_key), None, None
    if model.period:
        note = model.note(memory, context, env.blank_transition())
        notes = jax.tree.map(lambda x: jnp.zeros_like(x, shape=(model.period, *jnp.shape(x))), note)
        prepared = model.prepare(memory, context, keys_at(seed, zero)[1])
    episode = _new_episode()
    return State(
        seed, theta, world, memory, notes, prepared, zero, episode, zero, zero, zero, no, no
    )


def step(env: Environment, agent: Dyna, state: State) -> tuple[State, Event]:
    """One real step with its planning, and the model's learning when that is due."""
    words = words_at(state.seed, state.steps, sum(word_counts(env, agent)))
    state, event = advance(env, agent, state, words, _SCAN)
    if agent.model.period:
        due = state.slot == agent.model.period
        for hook in (learn, prepare):
            state = lax.cond(due, functools.partial(hook, env, agent, _SCAN), lambda s: s, state)
    return state, event


def word_counts(env: Environment, agent: Dyna) -> tuple[int, int, int, int]:
    """The random words that a step takes: to act, to step, to reset and to plan."""
    return 2, env.step_words, env.reset_words, agent.planning_steps * agent.model.words(env)


def advance(
    env: Environment, agent: Dyna, state: State, words: list[Word], backend: Backend
) -> tuple[State, Event]:
    """The part of a step that is fused: act, update, remember and plan."""
    source, model = iter(words), agent.model
    act_words, step_words, reset_words, plan_words = (
        jnp.array(list(itertools.islice(source, n)), jnp.uint32) for n in word_counts(env, agent)
    )
    values = action_values(state.theta, env.observe(state.world))
    action = epsilon_greedy(values, agent.epsilon, act_words)
    world, transition = env.step(state.world, action, step_words)
    theta, error = q_update(state.theta, transition, agent.alpha, env.discount)

    context = Context(env, agent, theta, world, state.steps, backend)
    memory = model.observe(state.memory, context, transition)
    noise = plan_words.reshape(agent.planning_steps, model.words(env))
    if model.period:
        note = model.note(memory, context, transition)
        notes = jax.tree.map(lambda x, new: write(x, new, state.slot), state.notes, note)
        if state.prepared is not None:
            noise = jax.tree.map(lambda x: read(x, state.slot), state.prepared)
        state = state._replace(notes=notes, slot=state.slot + 1)
    theta, memory, planning_error = _plan(memory, context, noise)

    # An entry of θ that is not finite spoils the error of every update that uses it.
    diverged = ~jnp.isfinite(error + planning_error)
    episode = Episode(
        state.episode.length + 1,
        state.episode.discounted_return + state.episode.discounting * transition.reward,
        state.episode.discounting * env.discount,
    )
    cut = (episode.length >= env.max_steps) & jnp.logical_not(transition.terminal)
    ended = cut | transition.terminal
    cuts, steps = state.cuts + cut, state.steps + 1
    state = state._replace(
        theta=theta,
        world=select(ended, env.reset(world, reset_words), world),
        memory=memory,
        episode=select(ended, _new_episode(), episode),
        steps=steps,
        episodes=state.episodes + ended,
        cuts=cuts,
        diverged=diverged,
        failed=diverged | (cuts >= env.max_cuts) | (steps >= MAX_STEPS) | model.has_failed(memory),
    )
    return state, Event(transition, world, episode, ended)


def learn(env: Environment, agent: Dyna, backend: Backend, state: State) -> State:
    """Ends a period of the model's."""
    context = Context(env, agent, state.theta, state.world, state.steps, backend)
    key = keys_at(state.seed, state.steps)[0]
    return state._replace(memory=agent.model.learn(state.memory, context, state.notes, key))


def prepare(env: Environment, agent: Dyna, backend: Backend, state: State) -> State:
    """Starts a period of the model's."""
    context = Context(env, agent, state.theta, state.world, state.steps, backend)
    prepared = agent.model.prepare(state.memory, context, keys_at(state.seed, state.steps)[1])
    return state._replace(prepared=prepared, slot=jnp.int32(0))


def _plan(memory: Memory, context: Context, noise: Any) -> tuple[Theta, Memory, Array]:
    """θ and the memory after a step's planning updates, and the sum of their errors."""
    agent = context.agent

    def update(carry: tuple[Theta, Memory, Array], noise: Any) -> tuple[tuple, None]:
        theta, memory, errors = carry
        memory, transition = agent.model.sample(memory, context._replace(theta=theta), noise)
        theta, error = q_update(theta, transition, agent.beta, context.env.discount)
        return (theta, memory, errors + error.astype(jnp.float32)), None

    start = context.theta, memory, jnp.float32(0)
    if not agent.planning_steps:
        return start
    return lax.scan(update, start, noise, unroll=agent.planning_steps <= 8)[0]


def _new_episode() -> Episode:
    return Episode(jnp.int32(0), jnp.float32(0), jnp.float32(1))
