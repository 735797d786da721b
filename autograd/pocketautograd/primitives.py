"""The operations that everything else is made of: for each, its NumPy forward, its shape and its gradient.

A gradient rule is `rule(g, y, *inputs, **params)`, written in tensor operations. Its result may keep the
output's broadcast shape: `backward` sums it down.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pocketautograd.dtypes import BOOL, INT64, Array, DType, Shape
from pocketautograd.elementwise import COMPARISONS, ELEMENTWISE, Rule

if TYPE_CHECKING:
    from pocketautograd.tensor import Tensor

# Per axis: one position, a range of them, or None where an index tensor chooses.
type Spans = tuple[int | range | None, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Primitive:
    """One operation. `result` gives its shape and dtype from its inputs' alone, for tracing."""

    name: str
    forward: Callable[..., Any]
    result: Callable[..., tuple[Shape, DType]]
    rule: Callable[[int], Rule] | None = None  # the gradient rule of the i-th input
    reads: slice = field(default_factory=lambda: slice(None))  # the inputs whose values the rules read
    view: bool = False  # whether `forward` may share its first input's memory


def _rules(*rules: Rule) -> Callable[[int], Rule]:
    return rules.__getitem__


_NOTHING = slice(0)


class _TensorMath:
    """The namespace that the elementwise rules compute in."""

    sin = staticmethod(lambda x: x.sin())
    cos = staticmethod(lambda x: x.cos())
    log = staticmethod(lambda x: x.log())
    pow = staticmethod(lambda a, b: a**b)
    where = staticmethod(lambda condition, a, b: condition._select(a, b))


broadcast_shapes = lru_cache(4096)(np.broadcast_shapes)


def _broadcast(*inputs: Any) -> tuple[Shape, DType]:
    return broadcast_shapes(*(x.shape for x in inputs)), inputs[-1].dtype


def _compared(*inputs: Any) -> tuple[Shape, DType]:
    return _broadcast(*inputs)[0], BOOL


def _elementwise(name: str) -> Primitive:
    forward, rules = ELEMENTWISE[name]
    rule = _rules(*(partial(rule, _TensorMath) for rule in rules)) if rules else None
    result = _compared if name in COMPARISONS else _broadcast
    only_output = name in ("neg", "add", "sub", "relu", "exp", "sqrt", "tan", "tanh", "sigmoid", "floor")
    return Primitive(name, forward, result, rule, _NOTHING if only_output else slice(None))


OPS = {name: _elementwise(name) for name in ELEMENTWISE}


def _where(condition: Array, a: Array, b: Array) -> Array:
    # np.where branches on each element, which is slow on a ReLU's random mask. To choose zero, multiply the bits.
    if condition.size >= 512 and a.dtype.kind == "f":
        if not a.shape and not any(a.tobytes()):
            condition, a, b = ~condition, b, a
        if not b.shape and not any(b.tobytes()):
            return np.multiply(a.view(f"i{a.itemsize}"), condition).view(a.dtype)
    return np.where(condition, a, b)


WHERE = Primitive(
    "where",
    _where,
    _broadcast,
    _rules(lambda g, y, c, a, b: None, lambda g, y, c, a, b: c._select(g, 0), lambda g, y, c, a, b: c._select(0, g)),
    reads=slice(1),
)
CAST = Primitive(
    "cast",
    np.errstate(all="ignore")(lambda x, dtype: x.astype(dtype)),
    lambda x, dtype: (x.shape, dtype),
    _rules(lambda g, y, x, dtype: g.astype(x.dtype)),
    reads=_NOTHING,
)

# Views


def _repeated(x: Array, shape: Shape) -> Array:
    # Filling a small array is quicker than NumPy's making a view, and so is whatever reads it next.
    return np.full(shape, x, x.dtype) if math.prod(shape) <= 4096 else np.broadcast_to(x, shape)


RESHAPE = Primitive(
    "reshape",
    lambda x, shape: x.reshape(shape),
    lambda x, shape: (shape, x.dtype),
    _rules(lambda g, y, x, shape: g.reshape(x.shape)),
    reads=_NOTHING,
    view=True,
)
TRANSPOSE = Primitive(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda x, axes: (tuple(x.shape[axis] for axis in axes), x.dtype),
    _rules(lambda g, y, x, axes: g.transpose(sorted(range(len(axes)), key=axes.__getitem__))),
    reads=_NOTHING,
    view=True,
)
BROADCAST = Primitive(
    "broadcast",
    _repeated,
    lambda x, shape: (shape, x.dtype),
    _rules(lambda g, y, x, shape: g),
    reads=_NOTHING,
    view=True,
)

# Reductions keep their axes, with length 1.


def _reduced(x: Any, axes: Shape) -> tuple[Shape, DType]:
    return tuple(1 if axis in axes else size for axis, size in enumerate(x.shape)), x.dtype


def _extreme_rule(g: Tensor, y: Tensor, x: Tensor, axes: Shape) -> Tensor:
    winners = (x == y).astype(x.dtype)
    return winners * (g / winners.sum(axes, keepdims=True))


def _cumsum_rule(g: Tensor, y: Tensor, x: Tensor, axis: int) -> Tensor:
    backwards = (*[slice(None)] * axis, slice(None, None, -1))
    return g[backwards].cumsum(axis)[backwards]


