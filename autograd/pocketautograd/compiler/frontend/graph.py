"""What a trace is: operations in program order, over variables."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, NoReturn

from pocketautograd.dtypes import BOOL, DType, Shape

EFFECTS = frozenset({"write", "check", "loop", "when", "break", "index"})
ESCAPED = (
    "a tensor made under jit, or in the body of loop() or when(), was used outside it. "
    "Return it, or make the tensor beforehand and change it with assign()"
)


class Symbolic:
    """Stands in for a tensor's array while tracing."""

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise RuntimeError(ESCAPED)


@dataclass(eq=False, repr=False)
class Block:
    """A sequence of nodes: the whole function, or the body of a loop or a branch."""

    nodes: list[Node] = field(default_factory=list)

    def walk(self) -> Iterator[Node]:
        """Every node in program order, those of inner blocks too."""
        for node in self.nodes:
            yield node
            for body in node.bodies:
                yield from body.walk()


@dataclass(eq=False, repr=False)
class Variable(Symbolic):
    """Memory that can be loaded and written. All but locals arrive through the pointer table, at `slot`."""

    role: Literal["state", "argument", "constant", "output", "local"]
    shape: Shape
    dtype: DType
    block: Block
    slot: int = -1
    name: str = ""

    def __repr__(self) -> str:
        return self.name


@dataclass(eq=False, repr=False)
class Node(Symbolic):
    """A primitive by name, or one of: const, arange, load, write, check, loop, index, break, when."""

    op: str
    args: tuple[Node, ...]
    params: dict[str, Any]
    block: Block
    shape: Shape = ()
    dtype: DType = BOOL
    bodies: tuple[Block, ...] = ()


@dataclass(eq=False)
class Graph:
    """A traced function. It fails with code i + 1 to raise `errors[i]`."""

    body: Block = field(default_factory=Block)
    variables: list[Variable] = field(default_factory=list)  # by slot
    errors: list[tuple[type[Exception], str]] = field(default_factory=list)

    def __str__(self) -> str:
        """Everything that the compiled code depends on, so that this text can key the cache."""
        lines = [f"{v.name}: {_type(v.dtype, v.shape)}" for v in self.variables]
        numbers: dict[Node, int] = {}

        def show(block: Block, indent: str) -> None:
            for node in block.nodes:
                numbers[node] = len(numbers)
                parts = [f"%{numbers[arg]}" for arg in node.args] + [f"{k}={v!r}" for k, v in node.params.items()]
                lines.append(
                    f"{indent}%{numbers[node]} = {node.op}({', '.join(parts)}): {_type(node.dtype, node.shape)}"
                )
                for position, body in enumerate(node.bodies):
                    if position:
                        lines.append(f"{indent}otherwise")
                    show(body, indent + "  ")

        show(self.body, "")
        return "\n".join(lines)


@lru_cache(4096)
def _type(dtype: DType, shape: Shape) -> str:
    return f"{dtype.kind}{dtype.itemsize * 8}{list(shape)}"
