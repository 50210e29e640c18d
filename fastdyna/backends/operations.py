"""The kinds of operation that fused loops are made of."""

import math
from collections.abc import Sequence
from typing import Any

ELEMENTWISE = frozenset(
    """abs add add_any and bitcast_convert_type ceil clamp clz convert_element_type cos div eq
    erf erf_inv exp exp2 expm1 floor ge gt integer_pow is_finite le log log1p logistic lt max min
    mul mulhi ne neg not or population_count pow rem round rsqrt select_n shift_left
    shift_right_arithmetic shift_right_logical sign sin sqrt square sub tanh xor""".split()  # noqa: SIM905
)
REARRANGING = frozenset(
    """broadcast_in_dim concatenate copy iota pad reshape rev slice split squeeze stack
    stop_gradient tile transpose unstack""".split()  # noqa: SIM905
)
REDUCING = frozenset(
    """argmax argmin cummax cummin cumprod cumsum dot_general reduce_and reduce_max reduce_min
    reduce_or reduce_prod reduce_sum""".split()  # noqa: SIM905
)
READING = frozenset({"dynamic_slice", "gather"})
WRITING = frozenset(
    {"dynamic_update_slice", "scatter", "scatter-add", "scatter-sub", "scatter-mul"}
    | {"scatter-min", "scatter-max"}
)
CONTROL = frozenset({"scan", "while", "cond"})
ORDINARY = ELEMENTWISE | REARRANGING | REDUCING | READING | WRITING | CONTROL


def cannot_fuse(name: str) -> str:
    return f"the step uses `{name}`, which cannot be fused"


def as_matrices(params: dict[str, Any], *operands: Any) -> list[Any]:
    """The operands of a `dot_general`, each with the axes [batch, free, summed]."""

    def arranged(operand: Any, summed: Sequence[int], batch: Sequence[int]) -> Any:
        free = [axis for axis in range(operand.ndim) if axis not in (*summed, *batch)]
        sizes = [math.prod(operand.shape[axis] for axis in axes) for axes in (batch, free, summed)]
        return operand.transpose([*batch, *free, *summed]).reshape(sizes)

    return list(map(arranged, operands, *params["dimension_numbers"]))
