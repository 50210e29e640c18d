"""Replays a program as the code of one thread.

JAX's arrays never change, but copying a table for each write would be too slow. So a write is
made in place whenever no value that is still needed lives in the same memory.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn, Var

from fastdyna.backends import operations
from fastdyna.backends.gpu import indexing
from fastdyna.backends.gpu.dense import on_registers
from fastdyna.backends.gpu.scalar import Builder, Scalar
from fastdyna.backends.gpu.values import (
    Table,
    Value,
    assign,
    constant,
    in_memory,
    in_registers,
    new_table,
    single,
    tabulate,
    window,
)
from fastdyna.backends.program import Program, bodies, scan_operands, variables, while_operands

Avals = Sequence[Any]
_SAME_ORDER = ("reshape", "squeeze", "copy", "stop_gradient")


@dataclasses.dataclass
class Replay:
    b: Builder = dataclasses.field(default_factory=Builder)
    _needed: list[Collection[Value]] = dataclasses.field(default_factory=list)

    def run(self, program: Program, arguments: Sequence[Value]) -> list[Value]:
        last_use: dict[Var, Any] = {
            var: eqn for eqn in program.eqns for var in variables(eqn.invars)
        }
        last_use |= dict.fromkeys(variables(program.outputs), None)
        values: dict[Var, Value] = {}

        def define(names: Sequence[Var], results: Sequence[Value]) -> None:
            values.update((v, x) for v, x in zip(names, results, strict=True) if v in last_use)

        def look_up(atom: Any) -> Value:
            return values[atom] if isinstance(atom, Var) else constant(atom.val, atom.aval.dtype)

        define(program.inputs, arguments)
        for var, array in program.constants.items():
            values[var] = constant(array, jax.typeof(array).dtype)
        with self.keeping(values.values()):
            for eqn in program.eqns:
                operands = [look_up(atom) for atom in eqn.invars]
                for var in variables(eqn.invars):
                    if last_use[var] is eqn:
                        values.pop(var, None)
                define(eqn.outvars, self._apply(eqn, operands))
        return [look_up(atom) for atom in program.outputs]

    @contextlib.contextmanager
    def keeping(self, values: Collection[Value]) -> Iterator[None]:
        """Within this, no write destroys one of `values`."""
        self._needed.append(values)
        yield
        self._needed.pop()

    def loop(
        self,
        start: Sequence[Value],
        avals: Avals,
        test: Callable[[list[Value]], Scalar],
        body: Callable[[list[Value]], Sequence[Value]],
    ) -> list[Value]:
        """A while loop. Each array of the carry has one table for its home."""
        homes: list[Table | None] = []
        for value, aval in zip(start, avals, strict=True):
            with self.keeping(homes):
                homes.append(self._owned(value, aval) if aval.size > 1 else None)
        return self._iterate(homes, avals, self._scalars(start, homes), test, body)

    def _iterate(
        self,
        homes: list[Table | None],
        avals: Avals,
        start: list[Scalar],
        test: Callable,
        body: Callable,
    ) -> list[Value]:
        def carry(scalars: list[Scalar]) -> list[Value]:
            source = iter(scalars)
            return [
                home or tabulate(aval.shape, lambda _: next(source))
                for home, aval in zip(homes, avals, strict=True)
            ]

        def tested(scalars: list[Scalar]) -> Scalar:
            with self.keeping(homes):
                return test(carry(scalars))

        return carry(self.b.loop(start, tested, lambda s: self._settle(body(carry(s)), homes)))

    def _scalars(self, values: Sequence[Value], homes: Sequence[Table | None]) -> list[Scalar]:
        homeless = (value for value, home in zip(values, homes, strict=True) if home is None)
        return [scalar for value in homeless for scalar in in_registers(self.b, value).flat]

    def _settle(self, values: Sequence[Value], homes: Sequence[Table | None]) -> list[Scalar]:
        """Moves arrays into their homes, and gives the scalars."""
        scalars, occupied = self._scalars(values, homes), {home.memory for home in homes if home}
        moves = []
        for value, home in zip(values, homes, strict=True):
            memory = value.memory if isinstance(value, Table) else None
            if home and memory is not home.memory:
                # An array in another's home must leave before that one moves in.
                moves.append((home, self._copy(value, home) if memory in occupied else value))
        for home, value in moves:
            assign(self.b, home, value)
        return scalars

    def _copy(self, value: Value, aval: Any) -> Table:
        return assign(self.b, new_table(aval.shape, aval.dtype), value)

    def _is_free(self, value: Value) -> bool:
        """Whether a value is all of a memory that may be overwritten."""
        if not (isinstance(value, Table) and value.memory.writable):
            return False
        needed = (other for values in self._needed for other in values if isinstance(other, Table))
        return value.size == value.memory.size and all(x.memory is not value.memory for x in needed)

    def _owned(self, value: Value, aval: Any) -> Table:
        return value if self._is_free(value) else self._copy(value, aval)

    def _apply(self, eqn: JaxprEqn, operands: list[Value]) -> Sequence[Value]:
        b, name = self.b, eqn.primitive.name
        if name in operations.CONTROL:
            return {"scan": self._scan, "while": self._while, "cond": self._cond}[name](
                eqn, operands
            )
        result: Any = eqn.outvars[0].aval
        is_table = bool(operands) and isinstance(operands[0], Table)
        if (
            is_table
            and name in _SAME_ORDER
            and not (name == "reshape" and eqn.params["dimensions"])
        ):
            return [operands[0]._replace(shape=result.shape)]
        others = [in_registers(b, operand) for operand in operands[1:]]
        if name in operations.WRITING:
            return [indexing.write(b, eqn, self._owned(operands[0], result), *others)]
        if name in operations.READING or (is_table and name == "slice"):
            return [indexing.read(b, eqn, in_memory(b, operands[0], result.dtype), *others)]
        return on_registers(b, eqn, *(in_registers(b, x) for x in operands[:1]), *others)

    def flag(self, program: Program, arguments: Sequence[Value]) -> Scalar:
        return in_registers(self.b, self.run(program, arguments)[0])[()]

    def _while(self, eqn: JaxprEqn, operands: list[Value]) -> list[Value]:
        test, body = bodies(eqn)
        tested, used, start = while_operands(eqn, operands)
        with self.keeping(tested + used):
            return self.loop(
                start,
                [var.aval for var in eqn.outvars],
                lambda carry: self.flag(test, tested + carry),
                lambda carry: self.run(body, used + carry),
            )

    def _scan(self, eqn: JaxprEqn, operands: list[Value]) -> list[Value]:
        b, (body,), length = self.b, bodies(eqn), eqn.params["length"]
        constants, carry, xs = scan_operands(eqn, operands)
        avals: Avals = [var.aval for var in eqn.outvars]
        ys = [new_table(aval.shape, aval.dtype) for aval in avals[len(carry) :]]
        unrolled = eqn.params["unroll"] >= length or not eqn.params["unroll"]
        if not unrolled:
            types = (var.aval.dtype for var in scan_operands(eqn, eqn.invars)[2])
            xs = [in_memory(b, x, dtype) for x, dtype in zip(xs, types, strict=True)]

        def row(x: Value, i: Scalar) -> Value:
            return window(b, x, [i], x.shape[1:]) if isinstance(x, Table) else x[i, ...]

        def turn(i: Scalar, carry: list[Value]) -> list[Value]:
            i = b("add", b("mul", i, -1), length - 1) if eqn.params["reverse"] else i
            results = self.run(body, [*constants, *carry, *(row(x, i) for x in xs)])
            for y, value in zip(ys, results[len(carry) :], strict=True):
                assign(b, row(y, i), value)
            return results[: len(carry)]

        with self.keeping(constants + xs):
            if not unrolled:
                return self.count(length, carry, avals[: len(carry)], turn) + ys
            for i in range(length):
                carry = turn(np.int32(i), carry)
        return carry + ys

    def count(
        self,
        length: int,
        start: list[Value],
        avals: Avals,
        body: Callable[[Scalar, list[Value]], list[Value]],
        running: Callable[[list[Value]], Scalar] = lambda _: np.True_,
    ) -> list[Value]:
        """A loop over 0..length-1 that stops early once it is not `running`."""
        b = self.b
        return self.loop(
            [single(np.int32(0)), *start],
            [np.int32(0), *avals],
            lambda carry: b("and", b("lt", carry[0][()], length), running(carry[1:])),
            lambda carry: [single(b("add", carry[0][()], 1)), *body(carry[0][()], carry[1:])],
        )[1:]

    def _cond(self, eqn: JaxprEqn, operands: list[Value]) -> list[Value]:
        """Each branch is a loop that turns once or not at all."""
        b, branches = self.b, bodies(eqn)
        which, arguments = in_registers(b, operands[0])[()], operands[1:]
        avals: Avals = [var.aval for var in eqn.outvars]
        homes: list[Table | None] = [None]
        for place, aval in enumerate(avals):
            # A table that some branch hands back untouched is best left where it is.
            untouched = (
                value
                for branch in branches
                for var, value in zip(branch.inputs, arguments, strict=True)
                if branch.outputs[place] is var and self._is_free(value)
            )
            with self.keeping(homes):
                home = next(untouched, new_table(aval.shape, aval.dtype)) if aval.size > 1 else None
            homes.append(home)

        scalars = [aval.dtype.type(0) for aval in avals if aval.size == 1]
        for number, branch in enumerate(branches):
            _, *results = self._iterate(
                homes,
                [np.True_, *avals],
                [b("eq", which, number), *scalars],
                lambda carry: carry[0][()],
                lambda _, branch=branch: [single(np.False_), *self.run(branch, arguments)],
            )
            scalars = self._scalars(results, homes[1:])
        return results
