"""Functions that combine the elements along an axis."""

import math
from typing import Any

import numpy as np

from pocketautograd import shapes
from pocketautograd.dtypes import BOOL
from pocketautograd.functions import ones, where
from pocketautograd.numpy_api.dispatch import implements
from pocketautograd.numpy_api.operands import along, floating, promoted, tensor, with_axis
from pocketautograd.numpy_api.ordering import sort
from pocketautograd.numpy_api.shaping import concatenate, moveaxis
from pocketautograd.shapes import Axes
from pocketautograd.tensor import Tensor


def _as(x: Tensor, dtype: Any) -> Tensor:
    return x if dtype is None else x.astype(dtype)


def _plain(name: str) -> Any:
    return lambda a, axis=None, *, keepdims=False: getattr(a, name)(axis, keepdims)


def _typed(name: str) -> Any:
    return lambda a, axis=None, dtype=None, *, keepdims=False: _as(getattr(_as(a, dtype), name)(axis, keepdims), dtype)


def _spread(name: str) -> Any:
    return lambda a, axis=None, *, ddof=0, keepdims=False: getattr(a, name)(axis, keepdims, ddof=ddof)


for _form, _names in ((_plain, "max min argmax argmin any all"), (_typed, "sum mean"), (_spread, "var std")):
    for _name in _names.split():
        implements(getattr(np, _name))(_form(_name))
implements(np.amax)(_plain("max"))
implements(np.amin)(_plain("min"))
implements(np.ptp)(lambda a, axis=None, *, keepdims=False: a.max(axis, keepdims) - a.min(axis, keepdims))
implements(np.count_nonzero)(lambda a, axis=None, *, keepdims=False: a.astype(BOOL).sum(axis, keepdims))
implements(np.cumsum)(lambda a, axis=None, dtype=None: _as(_as(a, dtype).cumsum(axis), dtype))
implements(np.nansum)(lambda a, axis=None, *, keepdims=False: where(a.isnan(), 0, a).sum(axis, keepdims))


def _without_nan(name: str, worst: float) -> Any:
    def extreme(a: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Any:
        if a.dtype.kind != "f":
            return getattr(a, name)(axis, keepdims)
        best = getattr(where(a.isnan(), worst, a), name)(axis, keepdims)
        return where(a.isnan().all(axis, keepdims), math.nan, best)

    return extreme


implements(np.nanmax)(_without_nan("max", -math.inf))
implements(np.nanmin)(_without_nan("min", math.inf))


def _rows(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    """`x` in the shape of its reduction, with the reduced elements along one more axis."""
    axes, remaining = shapes.reduction(x.shape, tuple(axis) if isinstance(axis, list) else axis)
    kept = [1 if i in axes else size for i, size in enumerate(x.shape)] if keepdims else remaining
    return moveaxis(x, axes, range(-len(axes), 0)).reshape(*kept, math.prod(x.shape[i] for i in axes))


@implements(np.prod)
def prod(a: Tensor, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """By halves. It takes no quotient or logarithm, so zeros have the right gradient."""
    x = _rows(_as(a, dtype)._summable(), axis, keepdims)
    while (size := x.shape[-1]) != 1:
        if size % 2 or not size:
            x = concatenate([x, ones((*x.shape[:-1], 2 - size % 2), x.dtype)], -1)
        x = x[..., ::2] * x[..., 1::2]
    return _as(x.squeeze(-1), dtype)


@implements(np.cumprod)
def cumprod(a: Tensor, axis: int | None = None, dtype: Any = None) -> Tensor:
    """Each round doubles the number of factors (Hillis and Steele, 1986)."""
    x, axis = with_axis(_as(a, dtype)._summable(), axis)
    for bit in range(max(x.shape[axis] - 1, 0).bit_length()):
        done, rest, earlier = (along(x, axis, slice(*ends)) for ends in ((2**bit,), (2**bit, None), (-(2**bit),)))
        x = concatenate([done, rest * earlier], axis)
    return _as(x, dtype)


@implements(np.median)
def median(a: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    x = floating(sort(_rows(a, axis, keepdims)))
    size, last = x.shape[-1], x[..., -1]
    return where(last.isnan(), last, x[..., (size - 1) // 2 : size // 2 + 1].mean(-1))


@implements(np.average)
def average(a: Any, axis: Axes = None, weights: Any = None, *, keepdims: bool = False) -> Tensor:
    if weights is None:
        return tensor(a).mean(axis, keepdims)
    x, w = promoted(a, weights)
    if w.shape != x.shape:
        if not isinstance(axis, int) or w.shape != (x.shape[axis],):
            raise TypeError(f"weights of shape {w.shape} fit neither shape {x.shape} nor its axis {axis}")
        w = w.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim)).broadcast_to(x.shape)
    return (x * w).sum(axis, keepdims) / w.sum(axis, keepdims)


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    x, axis = with_axis(a, axis)
    if n < 0:
        raise ValueError(f"the order of a difference can't be negative; got {n}")
    edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    parts = promoted(*(part for part in (prepend, x, append) if part is not None))
    if n and len(parts) > 1:
        x = concatenate([part if part.ndim else part.broadcast_to(edge) for part in parts], axis)
    for _ in range(n):
        later, earlier = along(x, axis, slice(1, None)), along(x, axis, slice(-1))
        x = later ^ earlier if x.dtype == BOOL else later - earlier
    return x
