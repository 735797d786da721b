"""Functions that choose elements by conditions and indexes."""

import math
from typing import Any

import numpy as np

from pocketautograd import functions
from pocketautograd.control import check
from pocketautograd.dtypes import INT64
from pocketautograd.functions import as_shape
from pocketautograd.numpy_api.dispatch import implements
from pocketautograd.numpy_api.operands import along, comparable, promoted, tensor, with_axis
from pocketautograd.numpy_api.shaping import broadcast_arrays, stack
from pocketautograd.tensor import Tensor


@implements(np.where)
def where(condition: Any, x: Any = None, y: Any = None, /) -> Tensor:
    if x is None or y is None:
        raise TypeError("with one argument its result's shape depends on the values; use np.where(mask, a, b)")
    return functions.where(tensor(condition), *promoted(x, y))


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Tensor:
    result, *choices = promoted(default, *choicelist)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = where(condition, choice, result)
    return result


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Tensor:
    x = a
    for bound, side in ((min if a_min is None else a_min, "low"), (max if a_max is None else a_max, "high")):
        if bound is not None:
            x, bound = promoted(x, bound)
            x = x.clip(**{side: bound})
    return tensor(x)


@implements(np.isin)
def isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Tensor:
    x, members = comparable(element, test_elements)
    found = (x.unsqueeze(-1) == members.reshape(members.size)).any(-1)
    return ~found if invert else found


def _bounded(indices: Any, size: int, mode: str, *, negatives: bool = True) -> Tensor:
    """Indexes into an axis of `size`, under one of NumPy's three modes."""
    index = tensor(indices)
    if index.dtype.kind == "f":
        raise TypeError(f"indexes are integers, not {index.dtype}; use astype(int)")
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    index = index.astype(INT64)
    if mode == "raise" and not negatives:
        check((index >= 0) & (index < size), f"an index is outside 0 to {size - 1}")
    return index if mode == "raise" else index % size if mode == "wrap" else index.clip(0, size - 1)


@implements(np.take)
def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Tensor:
    x, axis = with_axis(a, axis)
    return along(x, axis, _bounded(indices, x.shape[axis], mode))


def _key_along(x: Tensor, indices: Any, axis: int) -> tuple[Tensor, ...]:
    index, grid = _bounded(indices, x.shape[axis], "raise"), x._grid(x.shape)
    if index.ndim != x.ndim:
        raise ValueError(f"indexes along an axis of shape {x.shape} need {x.ndim} axes, not shape {index.shape}")
    return (*grid[:axis], index, *grid[axis + 1 :])


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Tensor:
    x, axis = with_axis(arr, axis)
    return x[_key_along(x, indices, axis)]


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    if not isinstance(arr, Tensor):
        raise TypeError("an array can't hold tensors; make the target with np.zeros_like(tensor), or with zeros()")
    x, place = with_axis(arr, axis)
    x[_key_along(x, indices, place)] = values
    if axis is None:
        arr[...] = x.reshape(arr.shape)


@implements(np.choose)
def choose(a: Any, choices: Any, *, mode: str = "raise") -> Tensor:
    index, *options = broadcast_arrays(_bounded(a, len(choices), mode, negatives=False), *promoted(*choices))
    return stack(options, -1).pick(index)


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any) -> tuple[Tensor, ...]:
    sizes = as_shape(shape)
    index = _bounded(indices, math.prod(sizes), "raise", negatives=False)
    return tuple(index // math.prod(sizes[axis + 1 :]) % size for axis, size in enumerate(sizes))


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise") -> Tensor:
    flat, sizes = Tensor(0), as_shape(dims)
    for index, size, way in zip(multi_index, sizes, np.broadcast_to(mode, len(sizes)).tolist(), strict=True):
        flat = flat * size + _bounded(index, size, way, negatives=False)
    return flat
