"""Replays a step in a form that XLA's CPU compiler turns into good scalar code.

Left alone, XLA recomputes a cheap value in each of its consumers, and copies a whole table
whenever it cannot prove that a read comes before a write.
"""

import collections
from collections.abc import Sequence
from typing import Any

from jax.extend.core import JaxprEqn, Var

from fastdyna.backends import operations
from fastdyna.backends.cpu.native import RANDOM, apply_natively, is_trivial, pin
from fastdyna.backends.program import Program, is_write, variables


def replay_steered(program: Program, arguments: list[Any]) -> list[Any]:
    program = program.merged()
    overwritten: set[Any] = {eqn.invars[0] for eqn in program.eqns if _overwrites_a_table(eqn)}
    pinned = _worth_pinning(program, overwritten)
    reads: dict[Any, list[Any]] = collections.defaultdict(list)

    def apply(eqn: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        if _overwrites_a_table(eqn) and reads[eqn.invars[0]]:
            operands[-1] = pin(operands[-1], *reads[eqn.invars[0]])
        results = zip(eqn.outvars, apply_natively(eqn, operands, replay_steered), strict=True)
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
    """Values that several fusions need or a gather reads, indices, and reads before a write."""
    fusions: dict[Var, set[Any]] = collections.defaultdict(set)
    for var in variables(program.outputs):
        fusions[var].add(var)
    pinned: set[Var] = set()
    indices: set[Var] = set()
    gathered = set(variables([e.invars[0] for e in program.eqns if e.primitive.name == "gather"]))
    for eqn in reversed(program.eqns):
        name, operands = eqn.primitive.name, variables(eqn.invars)
        needed_by = set().union(*(fusions[var] for var in eqn.outvars))
        is_index = bool(indices.intersection(eqn.outvars))
        if _reads_one_of(eqn, overwritten):
            pinned.update(eqn.outvars)
            needed_by = {eqn}
        elif is_write(eqn) or name in operations.CONTROL | RANDOM:
            needed_by = {eqn}
        elif is_trivial(eqn):
            indices.update(operands if is_index else ())
        elif gathered.intersection(eqn.outvars) or (
            (len(needed_by) > 1 or is_index)
            and (_is_small(eqn.outvars[0]) or name in operations.REDUCING)
        ):
            pinned.update(eqn.outvars)
            needed_by = {eqn}
        if name == "dynamic_slice":
            indices.update(variables(eqn.invars[1:]))
        for var in operands:
            fusions[var] |= needed_by
    return pinned
