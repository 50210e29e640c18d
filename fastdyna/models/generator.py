"""The network that turns noise into experience, and what both learned models do with it."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from fastdyna.arrays import as_real
from fastdyna.models.base import Context, Model
from fastdyna.q_learning import Theta, q_update
from fastdyna.randomness import normal, random_words, uniform
from fastdyna.transition import Transition

Noise = Float[Array, "noise updates *batch"]


class Layer(eqx.Module):
    """An affine map of the first axis. Other axes are a batch, as in `q_update`."""

    weight: Float[Array, "outputs inputs"]
    bias: Float[Array, " outputs"]

    def __init__(self, inputs: int, outputs: int, key: PRNGKeyArray) -> None:
        values = (2 * uniform(random_words(key, (outputs, inputs + 1))) - 1) * inputs**-0.5
        self.weight, self.bias = values[:, 1:], values[:, 0]

    def __call__(self, x: Float[Array, "inputs *batch"]) -> Float[Array, "outputs *batch"]:
        y = jnp.matmul(self.weight, x.reshape(len(x), -1), precision="highest")
        return (y + self.bias[:, None]).reshape(len(y), *x.shape[1:])


class Generator(eqx.Module):
    """Two layers with ReLU units between. The linear outputs are (s, a, r, s′)."""

    hidden: Layer
    output: Layer
    features: int = eqx.field(static=True)

    def __init__(
        self, features: int, actions: int, noise_size: int, hidden_size: int, key: PRNGKeyArray
    ) -> None:
        first, second = jax.random.split(key)
        self.hidden = Layer(noise_size, hidden_size, first)
        self.output = Layer(hidden_size, 2 * features + actions + 1, second)
        self.features = features

    def noise(self, key: PRNGKeyArray, *batch: int) -> Float[Array, "noise *batch"]:
        shape = (self.hidden.weight.shape[1], *batch)
        # Drawn flat, which a CPU vectorises best.
        return normal(random_words(key, (math.prod(shape),))).reshape(shape)

    def __call__(self, noise: Float[Array, "noise *batch"]) -> Float[Array, "outputs *batch"]:
        return self.output(jax.nn.relu(self.hidden(noise)))

    def transition(self, outputs: Float[Array, "outputs *batch"]) -> Transition:
        n = self.features
        return Transition(outputs[:n], outputs[n : -n - 1], outputs[-n - 1], outputs[-n:])


def plan(
    generator: Generator, theta: Theta, noise: Noise, step_size: ArrayLike, discount: ArrayLike
) -> Theta:
    """θ after one planning update for each noise vector (Algorithm 2, lines 2 to 5)."""

    def update(theta: Theta, outputs: Array) -> tuple[Theta, None]:
        return q_update(theta, generator.transition(outputs), step_size, discount)[0], None

    return lax.scan(update, theta, generator(noise).swapaxes(0, 1), unroll=noise.shape[1] <= 8)[0]


class GeneratorModel(Model):
    """A model that plans with a generator, which its memory holds as `generator`."""

    zeta: Array = eqx.field(converter=as_real)
    learning_rate: Array = eqx.field(converter=as_real)
    batch_size: int = eqx.field(static=True)
    noise_size: int = eqx.field(static=True)
    hidden_size: int = eqx.field(static=True)
    capacity: int = eqx.field(static=True)

    def new_generator(self, context: Context, key: PRNGKeyArray) -> Generator:
        features, actions = context.theta.shape
        return Generator(features, actions, self.noise_size, self.hidden_size, key)

    def words(self, env: Any) -> int:
        return 0

    def prepare(self, memory: Any, context: Context, key: PRNGKeyArray) -> Array:
        noise = memory.generator.noise(key, self.period, context.agent.planning_steps)
        return jnp.moveaxis(memory.generator(noise), 0, -1)

    def sample(self, memory: Any, context: Context, noise: Array) -> tuple[Any, Transition]:
        return memory, memory.generator.transition(noise)
