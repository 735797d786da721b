"""Functions that make, join and differentiate tensors."""

from collections.abc import Iterable, Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from pocketautograd import dtypes, primitives
from pocketautograd.backward import propagate
from pocketautograd.dtypes import FLOAT32, INT64, Shape
from pocketautograd.memory import address, aligned_zeros
from pocketautograd.modes import modes
from pocketautograd.tensor import Tensor, as_tensor
from pocketautograd.torch_compat import torch_keywords

_MOST_PARTS = 64  # in one join, since each part's gradient rule looks at all the others


def as_shape(shape: int | Sequence[int]) -> Shape:
    """A size or a sequence of sizes, as a tuple."""
    return tuple(map(int, shape)) if isinstance(shape, Iterable) else (int(shape),)


def zeros(shape: int | Sequence[int], dtype: DTypeLike = FLOAT32, *, requires_grad: bool = False) -> Tensor:
    """A tensor of zeros. A large one takes up memory only as its rows are written."""
    if modes.tracer is not None:
        return full(shape, 0, dtype, requires_grad=requires_grad)
    tensor = Tensor._wrap(aligned_zeros(as_shape(shape), dtypes.checked(dtype)))
    tensor._address = address(tensor._data)
    return tensor.requires_grad_() if requires_grad else tensor


def ones(shape: int | Sequence[int], dtype: DTypeLike = FLOAT32, *, requires_grad: bool = False) -> Tensor:
    """A tensor of ones."""
    return full(shape, 1, dtype, requires_grad=requires_grad)


def full(
    shape: int | Sequence[int], value: Any, dtype: DTypeLike | None = None, *, requires_grad: bool = False
) -> Tensor:
    """A tensor filled with `value`, a number or a tensor."""
    if not isinstance(value, Tensor):
        value = Tensor(value, dtype=dtype)
    elif dtype is not None or value._weak:
        value = value.astype(FLOAT32 if dtype is None else dtype)
    filled = as_tensor(value).broadcast_to(as_shape(shape))
    return filled.requires_grad_() if requires_grad else filled


def zeros_like(x: Tensor) -> Tensor:
    """Zeros of `x`'s shape and dtype."""
    return zeros(x.shape, x.dtype)


def ones_like(x: Tensor) -> Tensor:
    """Ones of `x`'s shape and dtype."""
    return ones(x.shape, x.dtype)


def arange(start: int, stop: int | None = None, step: int = 1, *, dtype: DTypeLike = INT64) -> Tensor:
    """The integers of `range(start, stop, step)`."""
    span = range(start) if stop is None else range(start, stop, step)
    count = len(span)
    positions = Tensor._positions(count)
    return (positions if span == range(count) else positions * span.step + span.start).astype(dtype)


def where(condition: Any, a: Any, b: Any) -> Tensor:
    """`a` where `condition` is true and `b` elsewhere, with broadcasting."""
    return as_tensor(condition)._select(a, b)


def maximum(a: Any, b: Any) -> Tensor:
    """The larger of each pair. NaN wins, and ties share the gradient."""
    first, second = Tensor._promoted((a, b))
    return first.maximum(second)


def minimum(a: Any, b: Any) -> Tensor:
    """The smaller of each pair. NaN wins, and ties share the gradient."""
    first, second = Tensor._promoted((a, b))
    return first.minimum(second)


@torch_keywords
def concatenate(tensors: Iterable[Any], axis: int = 0) -> Tensor:
    """Tensors joined along an axis that they already have."""
    parts = Tensor._promoted(tensors, keep_weak=False)
    if not parts:
        raise ValueError("there are no tensors to join")
    axis = normalize_axis_index(axis, parts[0].ndim)
    if len({(part.ndim, part.shape[:axis], part.shape[axis + 1 :]) for part in parts}) > 1:
        raise ValueError(f"can't join shapes {[part.shape for part in parts]} along axis {axis}")
    if len(parts) > _MOST_PARTS:
        return concatenate(
            [concatenate(parts[i : i + _MOST_PARTS], axis) for i in range(0, len(parts), _MOST_PARTS)], axis
        )
    return parts[0]._apply(primitives.CONCATENATE, *parts[1:], axis=axis)


@torch_keywords
def stack(tensors: Iterable[Any], axis: int = 0) -> Tensor:
    """Tensors of one shape joined along a new axis."""
    return concatenate([part.unsqueeze(axis) for part in Tensor._promoted(tensors, keep_weak=False)], axis)


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> tuple[Tensor, ...]:
    """The gradient of `outputs` for each of `inputs`, leaving `.grad` alone. An unused input gets zeros.

    With `create_graph` the results can be differentiated in turn.
    """
    roots = [outputs] if isinstance(outputs, Tensor) else list(outputs)
    targets = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    if not all(x.requires_grad for x in targets):
        raise RuntimeError("every input of grad() needs requires_grad=True")
    seeds = grad_outputs if isinstance(grad_outputs, list | tuple) else [grad_outputs] * len(roots)
    if len(seeds) != len(roots):
        raise ValueError(f"grad_outputs needs one gradient for each of the {len(roots)} outputs; got {len(seeds)}")
    retain = create_graph if retain_graph is None else retain_graph
    found = propagate(roots, seeds, targets, retain_graph=retain, create_graph=create_graph)
    return tuple(found[x] if x in found else zeros_like(x) for x in targets)
