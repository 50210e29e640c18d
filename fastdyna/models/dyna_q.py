"""Dyna-Q: replays the last outcome of an action that was tried (Sutton and Barto, section 8.2)."""

import itertools

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from fastdyna.arrays import read
from fastdyna.models.base import Context, Model
from fastdyna.outcomes import Outcomes
from fastdyna.randomness import Words, below
from fastdyna.transition import Transition


class DynaQ(Model):
    """Picks a visited state uniformly, then an action tried there."""

    def init(self, context: Context, key: PRNGKeyArray) -> Outcomes:
        return Outcomes.empty(context.env)

    def observe(self, memory: Outcomes, context: Context, transition: Transition) -> Outcomes:
        return memory.add(context.env, transition)

    def sample(
        self, memory: Outcomes, context: Context, noise: Words
    ) -> tuple[Outcomes, Transition]:
        state, word = memory.draw_state(noise[0])
        *earlier, total = itertools.accumulate(read(memory.tried, state).astype(jnp.int32))
        rank = below(word, total)
        action = sum(((count <= rank).astype(jnp.int32) for count in earlier), jnp.int32(0))
        transition = memory.recall(context.env, state, action)
        return memory, transition._replace(weight=(total > 0).astype(jnp.float32))
