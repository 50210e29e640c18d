"""Model-based value expansion: MVE (Feinberg et al., 2018) and STEVE (Buckman et al., 2018)."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from fastdyna.arrays import read, select
from fastdyna.contracts import check_sizes
from fastdyna.models.base import Context
from fastdyna.models.with_dynamics import Knowledge, WithDynamics
from fastdyna.q_learning import greedy, largest, towards
from fastdyna.randomness import Seed, Words, words_at
from fastdyna.transition import Transition

_ERROR_RATE = 0.01
_LEAST_VARIANCE = 1e-8


class Path(NamedTuple):
    state: Array
    rewards: Float[Array, ""]
    discounting: Float[Array, ""]
    """The weight of the value of `state`."""


class ValueExpansion(WithDynamics):
    """Replays a real transition, with a target that follows the greedy policy in the dynamics.

    The target is the members' mean after `horizon` imagined steps. If `weighted`, it mixes those
    after 0 to `horizon` steps, each by the inverse of its variance. STEVE finds part of that
    variance in an ensemble of value functions. Here there is one, whose mean squared error
    against its recent targets stands in.
    """

    horizon: int = eqx.field(static=True, default=3)
    weighted: bool = eqx.field(static=True, default=False)

    def __check_init__(self) -> None:
        check_sizes(horizon=self.horizon)
        if self.weighted:
            self.need_an_ensemble("weighted")

    def words(self, env: Any) -> int:
        return 3

    def init(self, context: Context, key: PRNGKeyArray) -> Knowledge:
        return super().init(context, key)._replace(own=jnp.float32(0) if self.weighted else None)

    def sample(
        self, memory: Knowledge, context: Context, noise: Words
    ) -> tuple[Knowledge, Transition]:
        stored = memory.log.draw(context.env, noise[0])
        targets, discounting = self.expand(memory, context, stored, noise[1:])
        if not self.weighted:
            return memory, towards(stored, targets[-1].mean())
        variance = targets.var(1) + (discounting**2).mean(1) * memory.own
        weights = 1 / (variance + _LEAST_VARIANCE)
        target = (weights * targets.mean(1)).sum() / weights.sum()
        error = target - read(context.values(stored.state), stored.action)
        memory = memory._replace(own=memory.own + _ERROR_RATE * (error**2 - memory.own))
        return memory, towards(stored, target)

    def expand(
        self, memory: Knowledge, context: Context, real: Transition, seed: Seed
    ) -> tuple[Float[Array, "horizons members"], Float[Array, "horizons members"]]:
        """The targets after 0 to `horizon` imagined steps, and the weight of θ in each."""
        env, members = context.env, jnp.arange(self.dynamics.members, dtype=jnp.int32)

        def after(path: Path, transition: Transition) -> Path:
            rewards = path.rewards + path.discounting * transition.reward
            discounting = jnp.where(transition.terminal, 0, path.discounting * env.discount)
            return Path(jnp.asarray(transition.next_state), rewards, discounting)

        def target(path: Path) -> Array:
            return path.rewards + path.discounting * largest(context.values(path.state))

        def deepen(paths: Path, depth: Array) -> tuple[Path, tuple[Array, Array]]:
            # The members share their noise, so that only disagreement parts them.
            words = jnp.stack(words_at(seed, depth, 1 + self.dynamics.words(env)))

            def extend(path: Path, member: Array) -> Path:
                action = greedy(context.values(path.state), words[0])
                step = self.dynamics.imagine(
                    memory.belief, context, path.state, action, member, words[1:]
                )
                return select(step.weight != 0, after(path, step), path)

            paths = jax.vmap(extend)(paths, members)
            return paths, (jax.vmap(target)(paths), paths.discounting)

        start = after(Path(real.state, jnp.float32(0), jnp.float32(1)), real)
        paths = jax.vmap(lambda _: start)(members)
        _, deeper = lax.scan(deepen, paths, jnp.arange(self.horizon, dtype=jnp.uint32))
        first = jax.vmap(target)(paths), paths.discounting
        return jnp.vstack([first[0], deeper[0]]), jnp.vstack([first[1], deeper[1]])
