"""A maze of your own: a door shuts after 200 episodes, which leaves only the long way round."""

import jax

import fastdyna

OPEN = """
    S.....G
    .#####.
    .......
"""
SHUT = """
    S..#..G
    .#####.
    .......
"""

regimes = [fastdyna.Regime(OPEN), fastdyna.Regime(SHUT)]
env = fastdyna.GridWorld(regimes, fastdyna.Schedule(200, repeat=False), slip=0.0, discount=0.9)
keys = jax.random.split(jax.random.key(0), 30)

lengths = {}
for kind in "null_model", "oracle":
    agent = fastdyna.make_agent(kind, alpha=0.5)
    result = fastdyna.simulate(env, agent, keys, episodes=400, record=fastdyna.Bins(50))
    lengths[kind] = result.lengths.mean(axis=0)
    print(f"{kind:>10}, steps an episode in bins of 50:", *(f"{x:5.1f}" for x in lengths[kind]))
