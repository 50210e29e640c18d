"""Reorders a thread's code so that independent loads wait together.

A thread issues its instructions in order. The compilers below will not move a load above a store,
since they cannot tell one table from another. Here that is known.
"""

import collections
import itertools
from collections.abc import Callable

from fastdyna.backends.gpu.scalar import Code, Compute, Load, Memory, Register, Store, While

_COMPUTE_CYCLES = 5


def scheduled(code: Code, cycles_to_load: Callable[[Memory], int]) -> Code:
    result: Code = []
    for is_loop, run in itertools.groupby(code, lambda instruction: isinstance(instruction, While)):
        if not is_loop:
            result += _earliest_first(list(run), cycles_to_load)
            continue
        for loop in run:
            assert isinstance(loop, While)
            test, body = (scheduled(part, cycles_to_load) for part in (loop.test, loop.body))
            result.append(loop._replace(test=test, body=body))
    return result


def _earliest_first(code: Code, cycles_to_load: Callable[[Memory], int]) -> Code:
    """Sorts straight code by when each instruction could start. A tie keeps its order."""
    ready: dict[Register, int] = {}
    written: dict[Memory, int] = collections.defaultdict(int)
    touched: dict[Memory, int] = collections.defaultdict(int)

    def when_ready(*operands: object) -> int:
        return max((ready.get(x, 0) for x in operands if isinstance(x, Register)), default=0)

    starts = []
    for instruction in code:
        match instruction:
            case Compute(result, _, operands):
                start = when_ready(*operands)
                ready[result] = start + _COMPUTE_CYCLES
            case Load(result, memory, address):
                start = max(when_ready(address), written[memory])
                ready[result] = start + cycles_to_load(memory)
                touched[memory] = max(touched[memory], start)
            case Store(memory, address, value, when):
                start = max(when_ready(address, value, when), touched[memory])
                written[memory] = touched[memory] = start
        starts.append(start)
    return [code[i] for i in sorted(range(len(code)), key=starts.__getitem__)]
