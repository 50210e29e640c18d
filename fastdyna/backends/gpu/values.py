"""Where a thread keeps an array: one register for each entry, or a table in memory."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastdyna.backends.base import Unsupported
from fastdyna.backends.gpu.scalar import Builder, Memory, Scalar

MAX_REGISTERS = 2048
_UNROLLED_COPY = 64


class Table(NamedTuple):
    """An array in row-major order, somewhere in a memory."""

    memory: Memory
    offset: Scalar
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)


Value = Any
"""A table, or a NumPy array of scalars."""


def stored_type(dtype: Any) -> np.dtype:
    """Memory holds words of 32 or 64 bits."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "biuf" or dtype == np.float16:
        raise Unsupported(f"the step uses values of type {dtype}")
    return dtype if dtype.itemsize >= 4 else np.dtype(np.int32)


def new_table(shape: Sequence[int], dtype: Any, writable: bool = True) -> Table:
    memory = Memory(math.prod(shape), stored_type(dtype), writable)
    return Table(memory, np.int32(0), tuple(shape), np.dtype(dtype))


def check_fits(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_REGISTERS:
        raise Unsupported(
            f"the step works on a whole array of shape {tuple(shape)}; one with over "
            f"{MAX_REGISTERS:,} entries can only be read and written by index"
        )


def tabulate(shape: Sequence[int], entry: Callable[[tuple[int, ...]], Scalar]) -> np.ndarray:
    check_fits(shape)
    result = np.empty(shape, object)
    for index in np.ndindex(*shape):
        result[index] = entry(index)
    return result


def single(scalar: Scalar) -> np.ndarray:
    return tabulate((), lambda _: scalar)


def constant(array: Any, dtype: Any) -> np.ndarray:
    array = np.asarray(array, dtype)
    return tabulate(array.shape, lambda index: array[index])


def position(b: Builder, shape: Sequence[int], index: Sequence[Any]) -> Scalar:
    """The row-major position of an index whose parts are int32 scalars or plain numbers."""
    total = np.int32(0)
    for axis, i in enumerate(index):
        i = np.int32(i) if isinstance(i, int) else i
        total = b("add", total, b("mul", i, math.prod(shape[axis + 1 :])))
    return total


def window(b: Builder, table: Table, corner: Sequence[Any], shape: Sequence[int]) -> Table:
    """The entries that start at `corner`, as an array of `shape`."""
    offset = b("add", table.offset, position(b, table.shape, corner))
    return table._replace(offset=offset, shape=tuple(shape))


def load(b: Builder, table: Table, place: Scalar) -> Scalar:
    return b.convert(b.load(table.memory, b("add", table.offset, place)), table.dtype)


def store(b: Builder, table: Table, place: Scalar, value: Scalar, when: Scalar = np.True_) -> None:
    b.store(table.memory, b("add", table.offset, place), b.convert(value, table.memory.dtype), when)


def in_registers(b: Builder, value: Value) -> np.ndarray:
    if not isinstance(value, Table):
        return value
    return tabulate(value.shape, lambda index: load(b, value, position(b, value.shape, index)))


def assign(b: Builder, target: Table, value: Value) -> Table:
    """Copies a value into a table that it does not overlap."""
    if isinstance(value, Table) and value.size > _UNROLLED_COPY:

        def copy_one(carry: list[Scalar]) -> list[Scalar]:
            store(b, target, carry[0], load(b, value, carry[0]))
            return [b("add", carry[0], 1)]

        b.loop([np.int32(0)], lambda carry: b("lt", carry[0], value.size), copy_one)
    else:
        for place, scalar in enumerate(in_registers(b, value).flat):
            store(b, target, np.int32(place), scalar)
    return target


def in_memory(b: Builder, value: Value, dtype: Any) -> Table:
    """Only memory can be indexed by a value that is not known until the kernel runs."""
    return value if isinstance(value, Table) else assign(b, new_table(value.shape, dtype), value)
