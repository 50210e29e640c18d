"""What a simulation keeps of its episodes."""

import abc
import dataclasses
import operator
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Int

Index = Int[Array, ""]


class Series(NamedTuple):
    """A sequence of values that is being recorded."""

    kept: Array
    partial: tuple[Array, ...] = ()


def _store(kept: Array, index: ArrayLike, value: ArrayLike, wanted: ArrayLike) -> Array:
    index = jnp.where(wanted, index, len(kept)).astype(jnp.uint32)
    return kept.at[index].set(jnp.asarray(value, kept.dtype), mode="drop")


class Record(abc.ABC):
    """A way to keep a series of at most `total` values, which arrive in order."""

    @abc.abstractmethod
    def start(self, total: int, dtype: jax.typing.DTypeLike) -> Series:
        """An empty series."""

    @abc.abstractmethod
    def add(
        self, series: Series, index: Index, value: Array, real: Bool[Array, ""], total: int | None
    ) -> Series:
        """Adds value number `index`, if it is `real`. `total` is None where it is not known."""

    @abc.abstractmethod
    def finish(self, series: Series, count: Index, rest: ArrayLike, total: int | None) -> Array:
        """What was kept of `count` values. With a known `total`, the others equal `rest`."""


@dataclasses.dataclass(frozen=True)
class Every(Record):
    """Keeps every episode."""

    def start(self, total: int, dtype: jax.typing.DTypeLike) -> Series:
        return Series(jnp.zeros(total, dtype))

    def add(
        self, series: Series, index: Index, value: Array, real: Array, total: int | None
    ) -> Series:
        return Series(_store(series.kept, index, value, real))

    def finish(self, series: Series, count: Index, rest: ArrayLike, total: int | None) -> Array:
        if total is None:
            return series.kept
        return jnp.where(jnp.arange(total) < count, series.kept, rest)


def _check_size(name: str, size: int) -> None:
    if operator.index(size) < 1:
        raise ValueError(f"{name} must be at least 1, not {size}")


@dataclasses.dataclass(frozen=True)
class Last(Record):
    """Keeps the last `count` episodes."""

    count: int

    def __post_init__(self) -> None:
        _check_size("Last's count", self.count)

    def start(self, total: int, dtype: jax.typing.DTypeLike) -> Series:
        return Series(jnp.zeros(min(self.count, total), dtype))

    def add(
        self, series: Series, index: Index, value: Array, real: Array, total: int | None
    ) -> Series:
        size = len(series.kept)
        if total is None:
            return Series(_store(series.kept, lax.rem(index, jnp.int32(size)), value, real))
        skipped = total - size
        return Series(_store(series.kept, index - skipped, value, real & (index >= skipped)))

    def finish(self, series: Series, count: Index, rest: ArrayLike, total: int | None) -> Array:
        size = len(series.kept)
        if total is None:
            return jnp.roll(series.kept, -jnp.maximum(count, size))
        return jnp.where(jnp.arange(total - size, total) < count, series.kept, rest)


@dataclasses.dataclass(frozen=True)
class Bins(Record):
    """Keeps the mean of each `size` episodes in turn. The last bin may hold fewer."""

    size: int

    def __post_init__(self) -> None:
        _check_size("Bins' size", self.size)

    def start(self, total: int, dtype: jax.typing.DTypeLike) -> Series:
        zero = jnp.float32(0)
        return Series(jnp.zeros(-(-total // self.size), jnp.float32), (zero, zero))

    def add(
        self, series: Series, index: Index, value: Array, real: Array, total: int | None
    ) -> Series:
        place = lax.div(index, jnp.int32(self.size))
        before, lost = (jnp.where(place * self.size == index, 0, x) for x in series.partial)
        # Kahan's summation, since float32 cannot add up a large bin.
        term = value.astype(jnp.float32) - lost
        after = before + term
        partial = jnp.where(real, after, before), jnp.where(real, (after - before) - term, lost)
        return Series(_store(series.kept, place, after, real), partial)

    def finish(self, series: Series, count: Index, rest: ArrayLike, total: int | None) -> Array:
        first = self.size * jnp.arange(len(series.kept), dtype=jnp.int32)
        added = jnp.clip(count - first, 0, self.size)
        held = added if total is None else jnp.clip(total - first, 0, self.size)
        sums = series.kept + (held - added).astype(jnp.float32) * rest
        return sums / jnp.maximum(held, 1).astype(jnp.float32)
