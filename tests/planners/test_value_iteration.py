import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fastdyna
from fastdyna import TMaze
from fastdyna.planners.value_iteration import solve_mdp, value_iteration

FLOOR = 0.017202
START = 2
solve = jax.jit(value_iteration)


def evaluate(env, regime, policy, discount):
    """A policy's exact action values, by one linear solve on the environment's dynamics."""
    chance = np.asarray(env.probabilities()[regime], float)
    outcomes = jax.vmap(env.decode)(jnp.arange(env.num_codes))
    reward = (chance * np.reshape(outcomes.reward, chance.shape)).sum(-1)
    arrivals = np.eye(9)[np.reshape(outcomes.next_state, chance.shape), :8]
    moves = np.einsum("sao,saot,tb->satb", chance, arrivals, policy).reshape(32, 32)
    return np.linalg.solve(np.eye(32) - discount * moves, reward.ravel()).reshape(8, 4)


def epsilon_greedy(theta, epsilon):
    return (1 - epsilon) * np.eye(4)[theta.argmax(1)] + epsilon / 4


def test_without_slip_values_are_powers_of_the_discount():
    north, south = solve(TMaze(slip=0))
    np.testing.assert_allclose(north.max(1), 0.9 ** np.array([0, 1, 5, 4, 3, 2, 3, 4]), rtol=1e-6)
    np.testing.assert_allclose(south.max(1), 0.9 ** np.array([4, 3, 5, 4, 3, 2, 1, 0]), rtol=1e-6)
    np.testing.assert_allclose(north[7], [0.9**4, 0.9**5, 0, 0.9**5], rtol=1e-6)


@pytest.mark.parametrize(("slip", "discount"), [(0.15, 0.9), (0.3, 0.99), (0.9, 0.5)])
def test_the_values_are_those_of_their_own_greedy_policy(slip, discount):
    env = TMaze(slip=slip, discount=discount)
    for regime, theta in enumerate(np.asarray(solve(env))):
        exact = evaluate(env, regime, epsilon_greedy(theta, 0), discount)
        np.testing.assert_allclose(theta, exact, rtol=1e-5)


@pytest.mark.parametrize("regime", [0, 1])
def test_the_floor_follows_exactly_from_the_dynamics(regime):
    env = TMaze()
    policy = epsilon_greedy(np.asarray(solve(env)[regime]), 0.1)
    # The one reward is 0 or 1, so a squared return is a return under the squared discount.
    mean, mean_square = (
        policy[START] @ evaluate(env, regime, policy, d)[START] for d in (0.9, 0.81)
    )
    best = float(env.optimal_return(env.start_in(regime, None)))
    assert best**2 - 2 * best * mean + mean_square == pytest.approx(FLOOR, abs=5e-7)


def test_an_agent_that_knows_the_true_values_scores_the_floor():
    env, agent = TMaze(switch_every=10**9), fastdyna.make_agent("null_model", alpha=0)

    def informed(key):
        return fastdyna.init(env, agent, key)._replace(theta=value_iteration(env)[0])

    state = jax.jit(jax.vmap(informed))(jax.random.split(jax.random.key(0), 10))
    errors = np.asarray(fastdyna.simulate(env, agent, state=state, episodes=100_000).errors, float)
    assert errors.mean() == pytest.approx(FLOOR, abs=4 * errors.std() / errors.size**0.5)


def test_any_table_can_be_solved_and_sweeps_go_on_from_a_start():
    # One state: action 0 pays 1 and stays, and action 1 ends with 3 or stays with nothing.
    chances = jnp.array([[[1.0, 0.0], [0.5, 0.5]]])
    outcomes = fastdyna.Transition(
        None, None, jnp.array([[1.0, 0], [3, 0]]), 0, terminal=jnp.array([[0, 0], [1, 0]], bool)
    )
    np.testing.assert_allclose(solve_mdp(chances, outcomes, 0.9), [[10, 6]], rtol=1e-5)
    once = solve_mdp(chances, outcomes, 0.9, start=jnp.array([[2.0, 0]]), max_sweeps=1)
    np.testing.assert_allclose(once, [[2.8, 2.4]], rtol=1e-6)


def test_an_environment_that_hides_its_dynamics_is_refused():
    with pytest.raises(ValueError, match="needs a FiniteEnvironment, not WithFeatures"):
        fastdyna.value_iteration(fastdyna.WithFeatures(fastdyna.TMaze(), np.eye(8)))
