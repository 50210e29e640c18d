"""Table 3.1 of the thesis, computed from what each agent's model samples after a full run."""

import jax

import fastdyna

AGENTS = (
    "oracle",
    "null_model",
    "all_experience",
    "nopts_stable",
    "notns_stable",
    "notns_expectation",
    "nopts_expectation",
    "synthdyna",
)
env = fastdyna.TMaze()
run_key, sample_key = jax.random.split(jax.random.key(0))

table = {}
print(f"{'':18} accurate complete proper  pairs  inaccurate pairs  improper samples")
for kind in AGENTS:
    agent = fastdyna.make_agent(kind)
    result = fastdyna.simulate(env, agent, run_key[None], episodes=30_000)
    state = jax.tree.map(lambda x: x[0], result.state)
    row = table[kind] = fastdyna.model_properties(env, agent, state, sample_key)
    verdicts = (f"{'yes' if holds else 'no':8}" for holds in row[:3])
    print(
        f"{kind:18}",
        *verdicts,
        f"{row.pairs:3} {row.inaccurate_pairs:17} {row.improper_share:17.1%}",
    )
