"""The code of one GPU thread: arithmetic on scalars, loads, stores and while loops."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastdyna.backends.base import Unsupported

MAX_INSTRUCTIONS = 30_000
COMPARISONS = frozenset({"eq", "ne", "lt", "le", "gt", "ge"})

# Addresses are mostly constants. Folding them here keeps the code short.
_FOLDED: dict[str, Callable] = {
    "add": np.add,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
}
_FOLDED |= {"and": np.bitwise_and, "ge": np.greater_equal, "le": np.less_equal, "lt": np.less}


@dataclasses.dataclass(frozen=True, eq=False)
class Register:
    dtype: np.dtype


Scalar = Any
"""A register, or a NumPy scalar for a constant."""


@dataclasses.dataclass(frozen=True, eq=False)
class Memory:
    """A flat array that belongs to one run. Indices into it are always in range."""

    size: int
    dtype: np.dtype
    writable: bool = True


class Compute(NamedTuple):
    """As the `lax` operation of that name, but undefined for a zero divisor or too long a shift."""

    result: Register
    operation: str
    operands: tuple[Scalar, ...]


class Load(NamedTuple):
    result: Register
    memory: Memory
    address: Scalar


class Store(NamedTuple):
    memory: Memory
    address: Scalar
    value: Scalar
    when: Scalar


class While(NamedTuple):
    """Sets `carry` to `start`, then while `test` leaves `flag` true, to `following` of `body`."""

    carry: list[Register]
    start: list[Scalar]
    test: "Code"
    flag: Scalar
    body: "Code"
    following: list[Scalar]


Code = list[Compute | Load | Store | While]


def instructions(code: Code) -> Iterator[Compute | Load | Store]:
    for instruction in code:
        if isinstance(instruction, While):
            yield from instructions(instruction.test + instruction.body)
        else:
            yield instruction


def is_constant(value: Scalar, number: Any) -> bool:
    return not isinstance(value, Register) and value == number


class Builder:
    """Writes code, one instruction for each call."""

    def __init__(self) -> None:
        self.code: Code = []
        self._count = 0

    def _emit(self, instruction: Compute | Load | Store | While) -> None:
        self._count += 1
        if self._count > MAX_INSTRUCTIONS:
            raise Unsupported(f"the step needs over {MAX_INSTRUCTIONS:,} scalar instructions")
        self.code.append(instruction)

    def compute(self, operation: str, operands: Sequence[Scalar], dtype: Any) -> Register:
        result = Register(np.dtype(dtype))
        self._emit(Compute(result, operation, tuple(operands)))
        return result

    def __call__(self, operation: str, first: Scalar, *others: Scalar | float) -> Scalar:
        """An operation on values of one type. Plain numbers take the type of the first."""
        dtype = first.dtype
        operands = [first, *(x if isinstance(x, Register) else dtype.type(x) for x in others)]
        if dtype.kind != "f":
            if operation in _FOLDED and not any(isinstance(x, Register) for x in operands):
                return _FOLDED[operation](*operands)
            neutral = {"add": 0, "mul": 1}.get(operation)
            if neutral is not None and any(is_constant(x, neutral) for x in operands):
                return operands[1] if is_constant(first, neutral) else first
        return self.compute(operation, operands, bool if operation in COMPARISONS else dtype)

    def select(self, flag: Scalar, chosen: Scalar, otherwise: Scalar) -> Scalar:
        if not isinstance(flag, Register):
            return chosen if flag else otherwise
        return self.compute("select", (flag, chosen, otherwise), chosen.dtype)

    def convert(self, value: Scalar, dtype: Any) -> Scalar:
        if value.dtype == dtype:
            return value
        if np.dtype(dtype).kind == "b":
            return self("ne", value, 0)
        if not isinstance(value, Register) and value.dtype.kind != "f":
            return value.astype(dtype)
        return self.compute("convert", (value,), dtype)

    def load(self, memory: Memory, address: Scalar) -> Register:
        result = Register(memory.dtype)
        self._emit(Load(result, memory, address))
        return result

    def store(
        self, memory: Memory, address: Scalar, value: Scalar, when: Scalar = np.True_
    ) -> None:
        self._emit(Store(memory, address, value, when))

    def loop(
        self,
        start: Sequence[Scalar],
        test: Callable[[list[Scalar]], Scalar],
        body: Callable[[list[Scalar]], Sequence[Scalar]],
    ) -> list[Scalar]:
        """A while loop, and its final carry."""
        carry, outer = [Register(value.dtype) for value in start], self.code
        self.code = []
        flag = test(list(carry))
        test_code, self.code = self.code, []
        following = list(body(list(carry)))
        body_code, self.code = self.code, outer
        self._emit(While(carry, list(start), test_code, flag, body_code, following))
        return list(carry)