SUM = Primitive(
    "sum",
    lambda x, axes: np.add.reduce(x, axes, x.dtype, keepdims=True),
    _reduced,
    _rules(lambda g, y, x, axes: g.broadcast_to(x.shape)),
    reads=_NOTHING,
)
MAX = Primitive("max", lambda x, axes: np.maximum.reduce(x, axes, keepdims=True), _reduced, _rules(_extreme_rule))
MIN = Primitive("min", lambda x, axes: np.minimum.reduce(x, axes, keepdims=True), _reduced, _rules(_extreme_rule))
ARGMAX = Primitive(
    "argmax",
    lambda x, axes: x.argmax(axes[0], keepdims=True).astype(INT64, copy=False),
    lambda x, axes: (_reduced(x, axes)[0], INT64),
)
CUMSUM = Primitive(
    "cumsum",
    lambda x, axis: x.cumsum(axis, x.dtype),
    lambda x, axis: (x.shape, x.dtype),
    _rules(_cumsum_rule),
    reads=_NOTHING,
)

# Matrix product. `flips` reads either operand transposed, so that a gradient needs no copy of the weights.


def _matmul(a: Array, b: Array, flips: tuple[bool, bool]) -> Array:
    product: Array = (a.mT if flips[0] else a) @ (b.mT if flips[1] else b)
    return product


def _matmul_result(a: Any, b: Any, flips: tuple[bool, bool]) -> tuple[Shape, DType]:
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return (*batch, a.shape[-1 if flips[0] else -2], b.shape[-2 if flips[1] else -1]), a.dtype


def _matmul_left(g: Tensor, y: Tensor, a: Tensor, b: Tensor, flips: tuple[bool, bool]) -> Tensor:
    if flips[0]:
        return b._apply(MATMUL, g, flips=(flips[1], True))
    return g._apply(MATMUL, b, flips=(False, not flips[1]))


def _matmul_right(g: Tensor, y: Tensor, a: Tensor, b: Tensor, flips: tuple[bool, bool]) -> Tensor:
    if flips[1]:
        return g._apply(MATMUL, a, flips=(True, flips[0]))
    return a._apply(MATMUL, g, flips=(not flips[0], False))


MATMUL = Primitive("matmul", _matmul, _matmul_result, _rules(_matmul_left, _matmul_right))

# Joining and indexing


def _joined(*parts: Any, axis: int) -> tuple[Shape, DType]:
    shape = parts[0].shape
    return (*shape[:axis], sum(part.shape[axis] for part in parts), *shape[axis + 1 :]), parts[0].dtype


def _part_rule(index: int, g: Tensor, y: Tensor, *parts: Tensor, axis: int) -> Tensor:
    start = sum(part.shape[axis] for part in parts[:index])
    return g[(*[slice(None)] * axis, slice(start, start + parts[index].shape[axis]))]


def window(x: Array, spans: Spans) -> Array:
    """The view of `x` that `spans` select, with the axes left to index tensors moved to the front."""
    key, order = _window_key(spans)
    view: Array = x[key]
    return view if order is None else view.transpose(order)


@lru_cache(maxsize=4096)
def _window_key(spans: Spans) -> tuple[tuple[Any, ...], list[int] | None]:
    key: list[Any] = []
    for span in spans:
        if isinstance(span, range):
            key.append(slice(span.start, span.stop if span.stop >= 0 else None, span.step))
        else:
            key.append(slice(None) if span is None else span)
    kept = [span for span in spans if not isinstance(span, int)]
    return (*key, ...), sorted(range(len(kept)), key=lambda axis: kept[axis] is not None) if None in kept else None


def taken_shape(indices: Any, spans: Spans) -> Shape:
    """The shape that `take` gives: the index tensors' common shape, then the ranges' lengths."""
    shapes = {index.shape for index in indices} or {()}
    chosen = shapes.pop() if len(shapes) == 1 else broadcast_shapes(*shapes)
    return (*chosen, *[len(span) for span in spans if type(span) is range])


def _spread(values: Array, *indices: Array, spans: Spans, shape: Shape) -> Array:
    total = np.zeros(shape, values.dtype)
    if indices:
        np.add.at(window(total, spans), indices, values)
    else:
        window(total, spans)[...] = values
    return total


CONCATENATE = Primitive(
    "concatenate",
    lambda *parts, axis: np.concatenate(parts, axis),
    _joined,
    lambda index: partial(_part_rule, index),
    reads=_NOTHING,
)
TAKE = Primitive(
    "take",
    lambda x, *indices, spans: window(x, spans)[indices] if indices else window(x, spans),
    lambda x, *indices, spans: (taken_shape(indices, spans), x.dtype),
    _rules(lambda g, y, x, *indices, spans: g._apply(SPREAD, *indices, spans=spans, shape=x.shape)),
    reads=slice(1, None),
    view=True,
)
SPREAD: Primitive = Primitive(
    "spread",
    _spread,
    lambda values, *indices, spans, shape: (shape, values.dtype),
    _rules(lambda g, y, values, *indices, spans, shape: g._apply(TAKE, *indices, spans=spans)),
    reads=slice(1, None),
)
