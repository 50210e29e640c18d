import jax
import jax.numpy as jnp
import numpy as np

import fastdyna
from fastdyna import Transition

A, B, ACTIONS = 0, 1, 10


class MaximisationBias(fastdyna.Environment):
    """Sutton and Barto's example 6.7. In A, even actions go left to B, and odd ones end at once.

    Every action in B ends the episode with a reward of mean -0.1, so left is the worse way.
    """

    num_features, num_actions, discount, max_steps = 2, ACTIONS, 1.0, 10

    def init(self, words):
        return jnp.int32(A)

    def observe(self, world):
        return world

    def step(self, world, action, words):
        reward = jnp.where(world == B, fastdyna.normal(words[0]) - 0.1, 0)
        ends = (world == B) | (action % 2 == 1)
        return jnp.int32(B), Transition(world, action, reward, jnp.int32(B), ends)


def test_double_q_removes_the_maximisation_bias():
    def share_of_left(double_q):
        agent = fastdyna.make_agent("null_model", alpha=0.1, double_q=double_q)
        keys = jax.random.split(jax.random.key(0), 2000)
        result = fastdyna.simulate(MaximisationBias(), agent, keys, episodes=300, snapshot_every=20)
        highest_value = result.snapshots.theta[:, :, A, ::2].mean(axis=(0, 2)).max()
        return np.mean(result.lengths == 2, axis=0), highest_value

    (single, single_value), (double, double_value) = share_of_left(False), share_of_left(True)
    assert single.max() > 0.85 and single_value > 0
    assert double.max() < 0.55 and double_value < 0
    assert double[-50:].mean() < single[-50:].mean() / 2


def test_one_estimate_picks_the_action_and_the_other_values_it():
    pair = jnp.array([[0.0, 0], [1, 2]]), jnp.array([[0.0, 0], [8, 4]])
    transition = Transition(jnp.int32(0), jnp.int32(1), 1.0, jnp.int32(1))
    for word, values in (1, [(1 + 4 / 2) / 2, 0]), (0, [0, (1 + 1 / 2) / 2]):
        updated, _ = fastdyna.double_q_update(pair, transition, 0.5, 0.5, jnp.uint32(word))
        assert [theta[0, 1] for theta in updated] == values


def test_planning_brings_both_estimates_to_the_true_values():
    env = fastdyna.GridWorld("S..G", discount=0.5)
    agent = fastdyna.make_agent("oracle", alpha=0, beta=0.5, double_q=True)
    state = fastdyna.simulate(env, agent, jax.random.key(0)[None], steps=2000).state
    for theta in state.theta, state.twin:
        np.testing.assert_allclose(theta, fastdyna.value_iteration(env), atol=1e-5)
