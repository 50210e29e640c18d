"""A look at what a model plans with."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from fastdyna import dyna
from fastdyna.contracts import lent
from fastdyna.envs.base import Environment
from fastdyna.randomness import random_words
from fastdyna.transition import as_vector


def sample_model(
    env: Environment, agent: dyna.Dyna, state: dyna.State, key: PRNGKeyArray, count: int
) -> tuple[Array, ...] | None:
    """`count` draws from one run's model, as dense (s, a, r, s′). None if the agent never plans.

    A draw that the model gives no weight is all zeros, like the null model's.
    """
    if not agent.planning_steps:
        return None
    if jnp.ndim(state.steps):
        raise ValueError("give the state of one run; try jax.tree.map(lambda x: x[0], state)")
    model, context = agent.model, dyna.context_of(env, agent, state)

    def draw(noise: Any) -> tuple[Array, ...]:
        _, transition = model.sample(lent(state.memory), context, noise)
        parts = (
            as_vector(transition.state, env.num_features),
            as_vector(transition.action, env.num_actions),
            jnp.asarray(transition.reward, jnp.float32),
            jnp.where(transition.terminal, 0, as_vector(transition.next_state, env.num_features)),
        )
        return tuple(jnp.where(transition.weight == 0, 0, part) for part in parts)

    if state.prepared is None:
        return jax.vmap(draw)(random_words(key, (count, model.words(env))))
    periods = -(-count // ((model.period or 1) * agent.planning_steps))
    prepared = jax.vmap(lambda key: model.prepare(state.memory, context, key))(
        jax.random.split(key, periods)
    )
    return jax.vmap(draw)(jax.tree.map(lambda x: x.reshape(-1, *x.shape[3:])[:count], prepared))
