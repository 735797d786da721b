"""The backward pass: walk the recorded operations from the newest to the oldest."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from pocketautograd.dtypes import Shape
from pocketautograd.modes import set_grad_enabled, tick
from pocketautograd.primitives import SUM, Primitive

if TYPE_CHECKING:
    from pocketautograd.tensor import Tensor

_requires_grad = attrgetter("requires_grad")


class Operation:
    """How a tensor was made. It keeps the output's value but not the tensor, so graphs have no cycles."""

    __slots__ = ("inputs", "output", "params", "primitive", "time")

    def __init__(self, primitive: Primitive, inputs: tuple[Tensor, ...], params: dict[str, Any], output: Any) -> None:
        self.primitive, self.inputs, self.params, self.output = primitive, inputs, params, output
        self.time = tick()

    def gradients(self, g: Tensor, needed: list[bool]) -> list[Tensor | None]:
        """The gradient of each needed input, given the output's."""
        primitive, inputs = self.primitive, self.inputs
        if read := inputs[primitive.reads]:
            self.require_unchanged(read)
        y = g._wrap(self.output)
        y.requires_grad, y._origin = True, self
        assert primitive.rule is not None
        parts: list[Tensor | None] = [None] * len(inputs)
        for i, x in enumerate(inputs):
            if needed[i]:
                part = primitive.rule(i)(g, y, *inputs, **self.params)
                parts[i] = part if part._data.shape == x._data.shape else unbroadcast(part, x._data.shape)
        return parts

    def require_unchanged(self, tensors: Iterable[Tensor]) -> None:
        """Raise if one of `tensors` has been written since this operation ran."""
        for x in tensors:
            if x._changed_since(self.time):
                raise RuntimeError(
                    f"a tensor of shape {x.shape} was changed after {self.primitive.name} used it, so its gradient "
                    "would be wrong; call backward() before assigning, or run the forward pass again"
                )

    def free(self) -> None:
        """Let go of the saved values."""
        self.inputs, self.output = (), None


def unbroadcast(g: Tensor, shape: Shape) -> Tensor:
    """`g` summed over the axes along which `shape` was repeated."""
    return g._apply(SUM, axes=_repeated_axes(shape, g._data.shape))._reshaped(shape)


@lru_cache(maxsize=1024)
def _repeated_axes(shape: Shape, broadcast: Shape) -> Shape:
    extra = len(broadcast) - len(shape)
    return tuple(axis for axis in range(len(broadcast)) if axis < extra or shape[axis - extra] == 1)


def history(roots: Iterable[Tensor]) -> list[Operation]:
    """Every operation behind `roots`, oldest first."""
    found = {root._origin for root in roots if root._origin is not None}
    pending = list(found)
    while pending:
        for x in pending.pop().inputs:
            if (origin := x._origin) is not None and origin not in found:
                found.add(origin)
                pending.append(origin)
    return sorted(found, key=attrgetter("time"))


def _seed(root: Tensor, gradient: Any) -> Tensor:
    if not root.requires_grad:
        raise RuntimeError("this tensor has no gradient to follow: nothing it was computed from has requires_grad=True")
    if gradient is None:
        if root.size != 1:
            raise RuntimeError(f"backward needs a scalar, not shape {root.shape}; use .sum() or pass gradient=")
        return root._like(1)._reshaped(root.shape)
    seed = root._like(gradient)
    if seed.shape != root.shape:
        raise ValueError(f"the gradient has shape {seed.shape}, but the tensor has shape {root.shape}")
    return seed


def propagate(
    roots: Sequence[Tensor],
    gradients: Sequence[Any],
    targets: Sequence[Tensor] | None,
    *,
    retain_graph: bool,
    create_graph: bool,
) -> dict[Tensor, Tensor]:
    """The gradients of `roots` with respect to `targets`, or to every leaf if that is None."""
    operations = history(roots)
    wanted = {x._origin or x for x in targets or ()}
    on_path = set(wanted)
    if targets is not None:
        for operation in operations:
            if operation.output is None or any((x._origin or x) in on_path for x in operation.inputs):
                on_path.add(operation)
    is_needed = _requires_grad if targets is None else lambda x: x.requires_grad and (x._origin or x) in on_path
    totals: dict[Any, Tensor] = {}  # by operation, or by the tensor itself for a leaf

    def add(x: Tensor, g: Tensor) -> None:
        key = x._origin or x
        totals[key] = totals[key] + g if key in totals else g

    with set_grad_enabled(create_graph):
        for root, gradient in zip(roots, gradients, strict=True):
            add(root, _seed(root, gradient))
        for operation in reversed(operations):
            g = totals.get(operation) if operation in wanted else totals.pop(operation, None)
            if g is None:
                continue
            if operation.output is None and operation not in wanted:
                raise RuntimeError("backward already ran through this graph; pass retain_graph=True the first time")
            inputs = operation.inputs
            needed = list(map(is_needed, inputs))
            if True in needed:
                for index, part in enumerate(operation.gradients(g, needed)):
                    if part is not None:
                        add(inputs[index], part)
                if not retain_graph:
                    operation.free()
    if targets is None:
        return totals
    return {x: totals[key] for x in targets if (key := x._origin or x) in totals}
