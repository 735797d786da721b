"""Functions that move, repeat, join and make elements, in ways that don't depend on their values."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from pocketautograd import functions
from pocketautograd.functions import arange, as_shape, full, where
from pocketautograd.numpy_api.dispatch import implements
from pocketautograd.numpy_api.operands import along, fixed, floating, promoted, tensor, with_axis
from pocketautograd.shapes import Axes
from pocketautograd.tensor import Tensor

implements(np.shape)(lambda a: a.shape)
implements(np.ndim)(lambda a: a.ndim)
implements(np.size)(lambda a, axis=None: a.size if axis is None else a.shape[axis])
implements(np.copy)(lambda a: a.clone())
implements(np.astype)(lambda x, dtype, copy=True: x.astype(dtype))
implements(np.reshape)(lambda a, shape: a.reshape(shape))
implements(np.ravel)(lambda a: a.reshape(a.size))
implements(np.squeeze)(lambda a, axis=None: a.squeeze(axis))
implements(np.broadcast_to)(lambda array, shape: array.broadcast_to(shape))
implements(np.swapaxes)(lambda a, axis1, axis2: a if axis1 % a.ndim == axis2 % a.ndim else a.transpose(axis1, axis2))
implements(np.matrix_transpose)(lambda x: x.mT)

# Axes


@implements(np.transpose)
def transpose(a: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    return a.T if axes is None else a.permute(tuple(axes))


@implements(np.moveaxis)
def moveaxis(a: Tensor, source: Any, destination: Any) -> Tensor:
    sources, places = normalize_axis_tuple(source, a.ndim), normalize_axis_tuple(destination, a.ndim)
    order = [axis for axis in range(a.ndim) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return a.permute(order)


@implements(np.expand_dims)
def expand_dims(a: Tensor, axis: Any) -> Tensor:
    for place in sorted(normalize_axis_tuple(axis, a.ndim + np.size(axis))):
        a = a.unsqueeze(place)
    return a


def _with_rank(x: Tensor, rank: int) -> Tensor:
    return x.reshape((1,) * (rank - x.ndim) + x.shape)


implements(np.atleast_1d)(lambda x: _with_rank(x, 1))
implements(np.atleast_2d)(lambda x: _with_rank(x, 2))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Tensor, ...]:
    xs = list(map(tensor, args))
    return tuple(x.broadcast_to(np.broadcast_shapes(*(x.shape for x in xs))) for x in xs)


@implements(np.meshgrid)
def meshgrid(*xi: Any, indexing: str = "xy") -> tuple[Tensor, ...]:
    lines = np.meshgrid(*(np.empty(tensor(x).size) for x in xi), indexing=indexing, sparse=True)  # type: ignore[call-overload]
    return broadcast_arrays(*(tensor(x).reshape(line.shape) for x, line in zip(xi, lines, strict=True)))


# Mirroring, turning and repeating


@implements(np.flip)
def flip(m: Tensor, axis: Axes = None) -> Tensor:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else 1) for i in range(m.ndim))]


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))


@implements(np.rot90)
def rot90(m: Tensor, k: Any = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    first, second = normalize_axis_tuple(tuple(axes), m.ndim)
    for _ in range(operator.index(fixed(k, "k")) % 4):
        m = flip(m, second).transpose(first, second)
    return m


@implements(np.roll)
def roll(a: Tensor, shift: Any, axis: Axes = None) -> Tensor:
    if axis is None:
        return roll(a.reshape(a.size), shift, 0).reshape(a.shape)
    shifts = list(shift) if isinstance(shift, tuple | list) or np.ndim(shift) else [shift]
    axes = normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    for i, j in np.broadcast(range(len(shifts)), range(len(axes))) if a.size else ():
        by, size = shifts[i], a.shape[axes[j]]
        if isinstance(by, Tensor):
            a = along(a, axes[j], (arange(size) - by.long()) % size)
        elif cut := -int(by) % size:
            a = concatenate([along(a, axes[j], slice(cut, None)), along(a, axes[j], slice(cut))], axes[j])
    return a


def _repeated(x: Tensor, axis: int, count: int, *, each: bool) -> Tensor:
    """`count` copies of `each` element along `axis`, or else of the whole axis."""
    place = axis + each
    copies = x.unsqueeze(place).broadcast_to(*x.shape[:place], count, *x.shape[place:])
    return copies.reshape(*x.shape[:axis], x.shape[axis] * count, *x.shape[axis + 1 :])


@implements(np.tile)
def tile(A: Any, reps: Any) -> Tensor:
    counts = fixed(reps, "reps").reshape(-1).tolist()
    x = _with_rank(tensor(A), len(counts))
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        x = _repeated(x, axis, count, each=False)
    return x


@implements(np.repeat)
def repeat(a: Tensor, repeats: Any, axis: int | None = None) -> Tensor:
    (x, axis), counts = with_axis(a, axis), fixed(repeats, "repeats")
    if counts.size == 1:
        return _repeated(x, axis, int(counts.item()), each=True)
    return along(x, axis, np.arange(x.shape[axis]).repeat(counts))


@implements(np.pad)
def pad(array: Tensor, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Tensor:
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise TypeError(f"tensors take the modes constant, edge, wrap, reflect and symmetric, not {mode!r}")
    if isinstance(pad_width, dict):
        by_axis = {normalize_axis_index(axis, array.ndim): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(array.ndim)]
    widths = np.broadcast_to(fixed(pad_width, "pad_width"), (array.ndim, 2))
    values = promoted(array, constant_values)[1] if array.dtype.kind == "f" else tensor(constant_values)
    values = values.astype(array.dtype).broadcast_to(array.ndim, 2)
    for axis, sides in enumerate(widths.tolist()):
        shape = array.shape
        if any(sides) and mode == "constant":
            before, after = (full((*shape[:axis], sides[i], *shape[axis + 1 :]), values[axis, i]) for i in (0, 1))
            array = concatenate([part for part in (before, array, after) if part.shape[axis]], axis)
        elif any(sides):
            array = along(array, axis, np.pad(np.arange(shape[axis]), sides, mode))
    return array


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: Tensor, window_shape: Any, axis: Axes = None) -> Tensor:
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    for place, width in zip(axes, as_shape(window_shape), strict=True):
        windows = np.lib.stride_tricks.sliding_window_view(np.arange(x.shape[place]), width)
        x = moveaxis(along(x, place, windows), place + 1, -1)
    return x


# Joining and splitting


@implements(np.concatenate)
def concatenate(arrays: Any, /, axis: int | None = 0, *, dtype: Any = None) -> Tensor:
    parts = promoted(*arrays)
    joined = functions.concatenate([x.reshape(x.size) for x in parts] if axis is None else parts, axis or 0)
    return joined if dtype is None else joined.astype(dtype)


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Tensor:
    return concatenate([x.unsqueeze(axis) for x in promoted(*arrays)], axis, dtype=dtype)


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None) -> Tensor:
    parts = [_with_rank(x, 1) for x in promoted(*tup)]
    return concatenate(parts, int(parts[0].ndim > 1), dtype=dtype)


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None) -> Tensor:
    return concatenate([_with_rank(x, 2) for x in promoted(*tup)], dtype=dtype)


@implements(np.dstack)
def dstack(tup: Any) -> Tensor:
    return concatenate([x if x.ndim > 2 else _with_rank(x, 2).unsqueeze(2) for x in promoted(*tup)], 2)


@implements(np.column_stack)
def column_stack(tup: Any) -> Tensor:
    return concatenate([x if x.ndim > 1 else x.reshape(x.size, 1) for x in promoted(*tup)], 1)


implements(np.append)(lambda arr, values, axis=None: concatenate([arr, values], axis))


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    (x, axis), cuts = with_axis(ary, axis), fixed(indices_or_sections, "indices_or_sections")
    if not cuts.ndim:
        cuts = np.cumsum([len(part) for part in np.array_split(range(x.shape[axis]), int(cuts))])[:-1]
    return [along(x, axis, slice(*bounds)) for bounds in itertools.pairwise([0, *cuts.tolist(), None])]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    parts = array_split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and parts[0].shape != parts[-1].shape:
        raise ValueError(f"axis {axis} of shape {np.shape(ary)} doesn't split into {len(parts)} equal parts")
    return parts


implements(np.hsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, int(ary.ndim > 1)))
implements(np.vsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections))
implements(np.unstack)(lambda x, axis=0: tuple(moveaxis(x, axis, 0)))


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: int | None = None) -> Tensor:
    x, axis = with_axis(arr, axis)
    return along(x, axis, np.delete(np.arange(x.shape[axis]), obj if isinstance(obj, slice) else fixed(obj, "obj")))


# Diagonals


@implements(np.diagonal)
def diagonal(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    x = moveaxis(a, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    positions = arange(min(x.shape[-2:]))
    return x[..., positions, positions]


implements(np.trace)(lambda a, offset=0, axis1=0, axis2=1: diagonal(a, offset, axis1, axis2).sum(-1))
implements(np.tril)(lambda m, k=0: where(np.tri(m.shape[-2], m.shape[-1], k, bool), m, m._like(0)))
implements(np.triu)(lambda m, k=0: where(np.tri(m.shape[-2], m.shape[-1], k - 1, bool), m._like(0), m))

# Making


@implements(np.full_like)
def full_like(a: Tensor, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Tensor:
    return full(a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype)


implements(np.zeros_like)(lambda a, dtype=None, *, shape=None: full_like(a, 0, dtype, shape=shape))
implements(np.empty_like)(lambda a, dtype=None, *, shape=None: full_like(a, 0, dtype, shape=shape))
implements(np.ones_like)(lambda a, dtype=None, *, shape=None: full_like(a, 1, dtype, shape=shape))


@implements(np.linspace)
def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, *, axis: int = 0) -> Tensor:
    first, last = (floating(x).unsqueeze(-1) for x in promoted(start, stop))
    steps = max(num - endpoint, 1)
    points = (last - first) / steps * arange(num) + first
    return moveaxis(where(arange(num) == steps, last, points), -1, axis)
