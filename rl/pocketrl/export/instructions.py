"""Estimates how many instructions exported C runs, from its loops.

The costs are averages in QEMU, with arm-none-eabi-gcc -O2: for a Cortex-M4, whose FPU has single precision, and for
a Cortex-M0+, where libgcc does all floating point.
"""

from collections.abc import Container, Iterator
from typing import NamedTuple

import numpy as np

from pocketautograd.compiler.codegen.code import For, Let, Statement, Store
from pocketautograd.compiler.codegen.cost import LIBM
from pocketautograd.compiler.codegen.loops import Call, Lowered
from pocketautograd.compiler.frontend.graph import Graph, Node
from pocketautograd.compiler.passes.steps import Constant, Control
from pocketautograd.dtypes import Array

_CALL, _TURN, _ACCESS, _CHECKSUM = (12, 16), (2.5, 5), (0.9, 1.1), (9, 100)
_SELDOM = 0.05  # that a compound condition holds: the learners use those for rare events
_KINDS = {"sub": "add", "le": "lt", "eq": "lt", "ne": "lt", "rem": "div", "floor": "add", "shl": "shr"}
_COSTS: dict[str, dict[str, tuple[float, float]]] = {
    "f4": {"add": (1, 55), "mul": (1, 100), "fma": (1, 155), "div": (1, 330), "sqrt": (1, 330), "lt": (3, 35)}
    | {"cast": (2, 45), "": (1.5, 2), "call": (150, 4000)},
    "f8": {"add": (55, 110), "mul": (55, 220), "fma": (110, 330), "div": (500, 600), "sqrt": (900, 1000)}
    | {"lt": (35, 45), "cast": (25, 55), "": (3, 4), "call": (5000, 14000)},
    "i8": {"mul": (4, 45), "div": (70, 250), "shr": (3, 5), "": (2, 4)},
    "i4": {"div": (1, 60), "fma": (1, 2), "cast": (0, 0), "mul": (0.3, 1), "": (0.8, 0.9)},
}


class Instructions(NamedTuple):
    """Of one call: with an FPU, and without."""

    fpu: int
    soft: int

    def __str__(self) -> str:
        return "{:,.0f} with an FPU, {:,.0f} without".format(*(float(f"{count:.2g}") for count in self))


def estimate(graph: Graph, program: Lowered, summed: Container[int], rounds: int) -> Instructions:
    """On average. Writes to the slots in `summed` keep a checksum, and a round of updates has `rounds` of them."""
    shares = (_share(node.args[0], rounds) for node in graph.body.walk() if node.op == "when")
    return Instructions(*map(round, _items(program.body, shares, summed)))


def _share(condition: Node, rounds: int) -> float:
    """How often a branch is taken: once in k for `x % k == 0`, once a round for another `==`, and so on."""
    while condition.op == "reshape":
        condition = condition.args[0]
    if condition.op != "eq":
        return _SELDOM if condition.op in ("and", "or") else 1
    if (left := condition.args[0]).op != "mod":
        return 1 / rounds
    return 1 / float(left.args[1].params["value"]) if left.args[1].op == "const" else 0


def _items(items: list[Call | Control], shares: Iterator[float], summed: Container[int]) -> Array:
    total = np.zeros(2)
    for item in items:
        if isinstance(item, Call):
            kept = {i for i, buffer in enumerate(item.buffers) if buffer.slot in summed}
            total += _statements(item.kernel.body, kept) + _CALL
        elif item.op == "when":
            share = next(shares)
            total += sum(
                x * _items(body, shares, summed) for x, body in zip((share, 1 - share), item.bodies, strict=False)
            )
        elif item.op == "loop":
            count = item.operand.source.value if isinstance(item.operand.source, Constant) else 1
            total += count * _items(item.bodies[0], shares, summed)
    return total


def _statements(body: list[Statement], kept: set[int]) -> Array:
    total = np.zeros(2)
    for statement in body:
        if isinstance(statement, For):
            total += statement.stop // statement.step * (_statements(statement.body, kept) + _TURN)
        elif isinstance(statement, Store):
            total += _CHECKSUM if statement.address.parameter in kept else _ACCESS
        elif isinstance(statement, Let) and statement.op != "get":
            total += _ACCESS if statement.op == "load" else _cost(statement)
    return total


def _cost(let: Let) -> tuple[float, float]:
    dtype = max((x.dtype for x in (let.result, *let.args)), key=lambda x: (x.kind == "f", x.itemsize))
    costs = _COSTS[f"{'f' if dtype.kind == 'f' else 'i'}{max(dtype.itemsize, 4)}"]
    return costs.get("call" if let.op in LIBM and dtype.kind == "f" else _KINDS.get(let.op, let.op), costs[""])
