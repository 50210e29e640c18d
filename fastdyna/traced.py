"""Checking settings of which some may be traced."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pydantic

from fastdyna.settings import Settings

_TRACED_COUNTS = ("switch_every", "switch_after", "every", "max_steps")


def check_values(
    validate: Callable[[dict[str, Any]], Settings], values: dict[str, Any]
) -> dict[str, Any]:
    """`values` with defaults filled in. A traced value has no range to check yet, so it passes."""
    traced = {name: x for name, x in values.items() if isinstance(x, jax.core.Tracer)}
    for name, value in values.items():
        if isinstance(value, jax.Array | np.ndarray) and value.ndim:
            raise ValueError(f"{name} must be one number; use jax.vmap to try several")
    plain = {
        name: x.item() if hasattr(x, "item") else x
        for name, x in values.items()
        if name not in traced
    }
    try:
        checked = validate(plain | dict.fromkeys(traced, 1.0)).model_dump()
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        message = problem["msg"].removeprefix("Value error, ")
        raise ValueError(": ".join([*map(str, problem["loc"]), message])) from None
    for name in traced:
        if isinstance(checked[name], int) and name not in _TRACED_COUNTS:
            raise ValueError(f"{name} is a size, so it cannot be traced")
    return checked | traced
