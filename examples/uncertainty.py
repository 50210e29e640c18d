"""Draws what an ensemble is unsure of: data remove the epistemic part and leave the slip."""

import jax
import numpy as np

import fastdyna

env = fastdyna.TMaze(switch_every=10**9)
agent = fastdyna.make_agent("ensemble_dyna", members=10, forgetting=0)
keys = jax.random.split(jax.random.key(0), 30)
snapshots = fastdyna.simulate(env, agent, keys, steps=100_000, snapshot_every=100).snapshots

shown = np.array([0, 9, 99, 999])
aleatoric, epistemic = (x[:, shown].mean(axis=0) for x in snapshots.diagnostics)
figure = fastdyna.uncertainty_figure(env.layout, snapshots.steps[0, shown], aleatoric, epistemic)

if __name__ == "__main__":
    figure.savefig("uncertainty.png")
