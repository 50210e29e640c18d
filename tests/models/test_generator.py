import jax
import numpy as np
import pytest
from scipy import stats

from fastdyna.models.generator import Generator, plan


def test_weights_and_biases_start_uniform_within_one_over_root_fan_in():
    keys = jax.random.split(jax.random.key(0), 200)
    generators = jax.jit(jax.vmap(lambda key: Generator(8, 4, 4, 16, key)))(keys)
    assert generators.hidden.weight.shape == (200, 16, 4)
    assert generators.output.weight.shape == (200, 8 + 4 + 1 + 8, 16)
    for layer, bound in [(generators.hidden, 1 / 2), (generators.output, 1 / 4)]:
        for values in (layer.weight, layer.bias):
            assert stats.kstest(np.ravel(values), "uniform", (-bound, 2 * bound)).pvalue > 1e-4


@pytest.mark.parametrize("updates", [0, 5, 9])
def test_planning_is_sequential_q_learning_on_generated_experience(generator64, thesis, updates):
    rng = np.random.default_rng(0)
    theta, noise = rng.random((8, 4)), rng.normal(size=(4, updates))
    expected = thesis.plan(generator64, theta.T, noise, 0.3, 0.8).T
    np.testing.assert_allclose(jax.jit(plan)(generator64, theta, noise, 0.3, 0.8), expected)
