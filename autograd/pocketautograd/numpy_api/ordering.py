"""Sorting and searching. Every sort is stable, and puts NaN last."""

from typing import Any

import numpy as np

from pocketautograd.control import check, loop
from pocketautograd.dtypes import INT64
from pocketautograd.functions import arange, where, zeros
from pocketautograd.modes import modes
from pocketautograd.numpy_api.dispatch import implements
from pocketautograd.numpy_api.operands import comparable, floating, promoted, with_axis
from pocketautograd.numpy_api.selection import take_along_axis
from pocketautograd.numpy_api.shaping import moveaxis
from pocketautograd.tensor import Tensor

_MOST_RANKED = 128  # elements; beyond about this, a sorting network is quicker than comparing all pairs


def _less(a: Tensor, b: Tensor) -> Tensor:
    return ~(b <= a) & (a == a) if a.dtype.kind == "f" else a < b


def _precedes(a: Tensor, b: Tensor, earlier: Tensor) -> Tensor:
    """Whether `a` sorts before `b`. In a tie it does if it stood `earlier`."""
    return _less(a, b) | earlier & ~_less(b, a)


def _order_by_rank(keys: Tensor) -> Tensor:
    """Along the last axis. An element's place is the number of those that precede it."""
    places = arange(keys.shape[-1], dtype=np.int32)
    ahead = _precedes(keys.unsqueeze(-1), keys.unsqueeze(-2), places.unsqueeze(-1) < places)
    ranks = ahead.sum(-2, dtype=np.int32)  # a vector holds twice as many of these as of int64
    return where(ranks.unsqueeze(-1) == places, places.unsqueeze(-1), 0).sum(-2, dtype=np.int32).astype(INT64)


def _order_by_network(keys: Tensor) -> Tensor:
    """Along the first axis, by Batcher's bitonic network: one loop, whose code doesn't grow with the length.

    In this form every comparator sorts upwards, so those that reach past the end can be left out.
    """
    size, column = len(keys), (-1, *[1] * (keys.ndim - 1))
    levels = range((size - 1).bit_length())
    masks = Tensor([mask for k in levels for mask in (2 ** (k + 1) - 1, *(2**j for j in reversed(range(k))))])
    order = arange(size, dtype=np.int32).reshape(column).broadcast_to(keys.shape)

    def exchange(stage: Tensor) -> None:
        places = arange(size)
        partners = places ^ masks[stage]
        partners = where(partners < size, partners, places)
        other_keys, other_order = keys[partners], order[partners]
        swap = _precedes(other_keys, keys, other_order < order) ^ (partners < places).reshape(column)
        keys.assign(where(swap, other_keys, keys))
        order.assign(where(swap, other_order, order))

    loop(len(masks), exchange)
    return order.astype(INT64)


@implements(np.argsort)
def argsort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    x, axis = with_axis(a, axis)
    if modes.tracer is None:  # there is only one stable order
        return Tensor(x.numpy().argsort(axis, "stable"), dtype=INT64)
    (keys,) = comparable(x)
    if x.shape[axis] <= _MOST_RANKED:
        return moveaxis(_order_by_rank(moveaxis(keys, axis, -1)), -1, axis)
    return moveaxis(_order_by_network(moveaxis(keys, axis, 0)), 0, axis)


@implements(np.sort)
def sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    return take_along_axis(a, argsort(a, axis), axis)


# What is sorted is partitioned at every place.
implements(np.partition)(lambda a, kth, axis=-1: sort(a, axis))
implements(np.argpartition)(lambda a, kth, axis=-1: argsort(a, axis))


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left") -> Tensor:
    """A binary search, which settles one bit of the answer at each step."""
    table, x = comparable(a, v)
    if table.ndim != 1 or side not in ("left", "right"):
        raise ValueError(f"a search needs one sorted axis and the side 'left' or 'right'; got {table.shape}, {side!r}")
    found, size = zeros(x.shape, INT64), len(table)
    for bit in reversed(range(size.bit_length())):
        further = (found + 2**bit).minimum(size)
        entry = table[further - 1]
        found = where(_less(entry, x) if side == "left" else ~_less(x, entry), further, found)
    return found


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Tensor:
    (values, edges), side = comparable(x, bins), "left" if right else "right"
    if not isinstance(bins, Tensor):
        np.digitize(0, bins)  # refuses bins that are out of order
        if len(bins) and bins[0] > bins[-1]:
            return len(bins) - searchsorted(edges[::-1], values, side)
        return searchsorted(edges, values, side)
    rising = (edges[:-1] <= edges[1:]).all()
    check(rising | (edges[:-1] >= edges[1:]).all(), "bins must be monotonically increasing or decreasing")
    found = searchsorted(where(rising, edges, edges[::-1]), values, side)
    return where(rising, found, len(edges) - found)


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Tensor:
    x, xs, ys = map(floating, promoted(x, xp, fp))
    if xs.ndim != 1 or xs.shape != ys.shape or not xs.size:
        raise ValueError(f"xp and fp must be sequences of one length above 0, not of shapes {xs.shape} and {ys.shape}")
    if period is not None:
        period, left, right = abs(period), None, None
        order = argsort(xs % period)[np.arange(-1, len(xs) + 1) % len(xs)]  # with a neighbour beyond each end
        turns = xs._like([-1, *[0] * len(xs), 1])
        x, xs, ys = x % period, (xs % period)[order] + turns * period, ys[order]
    inside = x.clip(xs[0], xs[-1])
    low = searchsorted(xs, inside, "right") - 1
    high = (low + 1).minimum(len(xs) - 1)
    x0, y0, width = xs[low], ys[low], xs[high] - xs[low]
    line = (ys[high] - y0) / where(width == 0, 1, width) * (inside - x0) + y0
    y = where((inside == x0) & line.isnan(), y0, line)  # at a point whose neighbour is infinite
    y = where(x < xs[0], ys[0] if left is None else left, y)
    return y if right is None else where(x > xs[-1], right, y)
