"""Runs a GPU kernel's scalar code on NumPy arrays, in the kernel's layout, without a card."""

import operator

import jax
import numpy as np
import scipy.special

from fastdyna.backends.gpu.kernel import Place
from fastdyna.backends.gpu.scalar import Compute, Load, Register, Store, While


def bits(x):
    return int(x) % 2 ** (8 * x.itemsize)


def wrapped(number, like):
    return np.uint64(number % 2**64).astype(like.dtype)


def divide(x, y):
    if x.dtype.kind == "f":
        return x / y
    return wrapped(abs(int(x)) // abs(int(y)) * int(np.sign(x)) * int(np.sign(y)), x)


def shift(move):
    def checked(x, count):
        assert 0 <= count < 8 * x.itemsize, "the shift is undefined"
        return wrapped(move(x, int(count)), x)

    return checked


OPERATIONS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "xor", "neg", "abs")},
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log1p", "sqrt")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tanh", "floor", "ceil")},
    "and": operator.and_,
    "or": operator.or_,
    "min": np.minimum,
    "max": np.maximum,
    "div": divide,
    "rem": lambda x, y: x - y * divide(x, y),
    "pow": np.power,
    "erf": scipy.special.erf,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "round_even": np.rint,
    "round_away": lambda x: np.copysign(np.floor(abs(np.float64(x)) + 0.5), x),
    "select": lambda flag, x, y: x if flag else y,
    "convert": lambda x: x,
    "mulhi": lambda x, y: wrapped(int(x) * int(y) >> 8 * x.itemsize, x),
    "clz": lambda x: wrapped(8 * x.itemsize - bits(x).bit_length(), x),
    "population_count": lambda x: wrapped(bits(x).bit_count(), x),
    "shift_left": shift(lambda x, n: bits(x) << n),
    "shift_right_logical": shift(lambda x, n: bits(x) >> n),
    "shift_right_arithmetic": shift(lambda x, n: int(x.view(f"i{x.itemsize}")) >> n),
}


def run_thread(plan, arrays, run):
    values = {}

    def value(x):
        return values[x] if isinstance(x, Register) else x

    def locate(memory, address):
        i = int(value(address))
        assert 0 <= i < memory.size, "the address is out of range"
        if plan.places[memory] is Place.RUN_MAJOR:
            return run * memory.size + i
        return i if plan.places[memory] is Place.COMMON else i * plan.runs + run

    def execute(code):
        for instruction in code:
            match instruction:
                case Compute(result, "bitcast", (x,)):
                    values[result] = value(x).view(result.dtype)
                case Compute(result, operation, operands):
                    assert len({x.dtype for x in operands[operation == "select" :]}) == 1
                    values[result] = OPERATIONS[operation](*map(value, operands)).astype(
                        result.dtype
                    )
                case Load(result, memory, address):
                    values[result] = arrays[memory][locate(memory, address)]
                case Store(memory, address, new, when):
                    assert memory.writable and new.dtype == memory.dtype
                    if value(when):
                        arrays[memory][locate(memory, address)] = value(new)
                case While(carry, start, test, flag, body, following):
                    values.update(zip(carry, [value(x) for x in start], strict=True))
                    while execute(test) or value(flag):
                        execute(body)
                        values.update(zip(carry, [value(x) for x in following], strict=True))

    with np.errstate(all="ignore"):
        execute(plan.code)


def launch(plan, inputs, carry):
    def on_host(*operands):
        # Memory starts as rubbish, as it does on a card.
        arrays = {m: np.full(m.size * plan.runs, 123, m.dtype) for m in plan.places}
        arrays.update(zip(plan.inputs + plan.carry, map(np.array, operands), strict=True))
        for run in range(plan.runs):
            run_thread(plan, arrays, run)
        return [arrays[memory] for memory in plan.carry]

    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in carry]
    return jax.pure_callback(on_host, shapes, *inputs, *carry)
