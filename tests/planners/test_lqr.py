import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.linalg import solve_discrete_are

from fastdyna.planners.lqr import lqr

ONE = np.ones((1, 1))
solve = jax.jit(lqr, static_argnames="horizon")


def test_the_simplest_system_costs_the_golden_ratio():
    gain, cost = solve(ONE, ONE, ONE, ONE)
    np.testing.assert_allclose([gain.item(), cost.item()], (5**0.5 + np.array([-1, 1])) / 2, 1e-6)


@pytest.mark.parametrize("discount", [1.0, 0.9])
@pytest.mark.parametrize("seed", range(3))
def test_an_unstable_system_agrees_with_scipy(seed, discount):
    random = np.random.default_rng(seed)
    a, b, c = random.normal(size=(3, 3)), random.normal(size=(3, 2)), random.normal(size=(3, 3))
    a, q, r = 1.3 * a / abs(np.linalg.eigvals(a)).max(), c @ c.T, np.diag([1.0, 3.0])
    exact = solve_discrete_are(discount**0.5 * a, discount**0.5 * b, q, r)
    exact_gain = discount * np.linalg.solve(r + discount * b.T @ exact @ b, b.T @ exact @ a)
    gain, cost = solve(a, b, q, r, discount=discount)
    np.testing.assert_allclose(cost, exact, atol=1e-4 * exact.max())
    np.testing.assert_allclose(gain, exact_gain, atol=1e-4 * abs(exact_gain).max())


def test_a_slow_system_converges():
    exact = solve_discrete_are(ONE, 1e-3 * ONE, ONE, ONE)
    np.testing.assert_allclose(solve(ONE, 1e-3 * ONE, ONE, ONE).cost, exact, 1e-3)


def test_a_horizon_gives_ratios_of_fibonacci_numbers():
    gain, cost = solve(ONE, ONE, ONE, ONE, horizon=3, final=ONE)
    np.testing.assert_allclose(gain.ravel(), [8 / 13, 3 / 5, 1 / 2], 1e-6)
    np.testing.assert_allclose(cost.ravel(), [21 / 13, 8 / 5, 3 / 2], 1e-6)


@pytest.mark.parametrize("a", [1.0, 2.0])
def test_an_endless_cost_is_not_a_number(a):
    assert all(np.isnan(x).all() for x in solve(a * ONE, 0 * ONE, ONE, ONE))


def test_the_cost_has_its_gradient():
    # P = (q + √(q² + 4q)) / 2
    slope = jax.jit(jax.grad(lambda q: lqr(ONE, ONE, q * ONE, ONE).cost[0, 0]))(1.0)
    assert slope == pytest.approx((1 + 3 / 5**0.5) / 2, rel=1e-5)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match=r"r must be \(1, 1\)"):
        lqr(jnp.eye(2), jnp.ones((2, 1)), jnp.eye(2), jnp.eye(2))
    with pytest.raises(ValueError, match="b must have the shape"):
        lqr(jnp.eye(2), jnp.ones(2), jnp.eye(2), ONE)
    with pytest.raises(ValueError, match="needs a horizon"):
        lqr(ONE, ONE, ONE, ONE, final=ONE)
