"""Carries values from a traced body to the later block in which its gradient is computed."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from pocketautograd.compiler.frontend.graph import EFFECTS, Node
from pocketautograd.compiler.frontend.trace import Tracer
from pocketautograd.dtypes import DType, Shape
from pocketautograd.tensor import Tensor

_VIEWS = ("reshape", "transpose", "broadcast", "take")  # which cost nothing to make again


class Residuals:
    """For a branch, or for a loop of `length` steps. Make it outside the body. What is never read is never stored."""

    def __init__(self, tracer: Tracer, length: int | None) -> None:
        self._tracer, self._outer, self._steps = tracer, tracer.block, () if length is None else (length,)
        self._kept: dict[Node, Callable[[Tensor | None], Node]] = {}
        self.tensors: list[Tensor] = []  # of the outer block, that hold the values

    def allocate(self, shape: Shape, dtype: DType) -> Tensor:
        """A tensor of the outer block, with no values yet."""
        return self._tracer.local(shape, dtype, self._outer)

    def is_inner(self, tensor: Tensor) -> bool:
        """Whether `tensor` was made in the body that is being traced."""
        return not isinstance(tensor._data, np.ndarray) and tensor._data.block is self._tracer.block

    def keep(self, node: Node, t: Tensor | None) -> Callable[[Tensor | None], Node]:
        """At the end of the body's step `t`: a function that gives the value of `node` at a step, in a later block."""
        if node not in self._kept:
            self._kept[node] = self._keep(node, t)
        return self._kept[node]

    def _keep(self, node: Node, t: Tensor | None) -> Callable[[Tensor | None], Node]:
        tracer = self._tracer
        if node.op in _VIEWS and len(node.args) == 1:
            whole = self.keep(node.args[0], t)
            return lambda step: tracer.repeat(node, [whole(step)], tracer.block)
        if (constant := self._hoisted.get(node)) is not None:
            self.tensors.append(held := Tensor._wrap(constant))
            return lambda _: tracer.read(held)
        self.tensors.append(held := self.allocate((*self._steps, *node.shape), node.dtype))
        held[... if t is None else t] = Tensor._wrap(node)
        return lambda step: tracer.read(held if step is None else held[step])

    @cached_property
    def _hoisted(self) -> dict[Node, Node]:
        """The body's nodes that are the same at every step, made again ahead of it."""
        body, made = self._tracer.block, dict[Node, Node]()
        written = {node.params["variable"] for node in body.walk() if node.op == "write"}
        for node in body.nodes:
            fixed = node.op not in EFFECTS and "error" not in node.params and node.params.get("variable") not in written
            if fixed and all(arg in made for arg in node.args):
                made[node] = self._tracer.repeat(node, [made[arg] for arg in node.args], self._outer)
        return made
