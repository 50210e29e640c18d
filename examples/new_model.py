"""A model of your own: replay only the latest outcome of each state and action."""

import jax
import jax.numpy as jnp

import fastdyna


class Latest(fastdyna.Model):
    def init(self, context, key):
        return {
            "next_state": jnp.zeros(context.theta.shape, int),
            "reward": jnp.zeros(context.theta.shape),
            "terminal": jnp.zeros(context.theta.shape, bool),
            "tried": jnp.zeros(context.theta.shape, bool),
        }

    def observe(self, memory, context, transition):
        new, pair = transition._asdict() | {"tried": True}, (transition.state, transition.action)
        return {name: table.at[pair].set(new[name]) for name, table in memory.items()}

    def sample(self, memory, context, noise):
        states, actions = context.theta.shape
        pair = divmod(fastdyna.below(noise[0], states * actions), actions)
        outcome = {name: memory[name][pair] for name in ("next_state", "reward", "terminal")}
        # A weight of 0 makes no update.
        return memory, fastdyna.Transition(*pair, **outcome, weight=memory["tried"][pair])

    def diagnostics(self, memory, context):
        return {"coverage": memory["tried"].mean()}


env, keys = fastdyna.TMaze(), jax.random.split(jax.random.key(0), 30)
agent = fastdyna.Dyna(Latest(), alpha=0.2, beta=0.2, planning_steps=5)
result = fastdyna.simulate(env, agent, keys, episodes=3000, snapshot_every=1000)

print("back end:", result.backend)
print("mean squared return error:", result.errors[:, -1200:].mean())
print("pairs tried:", result.snapshots.diagnostics["coverage"].mean(axis=0))
