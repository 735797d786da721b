"""The backward pass: walk the recorded operations from the newest to the oldest."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pocketautograd.modes import set_grad_enabled, tick
from pocketautograd.primitives import Primitive

if TYPE_CHECKING:
    from pocketautograd.tensor import Tensor


class Operation:
    """How a tensor was made. It keeps the output's value but not the tensor, so graphs have no cycles."""

    __slots__ = ("inputs", "output", "params", "primitive", "time")

    def __init__(self, primitive: Primitive, inputs: tuple[Tensor, ...], params: dict[str, Any], output: Any) -> None:
        self.primitive, self.inputs, self.params, self.output = primitive, inputs, params, output
        self.time = tick()

    def gradients(self, g: Tensor, needed: list[bool]) -> list[Tensor | None]:
        """The gradient of each needed input, given the output's."""
        primitive, inputs = self.primitive, self.inputs
        for x in inputs[primitive.reads]:
            if x._changed_since(self.time):
                raise RuntimeError(
                    f"a tensor of shape {x.shape} was changed after {primitive.name} used it, so its gradient "
                    "would be wrong; call backward() before assigning, or run the forward pass again"
                )
        y = g._wrap(self.output)
        y.requires_grad, y._origin = True, self
        assert primitive.rule is not None
        return [
            _unbroadcast(primitive.rule(i)(g, y, *inputs, **self.params), x.shape) if needed[i] else None
            for i, x in enumerate(inputs)
        ]

    def free(self) -> None:
        """Let go of the saved values."""
        self.inputs, self.output = (), None


def _unbroadcast(g: Tensor, shape: tuple[int, ...]) -> Tensor:
    if g.shape == shape:
        return g
    extra = g.ndim - len(shape)
    axes = tuple(axis for axis in range(g.ndim) if axis < extra or shape[axis - extra] == 1)
    return g.sum(axes, keepdims=True).reshape(shape)


def _history(roots: Sequence[Tensor]) -> list[Operation]:
    """Every operation behind `roots`, oldest first."""
    found = {root._origin for root in roots if root._origin is not None}
    pending = list(found)
    while pending:
        for x in pending.pop().inputs:
            if (origin := x._origin) is not None and origin not in found:
                found.add(origin)
                pending.append(origin)
    return sorted(found, key=lambda operation: operation.time)


def _seed(root: Tensor, gradient: Any) -> Tensor:
    if not root.requires_grad:
        raise RuntimeError("this tensor has no gradient to follow: nothing it was computed from has requires_grad=True")
    if gradient is None:
        if root.size != 1:
            raise RuntimeError(f"backward needs a scalar, not shape {root.shape}; use .sum() or pass gradient=")
        return root._like(1).reshape(root.shape)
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
    history = _history(roots)
    wanted = {x._origin or x for x in targets or ()}
    on_path = set(wanted)
    if targets is not None:
        for operation in history:
            if operation.output is None or any((x._origin or x) in on_path for x in operation.inputs):
                on_path.add(operation)
    totals: dict[Any, Tensor] = {}  # by operation, or by the tensor itself for a leaf

    def add(x: Tensor, g: Tensor) -> None:
        key = x._origin or x
        totals[key] = totals[key] + g if key in totals else g

    with set_grad_enabled(create_graph):
        for root, gradient in zip(roots, gradients, strict=True):
            add(root, _seed(root, gradient))
        for operation in reversed(history):
            g = totals.get(operation) if operation in wanted else totals.pop(operation, None)
            if g is None:
                continue
            if operation.output is None and operation not in wanted:
                raise RuntimeError("backward already ran through this graph; pass retain_graph=True the first time")
            inputs = operation.inputs
            needed = [x.requires_grad and (targets is None or (x._origin or x) in on_path) for x in inputs]
            if any(needed):
                for x, part in zip(inputs, operation.gradients(g, needed), strict=True):
                    if part is not None:
                        add(x, part)
                if not retain_graph:
                    operation.free()
    if targets is None:
        return totals
    return {x: totals[key] for x in targets if (key := x._origin or x) in totals}
