"""The backward pass: walk the recorded operations from the newest to the oldest."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING, Any
from weakref import ReferenceType

from pocketautograd.dtypes import Shape
from pocketautograd.modes import modes, set_grad_enabled, tick
from pocketautograd.primitives import SUM, Primitive
from pocketautograd.shapes import repeated_axes

if TYPE_CHECKING:
    from pocketautograd.tensor import Tensor

_requires_grad = attrgetter("requires_grad")


class Operation:
    """How a tensor was made. It keeps the output's value but not the tensor, so graphs have no cycles."""

    __slots__ = ("__weakref__", "_hooks", "inputs", "output", "params", "place", "primitive", "retained", "time")
    place: str  # the user's line, noted under detect_anomaly

    def __init__(self, primitive: Primitive, inputs: tuple[Tensor, ...], params: dict[str, Any], output: Any) -> None:
        self.primitive, self.inputs, self.params, self.output = primitive, inputs, params, output
        self.time = tick()
        self._hooks: tuple[Hook, ...] = ()
        self.retained: ReferenceType[Tensor] | None = None  # the output, if it asked to keep its gradient

    @property
    def name(self) -> str:
        return self.primitive.name

    def __repr__(self) -> str:
        return f"<gradient of {self.name}>"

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

    def require_unchanged(self, tensors: Iterable[Tensor], since: int | None = None) -> None:
        """Raise if one of `tensors` has been written since this operation ran, or else `since` that time."""
        for x in tensors:
            if x._changed_since(since or self.time):
                raise RuntimeError(
                    f"a tensor of shape {x.shape} was changed after {self.name} used it, so its gradient "
                    "would be wrong; call backward() before assigning, or run the forward pass again"
                )

    def free(self) -> None:
        """Let go of the saved values."""
        self.inputs, self.output = (), None


@dataclass(eq=False)
class Hook:
    """A function that sees a gradient on its way through a tensor, and may replace it."""

    function: Callable[[Tensor], Any]
    owner: ReferenceType[Tensor | Operation]

    def remove(self) -> None:
        """Stop calling the function."""
        if (owner := self.owner()) is not None:
            owner._hooks = tuple(hook for hook in owner._hooks if hook is not self)


def _hooked(g: Tensor, hooks: tuple[Hook, ...]) -> Tensor:
    g = g.clone()  # other tensors may share this gradient, and a hook may write to it
    for hook in hooks:
        if (replacement := hook.function(g)) is not None:
            shape, g = g.shape, g._like(replacement)
            if g.shape != shape:
                raise RuntimeError(f"a hook turned a gradient of shape {shape} into shape {g.shape}")
    return g


def unbroadcast(g: Tensor, shape: Shape) -> Tensor:
    """`g` summed over the axes along which `shape` was repeated."""
    return g._apply(SUM, axes=repeated_axes(shape, g._data.shape))._reshaped(shape)


def history(roots: Iterable[Tensor], since: int = 0) -> list[Operation]:
    """Every operation behind `roots` that ran after the time `since`, oldest first."""
    found = {root._origin for root in roots if root._origin is not None}
    pending = list(found)
    while pending:
        for x in pending.pop().inputs:
            if (origin := x._origin) is not None and origin not in found and origin.time > since:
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
    since: int = 0,
) -> dict[Tensor, Tensor]:
    """The gradients of `roots` with respect to `targets`, or to every leaf if that is None.

    With `since`, the walk is one part of a larger one: it stops at tensors older than that, and leaves their hooks.
    """
    operations, watcher = history(roots, since), modes.watcher
    wanted = {x._origin or x for x in targets or ()}
    on_path = set(wanted)
    if targets is not None:
        for operation in operations:
            if operation.output is None or any((x._origin or x) in on_path for x in operation.inputs):
                on_path.add(operation)
    is_needed = _requires_grad if targets is None else lambda x: x.requires_grad and (x._origin or x) in on_path
    totals: dict[Any, Tensor] = {}  # by operation, or by the tensor itself for a leaf
    retained: dict[Tensor, Tensor] = {}

    def add(x: Tensor, g: Tensor) -> None:
        key = x._origin or x
        totals[key] = totals[key] + g if key in totals else g

    with set_grad_enabled(create_graph):
        for root, gradient in zip(roots, gradients, strict=True):
            add(root, _seed(root, gradient))
        for operation in reversed(operations):
            if (g := totals.pop(operation, None)) is None:
                continue
            if operation._hooks:
                g = _hooked(g, operation._hooks)
            if operation.retained is not None and (keeper := operation.retained()) is not None:
                retained[keeper] = g
            if operation in wanted:
                totals[operation] = g
            elif operation.output is None:
                raise RuntimeError("backward already ran through this graph; pass retain_graph=True the first time")
            inputs = operation.inputs
            needed = list(map(is_needed, inputs))
            if True not in needed:
                continue
            if watcher is None:
                parts = operation.gradients(g, needed)
            else:
                with watcher.pause():
                    parts = operation.gradients(g, needed)
                watcher.passed(operation.name, g, parts, operation)
            for index, part in enumerate(parts):
                if part is not None:
                    add(inputs[index], part)
            if not retain_graph:
                operation.free()
        for key, g in totals.items():
            if key._hooks and not since and not isinstance(key, Operation):
                totals[key] = _hooked(g, key._hooks)
    if targets is None:
        return totals | retained
    return {x: totals[key] for x in targets if (key := x._origin or x) in totals}
