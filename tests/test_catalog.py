import jax
import numpy as np
import pytest

from fastdyna import TMaze, make_agent, make_env


def test_beta_follows_alpha_only_for_hand_made_models_and_unless_set():
    assert make_agent("nopts_stable", alpha=0.125).beta == 0.125
    assert make_agent("nopts_stable", alpha=0.125, beta=0).beta == 0
    assert make_agent("synthdyna", alpha=0.125).beta == np.float32(3e-4)


def test_an_environment_is_made_by_name():
    env = make_env("tmaze", slip=0.25)
    assert isinstance(env, TMaze)
    assert env.slip == 0.25


@pytest.mark.parametrize(
    ("make", "name", "values", "message"),
    [
        (make_env, "tmase", {}, "did you mean 'tmaze'"),
        (make_agent, "nopts_stabel", {}, "did you mean 'nopts_stable'"),
        (make_agent, "oracle", {"alpah": 0.1}, "did you mean 'alpha'"),
        (make_agent, "oracle", {"zeta": 0.1}, "unknown key 'zeta'"),
        (make_agent, "null_model", {"planning_steps": 5}, "unknown key 'planning_steps'"),
        (make_agent, "oracle", {"alpha": -0.1}, "alpha"),
        (make_agent, "oracle", {"epsilon": np.float32(2)}, "epsilon"),
        (make_agent, "oracle", {"planning_steps": 2.5}, "planning_steps"),
        (make_agent, "oracle", {"alpha": np.array([0.1, 0.2])}, "use jax.vmap"),
        (make_agent, "synthdyna", {"capacity": 4}, "at least batch_size"),
    ],
)
def test_bad_names_and_values_are_refused(make, name, values, message):
    with pytest.raises(ValueError, match=message):
        make(name, **values)


def test_a_size_cannot_be_traced():
    with pytest.raises(ValueError, match="planning_steps is a size"):
        jax.jit(lambda k: make_agent("oracle", planning_steps=k))(3)
    with pytest.raises(ValueError, match="hallway is a size"):
        jax.jit(lambda n: TMaze(hallway=n))(3)
