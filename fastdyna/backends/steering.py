"""Replays a step in a form that XLA's CPU compiler turns into good scalar code.

Left alone, XLA recomputes a cheap value in each of its consumers, copies a whole table whenever
it cannot prove that a read comes before a write, and calls its runtime for a scatter.
"""

import collections
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import JaxprEqn, Var

from fastdyna.backends import operations
from fastdyna.backends.base import Unsupported
from fastdyna.backends.program import (
    Program,
    bind,
    bodies,
    is_write,
    rescan,
    shape_of,
    variables,
    while_operands,
)

_RANDOM = frozenset(
    {"random_bits", "random_fold_in", "random_seed", "random_split", "random_unwrap", "random_wrap"}
)
_COMBINE = {
    "scatter": lambda old, new: new,
    "scatter-add": lax.add,
    "scatter-sub": lax.sub,
    "scatter-mul": lax.mul,
    "scatter-min": lax.min,
    "scatter-max": lax.max,
}
_LIBRARY_SIZE = 4096  # XLA hands a reduction this large to a library, outside the native loop
_COMPARISONS = frozenset({"eq", "ge", "gt", "le", "lt", "ne"})
_CHEAP_ON_ONE_VALUE = frozenset(
    {"add", "and", "convert_element_type", "mul", "not", "sub"}
    | {"shift_left", "shift_right_arithmetic", "shift_right_logical"}
)


def check_compiles_whole(program: Program) -> None:
    """Refuses now what XLA would refuse later, when it is too late to fall back."""
    operations.check_operations(program, operations.ORDINARY | _RANDOM)
    for eqn in program.all_eqns():
        name = eqn.primitive.name
        if name in _COMBINE and eqn.params["dimension_numbers"].operand_batching_dims:
            raise Unsupported("the step has a scatter under `vmap`")
        if name.startswith(("reduce_", "dot_")) and _terms(eqn) >= _LIBRARY_SIZE:
            raise Unsupported(
                f"the step has a `{name}` of {_terms(eqn):,} terms;"
                f" the limit is {_LIBRARY_SIZE - 1:,}"
            )


def _terms(eqn: JaxprEqn) -> int:
    shape = shape_of(eqn.invars[0])
    if eqn.primitive.name != "dot_general":
        return math.prod(shape)
    summed = eqn.params["dimension_numbers"][0][0]
    return math.prod(shape_of(eqn.outvars[0])) * math.prod(shape[axis] for axis in summed)


@functools.partial(jax.jit, keep_unused=True)
def _first(value: Any, *others: Any) -> Any:
    return value | False if value.dtype == bool else value * 1


def pin(value: Any, *after: Any) -> Any:
    """`value`, computed once, and not before `after`. LLVM later inlines the call for free."""
    return set_xla_metadata(_first(value, *after), inlineable="false")


