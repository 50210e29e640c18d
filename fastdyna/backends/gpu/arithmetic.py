"""JAX's elementwise operations as scalar code, with XLA's results in the corner cases."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import lax

from fastdyna.backends.base import Unsupported
from fastdyna.backends.gpu.scalar import Builder, Scalar

# Giles, "Approximating the erfinv function" (2010): the centre, then the tails.
_ERF_INV = (
    (2.81022636e-08, -0.000200214257),
    (3.43273939e-07, 0.000100950558),
    (-3.5233877e-06, 0.00134934322),
    (-4.39150654e-06, -0.00367342844),
    (0.00021858087, 0.00573950773),
    (-0.00125372503, -0.0076224613),
    (-0.00417768164, 0.00943887047),
    (0.246640727, 1.00167406),
    (1.50140941, 2.83297682),
)


def elementwise(b: Builder, name: str, params: dict[str, Any], *x: Scalar) -> Scalar:
    if name in _COMPOSED:
        return _COMPOSED[name](b, params, *x)
    return b(name, *x)


def _like(x: Scalar, number: float) -> Scalar:
    return np.asarray(number).astype(x.dtype)[()]


def _convert(b: Builder, params: dict[str, Any], x: Scalar) -> Scalar:
    dtype = np.dtype(params["new_dtype"])
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return b.convert(x, dtype)
    # A float that is out of range saturates, and NaN becomes 0.
    result, limits = b.convert(x, dtype), np.iinfo(dtype)
    result = b.select(b("le", x, limits.min), dtype.type(limits.min), result)
    result = b.select(b("ge", x, limits.max), dtype.type(limits.max), result)
    return b.select(b("eq", x, x), result, dtype.type(0))


def _bitcast(b: Builder, params: dict[str, Any], x: Scalar) -> Scalar:
    if np.dtype(params["new_dtype"]).itemsize != x.dtype.itemsize:
        raise Unsupported("the step reinterprets bits as a type of another size")
    return b.compute("bitcast", (x,), params["new_dtype"])


def _divide(name: str, b: Builder, params: Any, x: Scalar, y: Scalar) -> Scalar:
    if x.dtype.kind == "f" and name == "rem":
        raise Unsupported("the step takes the remainder of a float")
    if x.dtype.kind == "f":
        return b(name, x, y)
    by_zero = unsafe = b("eq", y, 0)
    if x.dtype.kind == "i":
        unsafe = b("or", by_zero, b("and", b("eq", x, np.iinfo(x.dtype).min), b("eq", y, -1)))
    result = b(name, x, b.select(unsafe, _like(y, 1), y))
    return b.select(by_zero, _like(x, -1) if name == "div" else x, result)


def _shift(name: str, b: Builder, params: Any, x: Scalar, count: Scalar) -> Scalar:
    last = 8 * x.dtype.itemsize - 1
    count = b.convert(count, f"uint{last + 1}")
    shifted = b(name, x, b.convert(b("min", count, last), x.dtype))
    if name == "shift_right_arithmetic":
        return shifted
    return b.select(b("le", count, last), shifted, _like(x, 0))


def _select_n(b: Builder, params: Any, which: Scalar, *cases: Scalar) -> Scalar:
    result = cases[0]
    for number, case in enumerate(cases[1:], 1):
        result = b.select(which if which.dtype == bool else b("ge", which, number), case, result)
    return result


def _integer_pow(b: Builder, params: dict[str, Any], x: Scalar) -> Scalar:
    result = _like(x, 1)
    for bit in f"{abs(params['y']):b}":
        result = b("mul", result, result)
        result = b("mul", result, x) if bit == "1" else result
    return b("div", _like(x, 1), result) if params["y"] < 0 else result


def _sign(b: Builder, params: Any, x: Scalar) -> Scalar:
    return b.select(b("gt", x, 0), _like(x, 1), b.select(b("lt", x, 0), _like(x, -1), x))


def _round(b: Builder, params: dict[str, Any], x: Scalar) -> Scalar:
    to_even = params["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN
    return b("round_even" if to_even else "round_away", x)


def _erf_inv(b: Builder, params: Any, x: Scalar) -> Scalar:
    if x.dtype != np.float32:
        raise Unsupported(f"the step uses `erf_inv` on {x.dtype}")
    w = b("neg", b("log1p", b("neg", b("mul", x, x))))
    central = b("lt", w, 5)
    w = b.select(central, b("sub", w, 2.5), b("sub", b("sqrt", w), 3))
    terms = (b.select(central, np.float32(near), np.float32(far)) for near, far in _ERF_INV)
    factor = functools.reduce(lambda total, term: b("add", b("mul", total, w), term), terms)
    return b("mul", x, b.select(b("eq", b("abs", x), 1), np.float32(np.inf), factor))


_COMPOSED: dict[str, Callable[..., Scalar]] = {
    "add_any": lambda b, _, x, y: b("add", x, y),
    "bitcast_convert_type": _bitcast,
    "clamp": lambda b, _, low, x, high: b("min", b("max", x, low), high),
    "convert_element_type": _convert,
    "erf_inv": _erf_inv,
    "integer_pow": _integer_pow,
    "is_finite": lambda b, _, x: b("lt", b("abs", x), np.inf),
    "logistic": lambda b, _, x: b("div", _like(x, 1), b("add", b("exp", b("neg", x)), 1)),
    "not": lambda b, _, x: b("xor", x, _like(x, -1)),
    "pow": lambda b, _, x, y: b("pow", x, b.convert(y, x.dtype)),
    "round": _round,
    "select_n": _select_n,
    "sign": _sign,
    "square": lambda b, _, x: b("mul", x, x),
    **{name: functools.partial(_divide, name) for name in ("div", "rem")},
    **{
        name: functools.partial(_shift, name)
        for name in ("shift_left", "shift_right_arithmetic", "shift_right_logical")
    },
}
