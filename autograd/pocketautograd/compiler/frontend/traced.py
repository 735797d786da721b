"""A function's trace, with stand-ins for its arguments and places for its results."""

from collections.abc import Callable, Container
from typing import Any, NoReturn

import numpy as np

from pocketautograd import dtypes
from pocketautograd.backward import Operation
from pocketautograd.compiler.frontend.trace import Tracer
from pocketautograd.primitives import Primitive
from pocketautograd.tensor import Tensor
from pocketautograd.tree import map_leaves

FLOATS = (float, np.floating)


def _refuse(*args: Any, **kwargs: Any) -> NoReturn:
    raise RuntimeError("no gradient crosses the edge of a jit function; call backward() inside it, or leave out jit")


_EDGE = Primitive("jit", _refuse, _refuse, _refuse, slice(0))


def cut_off(tensor: Tensor, inputs: tuple[Tensor, ...]) -> None:
    """Make a backward pass that reaches `tensor` raise, rather than lose the gradient in silence."""
    tensor.requires_grad, tensor._origin = True, Operation(_EDGE, inputs, {}, tensor._data)


class Output:
    """Where a result is left, and what kind of tensor it is."""

    def __init__(self, slot: int, weak: bool, tracked: bool) -> None:
        self.slot, self.weak, self.tracked = slot, weak, tracked


class Traced:
    """One run of a function under a tracer."""

    def __init__(
        self, function: Callable[..., Any], arguments: Any, captured: Container[int], *, keeps_gradients: bool = True
    ) -> None:
        self.tracer = Tracer(keeps_gradients=keeps_gradients)
        self.stand_ins: list[Tensor | None] = []  # for each leaf of the arguments
        twins: dict[int, Tensor] = {}

        def stand_in(leaf: Any) -> Any:
            tensor = None
            if isinstance(leaf, Tensor) and id(leaf) not in captured:
                if id(leaf) not in twins:
                    twins[id(leaf)] = tensor = self.tracer.argument(leaf.shape, leaf.dtype)
                    tensor.requires_grad, tensor._weak, tensor._grad = leaf.requires_grad, leaf._weak, leaf._grad
                    tensor._hooks = leaf._hooks
                    if leaf._origin is not None:
                        cut_off(tensor, (leaf,))
                leaf = twins[id(leaf)]
            elif isinstance(leaf, np.ndarray):
                leaf = tensor = self.tracer.argument(leaf.shape, dtypes.checked(leaf.dtype))
            elif isinstance(leaf, FLOATS):
                leaf = tensor = self.tracer.argument((), dtypes.FLOAT64)
                tensor._weak = True
            self.stand_ins.append(tensor)
            return leaf

        def result(leaf: Any) -> Any:
            if not isinstance(leaf, Tensor):
                return leaf
            return Output(self.tracer.output(leaf).slot, leaf._weak, leaf._differentiable)

        with self.tracer.active():
            args, kwargs = map_leaves(stand_in, arguments)
            self.results = map_leaves(result, function(*args, **kwargs))
        self.tensors = [tensor for tensor in self.tracer.tensors if tensor is not None]
        slots = sorted(variable.slot for variable in self.tracer.written if variable.role == "state")
        self.written: list[Any] = [self.tracer.tensors[slot] for slot in slots]

    def content(self) -> Any:
        """All that running it depends on, but for the values of its state."""
        pairs = ((v, t) for v, t in zip(self.tracer.graph.variables, self.tracer.tensors, strict=True) if t is not None)
        held = [t._data.tobytes() if v.role == "constant" else id(t) for v, t in pairs]
        return str(self.tracer.graph), self.tracer.graph.errors, held
