"""Random step functions. They work on whole numbers, so every back end must give the same bits."""

import random

import jax.numpy as jnp
import numpy as np
from jax import lax

ROWS, COLUMNS = 18, 4  # large enough for a table to get special treatment


def random_state(seed, runs):
    """Three tables, two vectors and two scalars for each run."""
    rng = np.random.default_rng(seed)
    shapes = [(ROWS, COLUMNS)] * 3 + [(COLUMNS,)] * 2 + [()] * 2
    return [rng.integers(-30, 30, (runs, *shape), np.int32) for shape in shapes]


def random_step(seed, operations=12, depth=2):
    """A step of `random_state`. Any earlier value may be used again, or end up in the carry."""

    def step(state, x):
        rng = random.Random(seed)
        pools = {ndim: [v for v in [*state, x] if v.ndim == ndim] for ndim in (0, 1, 2)}

        def pick(ndim):
            return rng.choice(pools[ndim][-3:] if rng.random() < 0.6 else pools[ndim])

        def index():
            # No narrower type: before JAX 0.12, `jit` gets such indices wrong in the reference.
            return (pick(0) % 50 - 22).astype(rng.choice(["int32", "int32", "int32", "uint32"]))

        def nested():
            inner = random_step(rng.random(), operations // 3, depth - 1)
            return inner, [pick(v.ndim) for v in state]

        for _ in range(operations):
            kinds = SIMPLE + CONTROL * 2 * (depth > 0)
            results = rng.choice(kinds)(rng, pick, index, nested)
            for result in results if isinstance(results, list) else [results]:
                pools[result.ndim].append(result.astype(jnp.int32))
        return [pick(v.ndim) for v in state]

    return step


def arithmetic(rng, pick, index, nested):
    ndim = rng.choice([0, 0, 1])
    operation = rng.choice([jnp.add, jnp.multiply, jnp.maximum, jnp.bitwise_xor, jnp.floor_divide])
    return operation(pick(ndim), pick(0))


def booleans(rng, pick, index, nested):
    flags = (pick(1) > pick(0)) ^ (pick(1) % 2 == 0)
    return [jnp.where(flags, pick(1), pick(1)), flags.any() & ~flags[index()], flags.sum()]


def reading(rng, pick, index, nested):
    table, mode = pick(2), rng.choice(["clip", "fill"])
    return rng.choice(
        [
            lambda: table[index()],
            lambda: table[index(), index()],
            lambda: table.ravel()[index()],
            lambda: table.at[pick(1) % 40 - 20, index()].get(mode=mode),
            lambda: jnp.take_along_axis(table[:4], pick(1)[:, None] % 5, 1, mode=mode)[:, 0],
            lambda: lax.dynamic_slice(table, (pick(0), pick(0)), (2, 2)).ravel(),
            lambda: table[1:9:2, 3],
            lambda: pick(1)[index()],
        ]
    )()


def writing(rng, pick, index, nested):
    table, mode = pick(2), rng.choice(["clip", "drop"])
    how = rng.choice(["set", "add", "min", "max", "multiply"])
    return rng.choice(
        [
            lambda: getattr(table.at[index()], how)(pick(1), mode=mode),
            lambda: getattr(table.at[index(), index()], how)(pick(0), mode=mode),
            lambda: table.at[pick(1) % 20, pick(1) % 3].add(pick(1), mode=mode),
            lambda: table.ravel().at[index()].set(pick(0)).reshape(table.shape),
            lambda: lax.dynamic_update_slice(table, pick(1).reshape(2, 2), (pick(0), pick(0))),
            lambda: table.at[:4, 1].set(pick(1)),
            lambda: pick(1).at[index()].set(pick(0), mode=mode),
        ]
    )()


def whole_arrays(rng, pick, index, nested):
    table, row = pick(2), pick(1)
    return rng.choice(
        [
            lambda: table.sum(0),
            lambda: table.max(),
            lambda: table.argmin(0),
            lambda: table[::-1] + row,
            lambda: table[3:7] @ row,
            lambda: jnp.cumsum(row),
            lambda: lax.cummax(row, reverse=True),
            lambda: jnp.roll(row, pick(0) % 4),
            lambda: jnp.pad(row[1:], (1, 0)),
            lambda: jnp.concatenate([row[2:], table[:2, 0]]),
            lambda: jnp.stack(jnp.split(row, 2)).T.ravel(),
        ]
    )()


def scanning(rng, pick, index, nested):
    inner, state = nested()
    outside = pick(2)

    def body(state, x):
        state = inner(state, x + outside[x % ROWS, 0])
        return state, state[-1]

    options = {"reverse": rng.random() < 0.3, "unroll": rng.choice([1, 1, True])}
    state, ys = lax.scan(body, state, pick(1), **options)
    return [*state, ys]


def looping(rng, pick, index, nested):
    inner, state = nested()
    turns = pick(0) % 4
    return lax.while_loop(
        lambda c: c[0] < turns, lambda c: (c[0] + 1, inner(c[1], c[0])), (jnp.int32(0), state)
    )[1]


def branching(rng, pick, index, nested):
    (first, state), (second, _) = nested(), nested()
    if rng.random() < 0.5:
        return lax.cond(pick(0) % 2 == 0, first, lambda state, _: state, state, pick(0))
    return lax.switch(pick(0) % 4, [first, lambda state, _: state, second], state, pick(0))


SIMPLE = [arithmetic, booleans, reading, reading, writing, writing, writing, whole_arrays] * 2
CONTROL = [scanning, looping, branching]
