"""Dynamics as networks trained from the buffer: one, or a bootstrap ensemble."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from fastdyna.arrays import as_real, read
from fastdyna.dynamics.base import Dynamics
from fastdyna.dynamics.network import Network, Prediction
from fastdyna.errors import InputError
from fastdyna.models.base import Context
from fastdyna.models.replay import Log
from fastdyna.randomness import (
    Words,
    below,
    in_proportion,
    normal,
    poisson,
    random_words,
    seed_from,
    words_at,
)
from fastdyna.transition import Transition, is_index


class Networks(NamedTuple):
    members: Network
    """With a leading axis for the members."""
    optimiser: optax.OptState
    source: Any
    """What else training needs."""


class Neural(Dynamics):
    """One Adam update after every `update_every` steps. Each member resamples the buffer."""

    members: int = eqx.field(static=True, default=1)
    hidden_size: int = eqx.field(static=True, default=32)
    learning_rate: Array = eqx.field(converter=as_real, default=3e-3)
    batch_size: int = eqx.field(static=True, default=32)
    update_every: int = eqx.field(static=True, default=32)

    @property
    def period(self) -> int:
        return self.update_every

    @property
    def optimiser(self) -> optax.GradientTransformation:
        return optax.adam(self.learning_rate)

    def words(self, env: Any) -> int:
        return 1 if is_index(env.blank_transition().state) else 1 + env.num_features

    def init(self, context: Context, key: PRNGKeyArray) -> Networks:
        keys = jax.random.split(key, self.members + 1)
        members = jax.vmap(lambda key: Network(context.env, self.hidden_size, key))(keys[1:])
        return Networks(members, self.optimiser.init(members), jax.vmap(seed_from)(keys[1:]))

    def learn(self, belief: Networks, context: Context, log: Log, key: PRNGKeyArray) -> Networks:
        slots, batch = self.batch(context, log, key)

        def loss(network: Network, seed: Array) -> Array:
            # A slot's weight is fixed, so that each member keeps to its own resample.
            times = poisson(words_at(seed, slots, 1)[0]) if self.members > 1 else 1
            return (times * jax.vmap(network.loss)(batch)).mean()

        gradient = jax.vmap(jax.grad(loss))(belief.members, belief.source)
        members, optimiser = self.descend(belief.members, gradient, belief.optimiser)
        return Networks(members, optimiser, belief.source)

    def batch(self, context: Context, log: Log, key: PRNGKeyArray) -> tuple[Array, Transition]:
        slots = below(random_words(key, (self.batch_size,)), log.size)
        return slots, jax.vmap(lambda slot: log.at(context.env, slot))(slots)

    def descend(self, weights: Any, gradient: Any, optimiser: optax.OptState) -> tuple[Any, Any]:
        # A caller's `grad` stops here, since Adam's root has no derivative at 0.
        updates, optimiser = self.optimiser.update(lax.stop_gradient(gradient), optimiser)
        return eqx.apply_updates(weights, updates), optimiser

    def imagine(
        self,
        belief: Networks,
        context: Context,
        state: Array,
        action: Array,
        member: ArrayLike,
        words: Words,
    ) -> Transition:
        network = jax.tree.map(lambda x: read(x, member), belief.members)
        logits, mean, log_variance = network(state, action)
        kind = in_proportion(jnp.exp(logits - logits.max()), words[0])
        following = kind
        if not is_index(state):
            following = state + mean[1:] + jnp.exp(log_variance[1:] / 2) * normal(words[1:])
        return Transition(state, action, mean[0], following, terminal=kind == len(logits) - 1)

    def outcomes(
        self, belief: Networks, context: Context, state: Array, action: Array
    ) -> tuple[Array, Transition]:
        if not is_index(state):
            raise InputError("outcomes can be listed only where states are indices")
        logits, mean, _ = _predictions(belief, state, action)
        last, reward = logits.shape[1] - 1, mean[:, 0].mean()
        outcomes = jax.vmap(lambda kind: Transition(state, action, reward, kind, kind == last))
        return jax.nn.softmax(logits).mean(0), outcomes(jnp.arange(last + 1, dtype=jnp.int32))

    def moments(
        self, belief: Networks, context: Context, state: Array, action: Array
    ) -> tuple[Array, Array]:
        logits, mean, log_variance = _predictions(belief, state, action)
        chances = jax.nn.softmax(logits)
        variances = chances * (1 - chances), jnp.exp(log_variance)
        return jnp.hstack([chances, mean]), jnp.hstack(variances)


def _predictions(belief: Networks, state: Array, action: Array) -> Prediction:
    return jax.vmap(lambda network: network(state, action))(belief.members)
