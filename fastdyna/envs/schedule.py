"""When a changing world moves on to its next regime."""

from typing import Literal, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Int

from fastdyna.arrays import as_whole
from fastdyna.randomness import Words, below


class Clock(NamedTuple):
    regime: Int[Array, ""]
    elapsed: Int[Array, ""]


class Schedule(eqx.Module):
    """A switch falls due after `every` episodes or steps, and is made when an episode ends.

    With `random`, each episode or step makes it due with probability 1 / `every`. Without
    `repeat`, the last regime lasts for ever.
    """

    every: Int[Array, ""] = eqx.field(converter=as_whole)
    unit: Literal["episodes", "steps"] = eqx.field(static=True, default="episodes")
    random: bool = eqx.field(static=True, default=False)
    repeat: bool = eqx.field(static=True, default=True)

    def __check_init__(self) -> None:
        if self.unit not in ("episodes", "steps"):
            raise ValueError(f"unit must be 'episodes' or 'steps', not {self.unit!r}")

    def words_per(self, unit: str) -> int:
        return int(self.random and unit == self.unit)

    def tick(self, clock: Clock, unit: str, words: Words) -> Clock:
        if unit != self.unit:
            return clock
        if self.random:
            due = below(words[0], self.every) == 0
            return clock._replace(elapsed=jnp.where(due, self.every, clock.elapsed))
        return clock._replace(elapsed=clock.elapsed + 1)

    def switch_if_due(self, clock: Clock, regimes: int) -> Clock:
        due = clock.elapsed >= self.every
        after_last = 0 if self.repeat else regimes - 1
        following = jnp.where(clock.regime == regimes - 1, after_last, clock.regime + 1)
        return Clock(
            regime=jnp.where(due, following, clock.regime),
            elapsed=jnp.where(due, clock.elapsed - self.every, clock.elapsed),
        )
