"""Small array helpers for code that runs once a step."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike

Tree = TypeVar("Tree")


def _corner(table: Any, index: tuple[ArrayLike, ...]) -> list[Any]:
    # Unsigned indices need no check for a negative value.
    leading = [jnp.asarray(i).astype(jnp.uint32) for i in index]
    return leading + [np.uint32(0)] * (table.ndim - len(index))


def read(table: Array | np.ndarray, *index: ArrayLike) -> Array:
    """`table[index]`, a little faster. An index past the end reads the last entry."""
    rest = table.shape[len(index) :]
    return lax.dynamic_slice(table, _corner(table, index), (1,) * len(index) + rest).reshape(rest)


def write(table: Array, value: ArrayLike, *index: ArrayLike) -> Array:
    """`table.at[index].set(value)`, a little faster, for an index that is in range."""
    value = jnp.asarray(value).astype(table.dtype).reshape((1,) * len(index) + jnp.shape(value))
    return lax.dynamic_update_slice(table, value, _corner(table, index))


def select(condition: ArrayLike, chosen: Tree, otherwise: Tree) -> Tree:
    """`jnp.where` over pytrees. A leaf that both share costs nothing."""
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(condition, a, b), chosen, otherwise)


def as_real(value: Any) -> Any:
    """A float32 leaf, which `jit` traces. A plain number starts no JAX back end."""
    return value.astype(jnp.float32) if isinstance(value, jax.Array) else np.float32(value)


def as_whole(value: Any) -> Any:
    """An int32 leaf, which `jit` traces."""
    return value.astype(jnp.int32) if isinstance(value, jax.Array) else np.int32(value)


def bytes_in(tree: Any) -> int:
    return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(tree))
