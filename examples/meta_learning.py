"""Meta-learn the step size of planning with optax, by differentiating through the updates."""

import jax
import jax.numpy as jnp
import optax

import fastdyna

UPDATES = 1000
env = fastdyna.TMaze(slip=0.5)
agent = fastdyna.make_agent("oracle")
true_theta = fastdyna.value_iteration(env)[0]
state = fastdyna.init(env, agent, jax.random.key(0))


def loss(logit, key):
    """How far from the true values planning ends. Small steps are slow, and large ones noisy."""
    transitions = fastdyna.Transition(*fastdyna.sample_model(env, agent, state, key, UPDATES))
    theta = fastdyna.plan_with(state.theta, transitions, jax.nn.sigmoid(logit), env.discount)
    return jnp.log(((theta - true_theta) ** 2).mean())


optimiser = optax.adam(0.05)


@jax.jit
def improve(logit, moments, key):
    value, gradient = jax.value_and_grad(loss)(logit, key)
    updates, moments = optimiser.update(gradient, moments)
    return optax.apply_updates(logit, updates), moments, value


logit = jnp.float32(-4)
moments, errors = optimiser.init(logit), []
for i, key in enumerate(jax.random.split(jax.random.key(1), 301)):
    logit, moments, value = improve(logit, moments, key)
    errors.append(float(jnp.exp(value)))
    if i % 50 == 0:
        print(f"update {i:3}: step size {jax.nn.sigmoid(logit):.3f}, error {errors[-1]:.4f}")
