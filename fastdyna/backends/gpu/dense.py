"""Operations on whole arrays, unrolled over the registers that hold their entries."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn

from fastdyna.backends import operations
from fastdyna.backends.gpu.arithmetic import elementwise
from fastdyna.backends.gpu.scalar import Builder, Scalar
from fastdyna.backends.gpu.values import check_fits, constant, stored_type, tabulate

_FOLDS = {"sum": "add", "prod": "mul", "max": "max", "min": "min", "and": "and", "or": "or"}


def on_registers(b: Builder, eqn: JaxprEqn, *x: np.ndarray) -> list[np.ndarray]:
    name, params = eqn.primitive.name, eqn.params
    aval: Any = eqn.outvars[0].aval
    check_fits(aval.shape)
    stored_type(aval.dtype)
    if name in operations.ELEMENTWISE:
        x = tuple(np.broadcast_to(operand, aval.shape) for operand in x)
        return [tabulate(aval.shape, lambda i: elementwise(b, name, params, *(v[i] for v in x)))]
    if name in operations.REARRANGING:
        return _rearranged(name, params, aval, *x)
    if name == "dot_general":
        return [_dot(b, params, aval, *x)]
    if name.startswith("cum"):
        return [_cumulative(b, _FOLDS[name.removeprefix("cum")], params, x[0])]
    rows = _rows(x[0], params["axes"])
    if name.startswith("arg"):
        better = "gt" if name == "argmax" else "lt"
        return [tabulate(aval.shape, lambda i: _position_of_best(b, better, rows[i], aval.dtype))]
    fold = _FOLDS[name.removeprefix("reduce_")]
    return [tabulate(aval.shape, lambda i: _fold(b, fold, list(rows[i]), aval.dtype))]


def _rearranged(name: str, params: dict[str, Any], aval: Any, *x: np.ndarray) -> list[np.ndarray]:
    match name:
        case "split":
            return np.split(x[0], np.cumsum(params["sizes"])[:-1], params["axis"])
        case "unstack":
            rows = np.moveaxis(x[0], params["axis"], 0)
            return [rows[i, ...] for i in range(len(rows))]
        case "broadcast_in_dim":
            sizes = dict(zip(params["broadcast_dimensions"], x[0].shape, strict=True))
            aligned = x[0].reshape([sizes.get(axis, 1) for axis in range(aval.ndim)])
            result = np.broadcast_to(aligned, aval.shape)
        case "concatenate":
            result = np.concatenate(x, params["dimension"])
        case "stack":
            result = np.stack(x, params["axis"])
        case "iota":
            result = constant(np.indices(aval.shape)[params["dimension"]], aval.dtype)
        case "pad":
            result = _padded(x[0], x[1][()], params["padding_config"], aval.shape)
        case "rev":
            result = np.flip(x[0], params["dimensions"])
        case "slice":
            strides = params["strides"] or [1] * aval.ndim
            cuts: Any = map(slice, params["start_indices"], params["limit_indices"], strides)
            index: Any = (*cuts, ...)
            result = x[0][index]
        case "tile":
            result = np.tile(x[0], params["reps"])
        case "transpose":
            result = x[0].transpose(params["permutation"])
        case "reshape" if params["dimensions"] is not None:
            result = x[0].transpose(params["dimensions"]).reshape(aval.shape)
        case _:
            result = x[0].reshape(aval.shape)
    return [result]


def _padded(x: np.ndarray, filler: Scalar, config: Any, shape: Sequence[int]) -> np.ndarray:
    def entry(index: tuple[int, ...]) -> Scalar:
        places = [divmod(i - low, gap + 1) for i, (low, _, gap) in zip(index, config, strict=True)]
        inside = all(0 <= i < n and not rest for (i, rest), n in zip(places, x.shape, strict=True))
        return x[tuple(i for i, _ in places)] if inside else filler

    return tabulate(shape, entry)


def _rows(x: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    """`x` with `axes` merged into one, which comes last."""
    moved = np.moveaxis(x, axes, range(-len(axes), 0))
    kept = x.ndim - len(axes)
    return moved.reshape(*moved.shape[:kept], math.prod(moved.shape[kept:]))


def _fold(b: Builder, operation: str, terms: list[Scalar], dtype: np.dtype) -> Scalar:
    """Combines by halves, so that a thread does not wait on one long chain."""
    if len(terms) < 2:
        empty = {"mul": 1, "and": -1}.get(operation, 0)
        return terms[0] if terms else np.asarray(empty).astype(dtype)[()]
    half = len(terms) // 2
    return b(
        operation,
        _fold(b, operation, terms[:half], dtype),
        _fold(b, operation, terms[half:], dtype),
    )


def _position_of_best(b: Builder, better: str, row: np.ndarray, dtype: np.dtype) -> Scalar:
    best, place = row[0], dtype.type(0)
    for i, value in enumerate(row[1:], 1):
        # The first NaN wins.
        wins = b("and", b("or", b(better, value, best), b("ne", value, value)), b("eq", best, best))
        best, place = b.select(wins, value, best), b.select(wins, dtype.type(i), place)
    return place


def _cumulative(b: Builder, operation: str, params: dict[str, Any], x: np.ndarray) -> np.ndarray:
    result = x.copy()
    rows = np.moveaxis(result, params["axis"], -1)[..., :: -1 if params["reverse"] else 1]
    combine = functools.partial(b, operation)
    for index in np.ndindex(*rows.shape[:-1]):
        for i, total in enumerate(list(itertools.accumulate(rows[index], combine))):
            rows[(*index, i)] = total
    return result


def _dot(b: Builder, params: dict[str, Any], aval: Any, *x: np.ndarray) -> np.ndarray:
    left, right = operations.as_matrices(params, *x)

    def entry(index: tuple[int, ...]) -> Scalar:
        batch, i, j = index
        pairs = zip(left[batch, i], right[batch, j], strict=True)
        times, plus = ("and", "or") if aval.dtype == bool else ("mul", "add")
        products = [b(times, *(b.convert(v, aval.dtype) for v in pair)) for pair in pairs]
        return _fold(b, plus, products, aval.dtype)

    return tabulate((*left.shape[:2], right.shape[1]), entry).reshape(aval.shape)
