import jax
import numpy as np

import fastdyna

ENV = fastdyna.TMaze()


def samples(agent, count):
    def draw(first, second):
        return fastdyna.sample_model(ENV, agent, fastdyna.init(ENV, agent, first), second, count)

    return jax.jit(draw)(jax.random.key(0), jax.random.key(1))


def test_an_agent_that_never_plans_has_no_samples():
    assert samples(fastdyna.make_agent("null_model"), 3) is None


def test_a_generator_gives_as_many_distinct_samples_as_asked_across_periods():
    s, a, r, next_s = samples(fastdyna.make_agent("synthdyna", update_every=2, capacity=16), 25)
    assert (s.shape, a.shape, r.shape, next_s.shape) == ((25, 8), (25, 4), (25,), (25, 8))
    assert len(np.unique(r)) == 25
