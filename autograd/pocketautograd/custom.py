"""Operations with a hand-written gradient: `Function`, and `checkpoint`, whose gradient runs the forward again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from pocketautograd.backward import Operation, history, propagate, unbroadcast
from pocketautograd.control import check
from pocketautograd.functions import concatenate, zeros_like
from pocketautograd.modes import modes, no_grad, set_grad_enabled, tick
from pocketautograd.primitives import Primitive
from pocketautograd.random import Generator
from pocketautograd.shapes import broadcasts
from pocketautograd.tensor import Tensor, as_tensor

# From the operation, its outputs, their gradients and which inputs need one, to the inputs' gradients.
type Backward = Callable[[Operation, list[Tensor], list[Tensor], list[bool]], Sequence[Tensor | None]]


def _unused(*args: Any) -> NoReturn:
    raise AssertionError("a custom operation is neither run nor traced as a primitive")


class CustomOperation(Operation):
    """An operation has one output, so several are laid end to end in one tensor, and handed out as its parts."""

    __slots__ = ("backward", "layout")

    def __init__(
        self,
        name: str,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        backward: Backward,
        reads: slice = slice(None),
    ) -> None:
        with no_grad():
            whole = outputs[0].detach() if len(outputs) == 1 else concatenate([y.reshape(-1) for y in outputs])
        super().__init__(Primitive(name, _unused, _unused, reads=reads), tuple(inputs), {}, whole._data)
        self.layout = [(y.shape, y.size, y.dtype) for y in outputs]
        self.backward: Backward = backward
        if modes.watcher is not None:
            modes.watcher.made(name, inputs, whole, self)

    def outputs(self) -> list[Tensor]:
        """The outputs, as tensors that lead back here."""
        whole = Tensor._wrap(self.output)
        whole.requires_grad, whole._origin = True, self
        return self._parts(whole)

    def _parts(self, whole: Tensor) -> list[Tensor]:
        if len(self.layout) == 1:
            return [whole]
        parts, start = [], 0
        for shape, size, dtype in self.layout:
            parts.append(whole[start : start + size].reshape(shape).astype(dtype))
            start += size
        return parts

    def gradients(self, g: Tensor, needed: list[bool]) -> list[Tensor | None]:
        return list(self.backward(self, self.outputs(), self._parts(g), needed))

    def free(self) -> None:
        super().free()
        self.backward = _unused


def _listed(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]


def _replaced(result: Any, old: Sequence[Tensor], new: Sequence[Tensor]) -> Any:
    """`result`, a tensor or a tuple or list, with each of `old` swapped for its partner in `new`."""
    partners = dict(zip(map(id, old), new, strict=True))
    items = [partners.get(id(item), item) for item in _listed(result)]
    return items if isinstance(result, list) else tuple(items) if isinstance(result, tuple) else items[0]


class Context:
    """What a `Function`'s forward leaves for its backward. Anything that isn't a tensor can go in an attribute."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

        def __setattr__(self, name: str, value: Any) -> None: ...

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Any, ...] = ()
        self._constant: tuple[Tensor, ...] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `saved_tensors`. If one is changed before backward, that is an error."""
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        """Say that no gradient flows through these outputs."""
        self._constant = outputs


class Function:
    """An operation with a gradient of your own. Subclass it, write both static methods, and call `apply`.

    `forward(ctx, *args)` returns a tensor or a tuple of them. `backward(ctx, *output_gradients)` returns one
    gradient, or None, per argument. Written in tensor operations, it compiles and can be differentiated again.
    """

    forward: Callable[..., Any]
    """Yours to write, as a static method: from `ctx` and the arguments to a tensor, or a tuple of them."""
    backward: Callable[..., Any]
    """Yours to write, as a static method: from `ctx` and each output's gradient to each argument's, or None."""

    def __init__(self) -> None:
        raise TypeError(f"call {type(self).__name__}.apply(...), without making an instance")

    @classmethod
    def apply(cls, *args: Any) -> Any:
        """Run `forward`, and record `backward` as its gradient."""
        ctx = Context(tuple(modes.grad and isinstance(x, Tensor) and x.requires_grad for x in args))
        with no_grad():
            result = cls.forward(ctx, *args)
        several = isinstance(result, tuple | list)
        returned = [None if y is None else as_tensor(y) for y in _listed(result)]
        result = tuple(returned) if several else returned[0]
        constant = set(map(id, ctx._constant))
        tracked = {id(y): y for y in returned if y is not None and y.dtype.kind == "f" and id(y) not in constant}
        if not tracked or not any(ctx.needs_input_grad):
            return result
        positions = [i for i, x in enumerate(args) if isinstance(x, Tensor)]
        saved = ctx.saved_tensors
        own = {key: i for i, key in enumerate(tracked) if all(tracked[key] is not x for x in args)}

        def backward(operation: Operation, ys: list[Tensor], gs: list[Tensor], needed: list[bool]) -> list[Any]:
            operation.require_unchanged(x for x in saved if isinstance(x, Tensor))
            given = dict(zip(tracked, gs, strict=True))  # popped, so that an output returned twice counts once
            incoming = [None if y is None else given.pop(id(y)) if id(y) in given else zeros_like(y) for y in returned]
            ctx.saved_tensors = tuple(ys[own[id(x)]] if id(x) in own else x for x in saved)
            try:
                parts = _listed(cls.backward(ctx, *incoming))
            finally:
                ctx.saved_tensors = ()  # they lead back to this operation, which would make a cycle
            if len(parts) < len(args) or any(extra is not None for extra in parts[len(args) :]):
                raise RuntimeError(
                    f"{cls.__name__}.backward must return one gradient, or None, for each of forward's "
                    f"{len(args)} arguments; it returned {len(parts)}"
                )
            pairs = zip(positions, needed, strict=False)
            return [_fitted(cls.__name__, parts[i], args[i]) if need else None for i, need in pairs]

        outputs = list(tracked.values())
        kept = [x for x in saved if isinstance(x, Tensor) and not x.requires_grad]  # for the body of a scan to find
        operation = CustomOperation(cls.__name__, [*(args[i] for i in positions), *kept], outputs, backward)
        return _replaced(result, outputs, operation.outputs())


def _fitted(name: str, gradient: Any, x: Tensor) -> Tensor | None:
    if gradient is None:
        return None
    g = x._like(gradient)
    if not broadcasts(x.shape, g.shape):
        raise RuntimeError(f"{name}.backward gave a gradient of shape {g.shape} for an argument of shape {x.shape}")
    return g if g.shape == x.shape else unbroadcast(g, x.shape)


def sources_of(outputs: Sequence[Tensor], start: int) -> list[Tensor]:
    """The leaves, and the tensors from before the time `start`, that the gradients of `outputs` first reach."""
    used = dict.fromkeys(x for operation in history(outputs, start) for x in operation.inputs if x.requires_grad)
    return list({x._origin or x: x for x in used if x._origin is None or x._origin.time < start}.values())


def checkpoint[R](function: Callable[..., R], *args: Any, **kwargs: Any) -> R:
    """`function(*args, **kwargs)`, forgetting the values inside it: backward computes them again, to save memory.

    It returns a tensor, or a tuple or list of them. Parameters that it uses get their gradients, whether or not
    they are arguments. If it draws random numbers, pass the `Generator` as an argument, and the draws are repeated.
    """
    arguments = (*args, *kwargs.values())
    draws = [(x.state, x.state.detach()) for x in arguments if isinstance(x, Generator)]
    start = tick()
    result = function(*args, **kwargs)

    def made(result: Any, since: int) -> list[Tensor]:
        tensors = dict.fromkeys(y for y in _listed(result) if isinstance(y, Tensor))
        return [y for y in tensors if y._origin is not None and y._origin.time > since]

    if not (outputs := made(result, start)):
        return result
    sources = sources_of(outputs, start)

    def backward(operation: Operation, ys: list[Tensor], gs: list[Tensor], needed: list[bool]) -> list[Any]:
        operation.require_unchanged([*sources, *(x for x in arguments if isinstance(x, Tensor))])
        higher_order, latest = modes.grad, [state.detach() for state, _ in draws]
        for state, first in draws:
            state.assign(first)
        restart = tick()
        with set_grad_enabled(True):
            again = made(function(*args, **kwargs), restart)
        for (state, _), value in zip(draws, latest, strict=True):
            state.assign(value)
        with no_grad():
            for y, repeat in zip(ys, again, strict=True):
                check(~(abs(y - repeat) > 1e-4 * (1 + abs(y))), _NOT_REPEATABLE, RuntimeError)
        targets = [x for x, need in zip(sources, needed, strict=True) if need]
        found = propagate(again, gs, targets, retain_graph=higher_order, create_graph=higher_order, since=restart)
        return [found.get(x) for x in sources]

    outputs_again = CustomOperation("checkpoint", sources, outputs, backward).outputs()
    return _replaced(result, outputs, outputs_again)  # type: ignore[no-any-return]


_NOT_REPEATABLE = (
    "a checkpointed function gave another result when backward ran it again, so its gradient would be wrong; "
    "pass its Generator as an argument, and change nothing that it reads before backward()"
)
