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


@pytest.mark.parametrize(("discount", "share"), [("zero", 0), ("full", 1), ("learned", 0.75)])
def test_a_summary_feeds_the_units_and_the_discount_is_a_share_of_the_real_one(discount, share):
    frame = jax.eval_shape(
        lambda key: Generator(1, 1, 1, 1, key, summary_size=2, discount=discount), jax.random.key(0)
    )
    # The one unit is 1 + 2 + 3, and (s, a, r, s′, logit) is (1, 1, the unit, 2, log 3).
    size = len(frame.output.bias)
    weight, bias = np.array([[0], [0], [1.0], [0], [0]]), np.array([1, 1, 0, 2, np.log(3)])
    leaves = [
        np.ones((1, 1)),
        np.zeros(1),
        weight[:size],
        bias[:size],
        np.ones((1, 2)),
        np.zeros(1),
    ]
    generator = jax.tree.unflatten(jax.tree.structure(frame), leaves)
    theta, noise = np.full((1, 1), 4.0), np.ones((1, 1))
    planned = jax.jit(plan)(generator, theta, noise, 1.0, 0.5, np.array([2.0, 3.0]))
    assert planned.item() == pytest.approx(6 + share * 0.5 * 2 * 4)
    with pytest.raises(ValueError, match="a summary of 2 entries, not of 0"):
        plan(generator, theta, noise, 1.0, 0.5)


def test_an_unknown_discount_is_refused():
    with pytest.raises(ValueError, match="did you mean 'learned'"):
        Generator(8, 4, 4, 16, jax.random.key(0), discount="learnt")
