"""The thesis's experiment, against the means of 150 runs of an independent C program."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fastdyna
from fastdyna.analysis import difference

MEANS = {
    "oracle": 0.0191,
    "null_model": 0.0257,
    "all_experience": 0.0563,
    "nopts_stable": 0.0249,
    "notns_stable": 0.0220,
    "nopts_expectation": 0.0226,
    "notns_expectation": 0.0214,
    "synthdyna_prime": 0.0238,
    "synthdyna": 0.0247,
}
LEARNED = ["synthdyna_prime", "synthdyna"]


@functools.cache
def thirty_scores(kind, first, **values):
    """The MSRE of the runs from `first` on, on the default seed."""
    keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(0), first + jnp.arange(30))
    env, agent = fastdyna.TMaze(), fastdyna.make_agent(kind, **values)
    result = fastdyna.simulate(env, agent, keys, episodes=30_000, record=fastdyna.Last(1200))
    return np.asarray(result.errors, float).mean(axis=1)


def scores(kind, runs, **values):
    return np.concatenate([thirty_scores(kind, first, **values) for first in range(0, runs, 30)])


@pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=pytest.mark.slow) if k in LEARNED else k for k in MEANS]
)
def test_the_mean_of_30_runs(kind):
    tolerance = 0.005 if kind == "all_experience" else 0.001
    assert scores(kind, 30).mean() == pytest.approx(MEANS[kind], abs=tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("kind", MEANS)
def test_the_mean_of_150_runs(kind):
    tolerance = 0.003 if kind == "all_experience" else 0.0006
    assert scores(kind, 150).mean() == pytest.approx(MEANS[kind], abs=tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("kind", LEARNED)
def test_a_learned_model_beats_itself_untrained(kind):
    assert difference(scores(kind, 150), scores(kind, 150, learning_rate=0)).high < 0
