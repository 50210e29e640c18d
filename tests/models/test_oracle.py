import jax
import numpy as np
import pytest
from scipy import stats

import fastdyna
from fastdyna.backends.scan import Scan


@pytest.mark.parametrize("hallway", [3, 2])
def test_the_oracle_draws_uniform_pairs_and_outcomes_of_the_present_regime(hallway):
    env, agent = fastdyna.TMaze(hallway=hallway, slip=0.3), fastdyna.make_agent("oracle")
    words = np.random.default_rng(0).integers(2**32, size=(200_000, 2), dtype=np.uint32)

    @jax.jit
    def codes(regime, words):
        context = fastdyna.Context(env, agent, None, env.start_in(regime, None), 0, Scan())
        return jax.vmap(lambda noise: agent.model.sample(None, context, noise)[1].code)(words)

    for regime, chance in enumerate(np.asarray(env.probabilities(), float).reshape(2, -1)):
        drawn, possible = np.bincount(codes(regime, words), minlength=env.num_codes), chance > 0
        assert not drawn[~possible].any()
        expected = chance[possible] / chance.sum() * len(words)
        assert stats.chisquare(drawn[possible], expected).pvalue > 1e-4
