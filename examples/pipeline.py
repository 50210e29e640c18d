"""fastdyna inside a larger program: a random search for α that is one `jit`, over all devices."""

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, PartitionSpec

import fastdyna

mesh = Mesh(jax.devices(), ("candidates",))
each, shared = PartitionSpec("candidates"), PartitionSpec()


def error(alpha, keys):
    env = fastdyna.TMaze(switch_every=100)
    agent = fastdyna.make_agent("nopts_stable", alpha=alpha)
    return fastdyna.simulate(env, agent, keys, episodes=600).errors[:, -200:].mean()


errors = jax.shard_map(
    jax.vmap(error, in_axes=(0, None)), mesh=mesh, in_specs=(each, shared), out_specs=each
)


def generation(alpha, key):
    """Tries step sizes around `alpha` on the same runs, and keeps the best."""
    search_key, run_key = jax.random.split(key)
    factors = jnp.exp(jax.random.normal(search_key, (8 * mesh.size,)))
    candidates = jnp.minimum(alpha * factors, 1)
    scores = errors(candidates, jax.random.split(run_key, 10))
    best = candidates[scores.argmin()]
    return best, (best, scores.min())


@jax.jit
def search(key):
    return jax.lax.scan(generation, jnp.float32(0.05), jax.random.split(key, 6))[1]


alphas, scores = search(jax.random.key(0))
for alpha, score in zip(alphas, scores, strict=True):
    print(f"α {alpha:.3f}: error {score:.4f}")
