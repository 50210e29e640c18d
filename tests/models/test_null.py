import jax
import numpy as np

import fastdyna
from fastdyna.models.null import NullModel


def test_planning_with_the_null_model_changes_nothing():
    env, agent = fastdyna.TMaze(), fastdyna.Dyna(NullModel(), alpha=0, beta=1, planning_steps=2)
    theta = np.random.default_rng(0).random((8, 4), np.float32)

    def after_a_step(key):
        state = fastdyna.init(env, agent, key)._replace(theta=theta)
        return fastdyna.step(env, agent, state)[0].theta

    np.testing.assert_array_equal(jax.jit(after_a_step)(jax.random.key(0)), theta)
