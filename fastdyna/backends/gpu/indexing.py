"""Reads and writes at computed indices, with JAX's rules for those out of range."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from fastdyna.backends.gpu.scalar import Builder, Scalar
from fastdyna.backends.gpu.values import Table, Value, load, position, store, tabulate, window

_READ_AT_ONCE = 128
_COMBINE = {f"scatter-{name}": name for name in ("add", "sub", "mul", "min", "max")}


def read(b: Builder, eqn: JaxprEqn, table: Table, *indices: np.ndarray) -> Value:
    params, name = eqn.params, eqn.primitive.name
    aval: Any = eqn.outvars[0].aval
    if name == "gather":
        return _gather(b, params, aval.shape, table, indices[0])
    if name == "slice":
        corner, strides = list(params["start_indices"]), params["strides"]
    else:
        corner, strides = (
            _corner(b, table, {axis: i[()] for axis, i in enumerate(indices)}, aval.shape)[0],
            None,
        )
    strides = strides or [1] * aval.ndim
    first = window(b, table, corner, aval.shape)
    if aval.size > _READ_AT_ONCE and set(strides) == {1} and _is_contiguous(aval.shape, table):
        return first
    return tabulate(
        aval.shape,
        lambda i: load(
            b, first, position(b, table.shape, [int(n) for n in np.multiply(i, strides)])
        ),
    )


def write(b: Builder, eqn: JaxprEqn, table: Table, *operands: np.ndarray) -> Table:
    """Changes `table` in place."""
    if eqn.primitive.name != "dynamic_update_slice":
        return _scatter(b, eqn, table, *operands)
    new, *indices = operands
    corner, _ = _corner(b, table, {axis: i[()] for axis, i in enumerate(indices)}, new.shape)
    first = window(b, table, corner, new.shape)
    for index in np.ndindex(*new.shape):
        store(b, first, position(b, table.shape, index), new[index])
    return table


def _is_contiguous(sizes: Sequence[int], table: Table) -> bool:
    first = next(axis for axis, size in enumerate(sizes) if size > 1)
    return math.prod(sizes[first + 1 :]) == math.prod(table.shape[first + 1 :])


def _corner(
    b: Builder, table: Table, starts: dict[int, Scalar], sizes: Sequence[int]
) -> tuple[list[Scalar], Scalar]:
    """The nearest corner at which a window fits, and whether that is the one asked for."""
    corner: list[Scalar] = [np.int32(0)] * len(sizes)
    inside = np.True_
    for axis, start in starts.items():
        last = min(table.shape[axis] - sizes[axis], np.iinfo(start.dtype).max)
        inside = b("and", inside, b("le", start, last))
        if start.dtype.kind == "i":
            inside, start = b("and", inside, b("ge", start, 0)), b("max", start, 0)
        corner[axis] = b.convert(b("min", start, last), np.int32) if last else np.int32(0)
    return corner, inside


def _gather(
    b: Builder, params: dict[str, Any], shape: Sequence[int], table: Table, indices: np.ndarray
) -> np.ndarray:
    dims, sizes = params["dimension_numbers"], params["slice_sizes"]
    dropped = (*dims.collapsed_slice_dims, *dims.operand_batching_dims)
    batching = dict(zip(dims.operand_batching_dims, dims.start_indices_batching_dims, strict=True))
    windows = _windows(b, table, indices, dims.start_index_map, batching, sizes)

    def entry(index: tuple[int, ...]) -> Scalar:
        which, place = _split(b, index, dims.offset_dims, dropped, table)
        first, inside = windows[which]
        value = load(b, first, place)
        if params["mode"] != lax.GatherScatterMode.FILL_OR_DROP:
            return value
        return b.select(inside, value, table.dtype.type(params["fill_value"]))

    return tabulate(shape, entry)


def _scatter(
    b: Builder, eqn: JaxprEqn, table: Table, indices: np.ndarray, new: np.ndarray
) -> Table:
    dims = eqn.params["dimension_numbers"]
    dropped = (*dims.inserted_window_dims, *dims.operand_batching_dims)
    batching = dict(
        zip(dims.operand_batching_dims, dims.scatter_indices_batching_dims, strict=True)
    )
    extents = (new.shape[axis] for axis in dims.update_window_dims)
    sizes = [1 if axis in dropped else next(extents) for axis in range(len(table.shape))]
    windows = _windows(b, table, indices, dims.scatter_dims_to_operand_dims, batching, sizes)
    clip = eqn.params["mode"] == lax.GatherScatterMode.CLIP
    for index in np.ndindex(*new.shape):
        which, place = _split(b, index, dims.update_window_dims, dropped, table)
        (first, inside), value = windows[which], new[index]
        if eqn.primitive.name in _COMBINE:
            value = b(_COMBINE[eqn.primitive.name], load(b, first, place), value)
        store(b, first, place, value, np.True_ if clip else inside)
    return table


def _windows(
    b: Builder,
    table: Table,
    indices: np.ndarray,
    indexed_axes: Sequence[int],
    batching: dict[int, int],
    sizes: Sequence[int],
) -> dict[tuple[int, ...], tuple[Table, Scalar]]:
    """For each index vector, where its window starts and whether it is in range."""
    windows = {}
    for which in np.ndindex(*indices.shape[:-1]):
        starts = dict(zip(indexed_axes, indices[which], strict=True))
        starts |= {axis: np.int32(which[source]) for axis, source in batching.items()}
        corner, inside = _corner(b, table, starts, sizes)
        windows[which] = window(b, table, corner, sizes), inside
    return windows


def _split(
    b: Builder,
    index: Sequence[int],
    window_axes: Sequence[int],
    dropped: Sequence[int],
    table: Table,
) -> tuple[tuple[int, ...], Scalar]:
    """An index into gathered values or updates as a window and a place within it."""
    which = tuple(i for axis, i in enumerate(index) if axis not in window_axes)
    within = (index[axis] for axis in window_axes)
    offsets = [0 if axis in dropped else next(within) for axis in range(len(table.shape))]
    return which, position(b, table.shape, offsets)
