import jax
import numpy as np
import pytest

from fastdyna.models.generator import Generator


class Thesis:
    """The thesis's algorithms in plain NumPy, with θ as [actions, features] as it has them."""

    @staticmethod
    def generate(generator, noise):
        first, second = jax.tree.map(np.asarray, (generator.hidden, generator.output))
        outputs = second.weight @ np.maximum(first.weight @ noise + first.bias, 0) + second.bias
        return outputs[:8], outputs[8:12], outputs[12], outputs[13:]

    @staticmethod
    def update(theta, experience, step_size, discount):
        for s, a, r, next_s in experience:
            delta = r + discount * np.max(theta @ next_s) - (theta @ s) @ a
            theta = theta + step_size * delta * np.outer(a, s)
        return theta

    def plan(self, generator, theta, noise, step_size, discount):
        experience = [self.generate(generator, vector) for vector in noise.T]
        return self.update(theta, experience, step_size, discount)


@pytest.fixture
def thesis():
    return Thesis()


@pytest.fixture
def generator64():
    """A new generator in float64, with that precision enabled for the test."""
    generator = jax.jit(lambda key: Generator(8, 4, 4, 16, key))(jax.random.key(0))
    with jax.enable_x64():
        yield jax.tree.map(lambda x: np.asarray(x, np.float64), generator)


@pytest.fixture
def finite_differences():
    """The gradient of a function of a pytree of NumPy arrays, as one flat vector."""

    def gradient(function, tree):
        slopes = []
        for leaf in jax.tree.leaves(tree):
            for index in np.ndindex(leaf.shape):
                value, ends = leaf[index], []
                for shift in (1e-6, -1e-6):
                    leaf[index] = value + shift
                    ends.append(function(tree))
                leaf[index] = value
                slopes.append((ends[0] - ends[1]) / 2e-6)
        return np.array(slopes)

    return gradient