def replay_steered(program: Program, arguments: list[Any]) -> list[Any]:
    program = program.merged()
    overwritten: set[Any] = {eqn.invars[0] for eqn in program.eqns if _overwrites_a_table(eqn)}
    pinned = _worth_pinning(program, overwritten)
    reads: dict[Any, list[Any]] = collections.defaultdict(list)

    def apply(eqn: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        name = eqn.primitive.name
        if name in operations.CONTROL:
            return _control(eqn, operands)
        if _overwrites_a_table(eqn) and reads[eqn.invars[0]]:
            operands[-1] = pin(operands[-1], *reads[eqn.invars[0]])
        if name in _COMBINE:
            return [_scatter(eqn, *operands)]
        computed = [_dot(eqn, *operands)] if name == "dot_general" else bind(eqn, operands)
        results = zip(eqn.outvars, computed, strict=True)
        values = [pin(value) if var in pinned else value for var, value in results]
        if _reads_one_of(eqn, overwritten):
            reads[eqn.invars[0]] += values
        return values

    return program(arguments, apply)


def _is_small(atom: Any) -> bool:
    return atom.aval.size <= 64


def _overwrites_a_table(eqn: JaxprEqn) -> bool:
    return is_write(eqn) and not _is_small(eqn.invars[0])


def _reads_one_of(eqn: JaxprEqn, tables: set[Var]) -> bool:
    return eqn.primitive.name in ("dynamic_slice", "gather", "slice") and any(
        var in tables for var in variables(eqn.invars[:1])
    )


def _worth_pinning(program: Program, overwritten: set[Var]) -> set[Var]:
    """Values that several fusions need, indices, and reads that must precede a write."""
    fusions: dict[Var, set[Any]] = collections.defaultdict(set)
    for var in variables(program.outputs):
        fusions[var].add(var)
    pinned: set[Var] = set()
    indices: set[Var] = set()
    for eqn in reversed(program.eqns):
        name, operands = eqn.primitive.name, variables(eqn.invars)
        needed_by = set().union(*(fusions[var] for var in eqn.outvars))
        is_index = bool(indices.intersection(eqn.outvars))
        if _reads_one_of(eqn, overwritten):
            pinned.update(eqn.outvars)
            needed_by = {eqn}
        elif is_write(eqn) or name in operations.CONTROL | _RANDOM:
            needed_by = {eqn}
        elif _is_trivial(eqn):
            indices.update(operands if is_index else ())
        elif (len(needed_by) > 1 or is_index) and _is_small(eqn.outvars[0]):
            pinned.update(eqn.outvars)
            needed_by = {eqn}
        if name == "dynamic_slice":
            indices.update(variables(eqn.invars[1:]))
        for var in operands:
            fusions[var] |= needed_by
    return pinned


def _is_trivial(eqn: JaxprEqn) -> bool:
    """Whether doing an operation again costs less than a trip through memory."""
    name = eqn.primitive.name
    cheap = name in _CHEAP_ON_ONE_VALUE and len(variables(eqn.invars)) < 2
    return cheap or name in _COMPARISONS or name in operations.REARRANGING


def _control(eqn: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
    programs = bodies(eqn)
    if eqn.primitive.name == "scan":
        return rescan(eqn, operands, lambda arguments: replay_steered(programs[0], arguments))
    if eqn.primitive.name == "while":
        tested, used, carry = while_operands(eqn, operands)
        return lax.while_loop(
            lambda carry: replay_steered(programs[0], [*tested, *carry])[0],
            lambda carry: replay_steered(programs[1], [*used, *carry]),
            carry,
        )
    branches = [lambda x, program=program: replay_steered(program, x) for program in programs]
    return lax.switch(operands[0], branches, operands[1:])


def _dot(eqn: JaxprEqn, *operands: Any) -> Any:
    """A matrix product as elementwise products and a sum, which need no library."""
    aval: Any = eqn.outvars[0].aval
    left, right = operations.as_matrices(
        eqn.params, *(jnp.asarray(x, aval.dtype) for x in operands)
    )
    return (left[:, :, None] * right[:, None]).sum(-1).astype(aval.dtype).reshape(aval.shape)


def _scatter(eqn: JaxprEqn, table: Any, indices: Any, updates: Any) -> Any:
    """A scatter as a loop that writes one window at a time."""
    dims, combine = eqn.params["dimension_numbers"], _COMBINE[eqn.primitive.name]
    table, indices, updates = map(jnp.asarray, (table, indices, updates))
    count = math.prod(indices.shape[:-1])
    sizes = iter(updates.shape[d] for d in dims.update_window_dims)
    window = [1 if d in dims.inserted_window_dims else next(sizes) for d in range(table.ndim)]
    indices = indices.reshape(count, indices.shape[-1])
    order = [d for d in range(updates.ndim) if d not in dims.update_window_dims]
    updates = updates.transpose([*order, *dims.update_window_dims]).reshape(count, *window)

    def write(table: Any, index: Any, new: Any) -> Any:
        corner = [np.zeros((), index.dtype)] * table.ndim
        inside = True
        for d, i in zip(dims.scatter_dims_to_operand_dims, index, strict=True):
            corner[d] = i
            inside &= (i >= 0) & (i <= table.shape[d] - window[d])
        old = lax.dynamic_slice(table, corner, window, allow_negative_indices=False)
        new = combine(old, new)
        if eqn.params["mode"] != lax.GatherScatterMode.CLIP:
            new = jnp.where(inside, new, old)
        return lax.dynamic_update_slice(table, pin(new), corner, allow_negative_indices=False)

    if count == 1:
        return write(table, indices[0], updates[0])
    return lax.scan(lambda table, x: (write(table, *x), None), table, (indices, updates))[0]
