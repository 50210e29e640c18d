"""What the fused back ends share: a loop taken apart into programs with explicit operands."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import Var

from fastdyna.backends.base import Backend, Carry
from fastdyna.backends.masking import check_carry
from fastdyna.backends.program import Program, renamed, trace, variables, with_changes


class Loop(NamedTuple):
    """Each program takes the loop's constants first. The carry is only what the step changes."""

    inputs: Program
    """(constants, i) to x."""
    running: Program | None
    """(constants, carry) to a flag."""
    step: Program
    """(constants, carry, x) to the carry."""
    length: int

    @property
    def programs(self) -> list[Program]:
        return [program for program in (self.inputs, self.running, self.step) if program]


class Fused(Backend):
    @abc.abstractmethod
    def run(self, loop: Loop, constants: list[Any], carry: list[Any]) -> list[Any]:
        """The final carry of one run. It must also work under `vmap`."""

    def loop(
        self,
        step: Callable[[Carry, Any], Carry],
        carry: Carry,
        *,
        inputs: Callable,
        length: int,
        running: Callable | None = None,
    ) -> Carry:
        leaves = jax.tree.leaves(carry)
        draw, x = trace(inputs, jnp.int32(0))
        test, _ = trace(running or (lambda _: True), carry)
        body, shapes = trace(step, carry, x)
        check_carry(carry, shapes)

        body, changed = body.changes()
        fixed = {i: leaf for i, leaf in enumerate(leaves) if i not in changed}
        programs = [_hoist(draw), _hoist(_given(test, fixed)), _hoist(_given(body, fixed))]
        constants = {id(x): x for program in programs for x in program.constants.values()}
        draw, test, body = (_opened(program, list(constants.values())) for program in programs)

        loop = Loop(draw, test if running else None, body, length)
        final = self.run(loop, list(constants.values()), [leaves[i] for i in changed])
        return with_changes(carry, changed, final)


def _given(program: Program, values: dict[int, Any]) -> Program:
    """The program with the inputs at some positions made constant."""
    inputs = [var for i, var in enumerate(program.inputs) if i not in values]
    constants = program.constants | {program.inputs[i]: value for i, value in values.items()}
    return Program(inputs, program.eqns, program.outputs, constants).pruned()


def _hoist(program: Program) -> Program:
    """Does now, once, the work that depends only on constants."""
    varying, invariant = set(program.inputs), set(program.constants)
    for eqn in program.eqns:
        if eqn.effects or varying.intersection(variables(eqn.invars)):
            varying.update(eqn.outvars)
        elif invariant.intersection(variables(eqn.invars)):
            invariant.update(eqn.outvars)
    # Work on literals alone stays inside too, where a compiler can fold it.
    inside = [eqn for eqn in program.eqns if not invariant.intersection(eqn.outvars)]
    outside = [eqn for eqn in program.eqns if not varying.intersection(eqn.outvars)]
    used = variables([*(atom for eqn in inside for atom in eqn.invars), *program.outputs])
    hoisted = [var for var in dict.fromkeys(used) if var in invariant]
    values = Program([], outside, hoisted, program.constants).pruned()([])
    constants = dict(zip(hoisted, values, strict=True))
    return Program(program.inputs, inside, program.outputs, constants).pruned()


def _opened(program: Program, constants: Sequence[Any]) -> Program:
    """The program with `constants`, which include its own, as its first inputs."""
    inputs = {id(value): Var(jax.typeof(value)) for value in constants}
    names = {var: inputs[id(value)] for var, value in program.constants.items()}
    eqns = [eqn.replace(invars=renamed(eqn.invars, names)) for eqn in program.eqns]
    return Program([*inputs.values(), *program.inputs], eqns, renamed(program.outputs, names), {})
