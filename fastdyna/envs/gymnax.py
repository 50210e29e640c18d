"""A discrete-action gymnax environment as one of ours."""

import functools
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray

from fastdyna.arrays import as_real
from fastdyna.envs.base import MAX_STEPS, Environment
from fastdyna.errors import InputError
from fastdyna.randomness import Words
from fastdyna.transition import Transition


class Scene(NamedTuple):
    state: Any
    """gymnax's own."""
    observation: Array


class Gymnax(Environment):
    """`env` is a gymnax name or environment. `changes` replace fields of its `params`.

    A discrete observation is one-hot, and any other is flattened into the features. The time
    limit cuts an episode and is not terminal.
    """

    env: Any = eqx.field(static=True)
    params: Any
    discount: Array
    num_features: int = eqx.field(static=True)
    num_actions: int = eqx.field(static=True)
    one_hot: bool = eqx.field(static=True)

    def __init__(
        self, env: Any, params: Any = None, *, discount: ArrayLike = 0.99, **changes: Any
    ) -> None:
        self.env = _make(env) if isinstance(env, str) else env
        params = (self.env.default_params if params is None else params).replace(**changes)
        actions = self.env.action_space(params)
        if not hasattr(actions, "n"):
            raise ValueError(f"{self.env.name} has continuous actions, and Q-learning needs a few")
        if not isinstance(discount, jax.core.Tracer) and not 0 <= discount <= 1:  # type: ignore
            raise ValueError(f"discount must be from 0 to 1, not {discount}")
        # As arrays they are traced, so a new value compiles nothing.
        self.params, self.discount = jax.tree.map(jnp.asarray, params), as_real(discount)
        self.num_actions, observations = int(actions.n), self.env.observation_space(params)
        self.one_hot = hasattr(observations, "n")
        first = jax.eval_shape(lambda: self.init(jnp.zeros(self.reset_words, jnp.uint32)))
        self.num_features = int(observations.n) if self.one_hot else first.observation.size

    @property  # type: ignore[misc]
    def max_steps(self) -> Array:  # type: ignore[override]
        return self.params.max_steps_in_episode

    @property
    def max_cuts(self) -> int:
        """Reaching the time limit is no failure here, and may be the aim."""
        return MAX_STEPS

    @property
    def step_words(self) -> int:
        return 2

    @property
    def reset_words(self) -> int:
        return 2

    def init(self, words: Words) -> Scene:
        observation, state = self.env.reset_env(_key(words), self.params)
        return Scene(state, self._features(observation))

    def observe(self, world: Scene) -> Array:
        return world.observation

    def step(self, world: Scene, action: Int[Array, ""], words: Words) -> tuple[Scene, Transition]:
        # Unlike gymnax's `step`, this neither resets nor applies the time limit.
        observation, state, reward, terminal, _ = self.env.step_env(
            _key(words), world.state, action, self.params
        )
        after = Scene(state, self._features(observation))
        reward, terminal = jnp.reshape(reward, ()), jnp.reshape(terminal, ()).astype(bool)
        return after, Transition(world.observation, action, reward, after.observation, terminal)

    def _features(self, observation: Any) -> Array:
        if self.one_hot:
            return jnp.reshape(observation, ()).astype(jnp.int32)
        parts = jax.tree.leaves(observation)
        return jnp.concatenate([jnp.ravel(x).astype(jnp.float32) for x in parts])


@functools.cache
def _make(name: str) -> Any:
    """One object for each name, since a new one would compile anew."""
    try:
        import gymnax
    except ImportError as error:
        raise InputError("Gymnax needs the gymnax extra: pip install gymnax") from error
    return gymnax.make(name)[0]


def _key(words: Words) -> PRNGKeyArray:
    return jax.random.wrap_key_data(words, impl="threefry2x32")
