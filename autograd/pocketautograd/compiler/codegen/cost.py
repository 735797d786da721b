"""Estimates how long a kernel takes, in the cycles of a core that starts two vector instructions in each."""

import math

from pocketautograd.compiler.codegen.code import For, Kernel, Let, Statement, Store
from pocketautograd.compiler.target import Target

_CALL = 20
_FREE = frozenset({"get", "splat", "ramp", "bitcast"})
_SLOW = {"div": 4.0, "sqrt": 4.0}
LIBM = frozenset({"exp", "log", "log1p", "pow", "sin", "cos", "tan", "tanh", "rem"})  # a call for each lane


def cycles(kernel: Kernel, target: Target) -> int:
    """Roughly, with its data in the cache."""

    def block(body: list[Statement]) -> float:
        loops = arithmetic = memory = 0.0
        for statement in body:
            if isinstance(statement, For):
                loops += (statement.stop - statement.start) // statement.step * block(statement.body)
            elif isinstance(statement, Store):
                memory += 1 if statement.address.stride == 1 else statement.value.lanes
            elif isinstance(statement, Let) and statement.op not in _FREE:
                result, op = statement.result, statement.op
                if op == "load":
                    memory += 0.5 if statement.detail.stride == 1 or result.lanes == 1 else result.lanes
                elif op in LIBM:
                    arithmetic += 25 * result.lanes
                elif result.lanes > 1 or result.dtype != target.index_dtype:
                    arithmetic += _SLOW.get(op, 0.5) * math.ceil(result.lanes / target.width(result.dtype))
        return loops + max(arithmetic, memory, 1)

    return _CALL + round(block(kernel.body))
