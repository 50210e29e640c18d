"""Optimal action values from known dynamics."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from fastdyna.envs.base import FiniteEnvironment


def value_iteration(
    env: FiniteEnvironment, max_sweeps: int = 100_000
) -> Float[Array, "regimes states actions"]:
    """θ_true for each regime, to float32's precision."""
    probabilities = env.probabilities()
    codes = jnp.arange(env.num_codes, dtype=jnp.int32)
    outcomes = jax.vmap(env.decode)(codes)
    reward, next_state, terminal = (
        jnp.asarray(x).reshape(probabilities.shape[1:])
        for x in (outcomes.reward, outcomes.next_state, outcomes.terminal)
    )

    def sweep(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        theta, _, sweeps = carry
        future = jnp.take(theta.max(axis=-1), next_state, axis=1, mode="clip")
        target = reward + jnp.where(terminal, 0, env.discount * future)
        improved = (probabilities * target).sum(axis=-1)
        # Relative, since the values far from a goal are tiny.
        moving = (jnp.abs(improved - theta) > 2e-7 * jnp.abs(improved)).any()
        return improved, moving, sweeps + 1

    start = jnp.zeros_like(probabilities[..., 0]), jnp.bool_(True), jnp.int32(0)
    return lax.while_loop(lambda carry: carry[1] & (carry[2] < max_sweeps), sweep, start)[0]
