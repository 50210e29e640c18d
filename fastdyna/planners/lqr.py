"""The linear-quadratic regulator: the exact plan for x′ = Ax + Bu at a cost of xᵀQx + uᵀRu."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from fastdyna.contracts import check_sizes

_DOUBLINGS = 32


class Regulator(NamedTuple):
    """With a horizon, each field has a leading axis of time."""

    gain: Float[Array, "*time controls states"]
    """The best control is `-gain @ x`."""
    cost: Float[Array, "*time states states"]
    """The least cost from `x` on is `x @ cost @ x`."""


@eqx.filter_jit
def lqr(
    a: ArrayLike,
    b: ArrayLike,
    q: ArrayLike,
    r: ArrayLike,
    *,
    discount: ArrayLike = 1.0,
    horizon: int | None = None,
    final: ArrayLike | None = None,
) -> Regulator:
    """The best controls for ever, or for `horizon` steps and then a cost of xᵀ`final`x.

    `q` and `final` must be positive semidefinite and `r` positive definite. Where no control
    keeps the endless cost finite, the result is NaN.
    """
    if horizon is None and final is not None:
        raise ValueError("a final cost needs a horizon")
    final = jnp.zeros_like(jnp.asarray(q)) if final is None else final
    a, b, q, r, final = _checked(a, b, q, r, final)
    a, b = jnp.sqrt(discount) * a, jnp.sqrt(discount) * b

    def step_back(cost: Array, _: None = None) -> tuple[Array, Regulator]:
        gain = jnp.linalg.solve(r + b.T @ cost @ b, b.T @ cost @ a)
        closed = a - b @ gain
        cost = q + gain.T @ r @ gain + closed.T @ cost @ closed
        return cost, Regulator(gain, cost)

    with jax.default_matmul_precision("highest"):
        if horizon is None:
            return step_back(_endless_cost(a, b, q, r))[1]
        check_sizes(horizon=horizon)
        return lax.scan(step_back, final, length=horizon, reverse=True)[1]


def _endless_cost(a: Array, b: Array, q: Array, r: Array) -> Array:
    """Solves Riccati's equation by doubling the horizon, which slow systems need."""

    def double(carry: tuple[Array, Array, Array], _: None) -> tuple[tuple, Array]:
        a, reach, cost = carry
        damped = jnp.linalg.inv(jnp.eye(len(a), dtype=a.dtype) + reach @ cost)
        more = a.T @ cost @ damped @ a
        return (a @ damped @ a, reach + a @ damped @ reach @ a.T, cost + more), jnp.abs(more).max()

    start = a, b @ jnp.linalg.solve(r, b.T), q
    (_, _, cost), growth = lax.scan(double, start, length=_DOUBLINGS)
    return jnp.where(growth[-1] <= 1e-6 * jnp.abs(cost).max(), cost, jnp.nan)


def _checked(*matrices: ArrayLike) -> list[Array]:
    a, b, q, r, final = (jnp.asarray(x) * 1.0 for x in matrices)
    if b.ndim != 2:
        raise ValueError(f"b must have the shape (states, controls), not {b.shape}")
    states, controls = b.shape
    squares = ("a", a, states), ("q", q, states), ("r", r, controls), ("final", final, states)
    for name, x, size in squares:
        if x.shape != (size, size):
            raise ValueError(f"as b is {b.shape}, {name} must be {size, size}, not {x.shape}")
    # A quadratic form depends only on the symmetric part of its matrix.
    symmetric = ((x + x.T) / 2 for x in (q, r, final))
    return [x.astype(jnp.result_type(a, b, q, r)) for x in (a, b, *symmetric)]
