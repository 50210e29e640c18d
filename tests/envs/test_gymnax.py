from importlib.util import find_spec

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fastdyna
from fastdyna import Gymnax

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("gymnax"), reason="gymnax is not installed"),
]
KEYS = jax.random.split(jax.random.key(0), 4)


def test_a_time_limit_is_neither_terminal_nor_a_failure():
    # The pole cannot fall in one step, so the one feature's value is 1 / (1 − 0.9).
    pole = Gymnax("CartPole-v1", discount=0.9, max_steps_in_episode=1)
    env = fastdyna.WithFeatures(pole, lambda observation: jnp.ones(1))
    agent = fastdyna.make_agent("null_model", alpha=1, epsilon=1)
    result = fastdyna.simulate(env, agent, KEYS, episodes=500)
    assert (result.lengths == 1).all() and not result.failed.any()
    np.testing.assert_allclose(result.state.theta, 10, atol=1e-3)


def test_replay_learns_to_catch_and_its_log_holds_no_jump_to_the_start():
    def cell(observation):
        board = observation.reshape(10, 5)
        return board.argmax() * 5 + board[-1].argmax()

    env = fastdyna.WithFeatures(Gymnax("Catch-bsuite", discount=1), cell, size=250)
    agent = fastdyna.Dyna(fastdyna.Replay(10_000), 0.5, 0.5, epsilon=0)
    result = fastdyna.simulate(env, agent, KEYS, episodes=1000, backend="fused")
    assert (result.lengths == 9).all()
    assert result.returns[:, :10].mean() < 0 and result.returns[:, -100:].mean() > 0.95
    log = env.unpack(jax.tree.map(lambda x: x[0, :9000], result.state.memory.packed))
    assert (log.terminal == (log.state // 25 == 8)).all()
    assert (log.terminal | (log.next_state // 25 == log.state // 25 + 1)).all()


def test_synthdyna_runs_under_vmap_over_a_parameter_and_learns_its_generator():
    agent = fastdyna.make_agent("synthdyna", alpha=0.01, capacity=20, window=5, update_every=10)

    def run(limit):
        env = Gymnax("MountainCar-v0", max_steps_in_episode=limit)
        return fastdyna.simulate(env, agent, KEYS[:1], episodes=3, backend="fused")

    result = jax.vmap(run)(jnp.array([2, 30]))
    assert result.lengths.tolist() == [[[2] * 3], [[30] * 3]]
    untrained, trained = result.state.memory.generator.output.weight
    assert jnp.isfinite(trained).all() and (trained != untrained).any()


def test_observations_become_features_and_bad_input_is_refused():
    assert (Gymnax("Catch-bsuite").num_features, Gymnax("Catch-bsuite").num_actions) == (50, 3)
    lake = Gymnax("FrozenLake-misc")
    assert (lake.num_features, lake.blank_transition().state.dtype) == (16, jnp.int32)
    with pytest.raises(ValueError, match="continuous actions"):
        Gymnax("Pendulum-v1")
    with pytest.raises(ValueError, match="discount"):
        Gymnax("CartPole-v1", discount=2)
    with pytest.raises(TypeError, match="gravty"):
        Gymnax("CartPole-v1", gravty=1)
