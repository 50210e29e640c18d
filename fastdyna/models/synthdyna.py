"""SynthDyna: a generator meta-learned online, from one stream of experience (chapter 5)."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from fastdyna.arrays import read, select
from fastdyna.backends.base import Backend
from fastdyna.backends.scan import Scan
from fastdyna.envs.base import Environment
from fastdyna.models.base import Context
from fastdyna.models.generator import Generator, GeneratorModel, Noise, plan
from fastdyna.q_learning import Theta, q_update
from fastdyna.reservoir import Reservoir
from fastdyna.transition import Transition


class Example(NamedTuple):
    theta: Theta
    """θ just after a real update, before planning."""
    following: Any
    """The packed real transitions that came next."""


def bootstrapped_target(
    theta: Theta, following: Any, env: Environment, step_size: ArrayLike, backend: Backend
) -> Theta:
    """θ after a real update for each packed transition (Algorithm 4, lines 6 to 9)."""
    theta, following, env, step_size = lax.stop_gradient((theta, following, env, step_size))
    return backend.loop(
        lambda theta, packed: q_update(theta, env.unpack(packed), step_size, env.discount)[0],
        theta,
        inputs=lambda i: jax.tree.map(lambda x: read(x, i), following),
        length=len(jax.tree.leaves(following)[0]),
    )


def synthdyna_loss(
    generator: Generator,
    examples: Example,
    noise: Noise,
    env: Environment,
    zeta: ArrayLike,
    backend: Backend = Scan(),  # noqa: B008
) -> Float[Array, ""]:
    """Algorithm 4, averaged over a batch: the first axis of `examples`, the last of `noise`."""
    planned = plan(generator, jnp.moveaxis(examples.theta, 0, -1), noise, zeta, env.discount)
    target = jax.vmap(
        lambda theta, following: bootstrapped_target(theta, following, env, zeta, backend),
        in_axes=(-1, 0),
        out_axes=-1,
    )(planned, examples.following)
    return ((planned - target) ** 2).sum(axis=(0, 1)).mean()


class Learning(NamedTuple):
    generator: Generator
    optimiser: optax.OptState
    reservoir: Reservoir
    recent: Any
    """The notes of the last `window` steps, whose examples are not yet complete."""


class SynthDyna(GeneratorModel):
    window: int = eqx.field(static=True)
    update_every: int = eqx.field(static=True)

    @property
    def period(self) -> int:
        return self.update_every

    @property
    def optimiser(self) -> optax.GradientTransformation:
        return optax.rmsprop(self.learning_rate, decay=0.99, eps=1e-8, eps_in_sqrt=False)

    def init(self, context: Context, key: PRNGKeyArray) -> Learning:
        generator = self.new_generator(context, key)
        note = self.note(None, context, context.env.blank_transition())
        recent = jax.tree.map(lambda x: jnp.zeros((self.window, *x.shape), x.dtype), note)
        reservoir = Reservoir.empty(Example(context.theta, recent[1]), self.capacity)
        return Learning(generator, self.optimiser.init(generator), reservoir, recent)

    def note(self, memory: Any, context: Context, transition: Transition) -> tuple[Theta, Any]:
        return context.theta, context.env.pack(transition)

    def learn(self, memory: Learning, context: Context, notes: Any, key: PRNGKeyArray) -> Learning:
        offer_key, batch_key, noise_key = jax.random.split(key, 3)
        history = jax.tree.map(lambda *x: jnp.concatenate(x), memory.recent, notes)
        # Early in a run, the history starts with steps that never happened.
        unreal = jnp.maximum(self.window + self.period - context.steps, 0)
        reservoir = memory.reservoir.offer(self._completed(*history), offer_key, skip=unreal)

        gradient = jax.grad(synthdyna_loss)(
            memory.generator,
            reservoir.sample(batch_key, self.batch_size),
            memory.generator.noise(noise_key, context.agent.planning_steps, self.batch_size),
            context.env,
            self.zeta,
            context.backend,
        )
        # A caller's `grad` stops here, since RMSprop's root has no derivative at 0.
        updates, optimiser = self.optimiser.update(lax.stop_gradient(gradient), memory.optimiser)
        generator, optimiser = select(
            reservoir.size >= self.batch_size,
            (eqx.apply_updates(memory.generator, updates), optimiser),
            (memory.generator, memory.optimiser),
        )
        recent = jax.tree.map(lambda x: x[self.period :], history)
        return Learning(generator, optimiser, reservoir, recent)

    def _completed(self, thetas: Array, transitions: Any) -> Example:
        """The examples that the last period completed: those of the history's first steps."""

        def window_after(step: Array) -> Any:
            return jax.tree.map(
                lambda x: lax.dynamic_slice_in_dim(x, step + 1, self.window), transitions
            )

        steps = jnp.arange(self.period, dtype=jnp.uint32)
        return Example(thetas[: self.period], jax.vmap(window_after)(steps))
